#include "job/time/gate.h"

atomic_uint sg_gate_is_closed = SG_GATE_METER_IDLE;

static void (*_Atomic follower)(unsigned reasons);

/* Repeats if the word changed meanwhile, so the follower always ends with the latest value. */
static void tell_follower(void)
{
	void (*tell)(unsigned reasons) = follower;

	for (unsigned told = ~0U; tell && told != sg_gate_is_closed;)
		tell(told = sg_gate_is_closed);
}

void sg_gate_set(unsigned reason, bool applies)
{
	/* Every launch reads the word, so it is written only to change it. */
	if (applies == !!(sg_gate_is_closed & reason))
		return;
	if (applies)
		sg_gate_is_closed |= reason;
	else
		sg_gate_is_closed &= ~reason;
	tell_follower();
}

void sg_gate_follow(void (*function)(unsigned reasons))
{
	follower = function;
	tell_follower();
}
