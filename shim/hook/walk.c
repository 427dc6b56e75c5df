#include "hook/walk.h"

#include "core/base/system.h"
#include "hook/thread.h"

/* Both waits time out, since the other side may need a program's lock that this thread holds. */
#define POLL_NS (100 * SG_US)
#define MOST_POLLS_FOR_FORK 1000
#define MOST_POLLS_FOR_WALK 10000

static atomic_uint walks, forks;
static SG_THREAD_LOCAL unsigned own_walks, own_forks;

static void begin_walk(void)
{
	walks++;
	for (int i = 0; forks && !own_walks && !own_forks && i < MOST_POLLS_FOR_FORK; i++) {
		walks--;
		sg_thread_sleep(POLL_NS);
		walks++;
	}
	own_walks++;
}

int sg_walk(sg_visit_fn *visit, void *context)
{
	begin_walk();

	int result = dl_iterate_phdr(visit, context);

	own_walks--;
	walks--;
	return result;
}

static void before_fork(void)
{
	own_forks++;
	forks++;
	for (int i = 0; walks > own_walks && i < MOST_POLLS_FOR_WALK; i++)
		sg_thread_sleep(POLL_NS);
}

static void in_parent(void)
{
	own_forks--;
	forks--;
}

static void in_child(void)
{
	forks = --own_forks;
	walks = own_walks;
}

void sg_walk_watch_forks(void)
{
	/* musl lacks this function, and takes care of its loader's locks by itself. */
	if (__register_atfork)
		__register_atfork(before_fork, in_parent, in_child, NULL);
}
