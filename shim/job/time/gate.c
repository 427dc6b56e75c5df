#include "job/time/gate.h"

#include "job/time/admission.h"
#include "job/time/meter.h"

atomic_uint sg_gate_is_closed = SG_GATE_METER_IDLE;

static void (*_Atomic follower)(unsigned reasons);

/* Whichever thread tells it last has seen the last change. */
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

void sg_gate_wait(void *first_argument, sg_gate_target_fn *target)
{
	if (sg_gate_is_closed & SG_GATE_METER_IDLE)
		sg_meter_wake();

	struct sg_card *card = target(first_argument);

	if (card)
		sg_admit(card);
}

/* The rest of SG_GATE_WRAPPER. */
SG_HIDDEN_ASSEMBLY(sg_gate_wait_and_jump, SG_WAIT_AND_JUMP(sg_gate_wait));
