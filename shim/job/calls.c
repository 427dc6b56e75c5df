#include "job/calls.h"

#include "core/base/system.h"
#include "hook/thread.h"

static atomic_uint inside, waiting, is_closed;
static atomic_bool was_called;
static SG_THREAD_LOCAL unsigned depth;

/* We count ourselves and then look; the thread that parks does the reverse. One sees the other. */
static void come_in(void)
{
	for (inside++; is_closed; inside++) {
		inside--;
		waiting++;
		sg_thread_wake(&waiting);
		while (is_closed)
			sg_thread_wait(&is_closed, true, UINT64_MAX);
		waiting--;
	}
}

static void go_out(void)
{
	atomic_store_explicit(&was_called, true, memory_order_relaxed);
	inside--;
}

void sg_calls_enter(void)
{
	if (!depth++)
		come_in();
}

void sg_calls_leave(void)
{
	if (!--depth)
		go_out();
}

bool sg_calls_step_out(void)
{
	if (depth != 1)
		return false;
	sg_calls_leave();
	return true;
}

void sg_calls_step_in(const bool *stepped_out)
{
	if (*stepped_out)
		sg_calls_enter();
}

void sg_calls_bar(bool is_barred)
{
	if (atomic_exchange(&is_closed, is_barred) && !is_barred)
		sg_thread_wake(&is_closed);
}

bool sg_calls_any_inside(void)
{
	return inside;
}

bool sg_calls_any_waiting(void)
{
	return waiting;
}

bool sg_calls_were_made(void)
{
	return atomic_exchange(&was_called, false) || inside;
}

void sg_calls_sleep(uint64_t ns)
{
	static unsigned seen;

	sg_thread_wait(&waiting, seen, sg_monotonic_ns() + ns);
	seen = waiting;
}
