#include "hook/thread.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/system.h"
#include "hook/loader.h"

static struct sg_mutex *_Atomic mutexes;

bool sg_thread_start(void *(*run)(void *))
{
	__typeof__(pthread_create) *create = sg_loader_find("pthread_create");
	pthread_attr_t attributes;
	sigset_t all, before;
	pthread_t thread;

	if (!create || pthread_attr_init(&attributes) != 0)
		return false;
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);

	bool started = create(&thread, &attributes, run, NULL) == 0;

	sigprocmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return started;
}

void sg_thread_wait(atomic_uint *word, unsigned seen, uint64_t deadline_ns)
{
	struct timespec deadline = {(time_t)(deadline_ns / SG_SECOND),
	                            (long)(deadline_ns % SG_SECOND)};
	int saved = errno;

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen, &deadline, NULL,
	        FUTEX_BITSET_MATCH_ANY);
	errno = saved;
}

void sg_thread_wake(atomic_uint *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void sg_thread_sleep(uint64_t ns)
{
	atomic_uint unused = 0;

	sg_thread_wait(&unused, 0, sg_monotonic_ns() + ns);
}

static void reset_in_child(void)
{
	for (struct sg_mutex *mutex = mutexes; mutex; mutex = mutex->next) {
		mutex->state = SG_MUTEX_OPEN;
		if (mutex->forget)
			mutex->forget();
	}
}

static void watch_forks(void)
{
	if (__register_atfork) {
		__register_atfork(NULL, NULL, reset_in_child, NULL);
		return;
	}

	__typeof__(pthread_atfork) *at_fork = sg_loader_find("pthread_atfork");

	if (at_fork)
		at_fork(NULL, NULL, reset_in_child);
}

void sg_mutex_await(struct sg_mutex *mutex)
{
	unsigned unlisted = SG_MUTEX_UNLISTED;

	if (!atomic_compare_exchange_strong(&mutex->state, &unlisted, SG_MUTEX_HELD)) {
		while (atomic_exchange(&mutex->state, SG_MUTEX_AWAITED) != SG_MUTEX_OPEN)
			sg_thread_wait(&mutex->state, SG_MUTEX_AWAITED, UINT64_MAX);
		return;
	}
	mutex->next = mutexes;
	while (!atomic_compare_exchange_weak(&mutexes, &mutex->next, mutex))
		;
	if (!mutex->next)
		watch_forks();
}
