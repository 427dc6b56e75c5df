/* Threads and forks, on libcs that keep those functions in different places. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A preload's variables are in the static block, so this model never allocates. */
#define SG_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* glibc's pthread_atfork is a static stub around this, and would not load on musl. */
extern int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                             void *library) __attribute__((weak));

/* Starts a detached thread that takes none of the program's signals. */
bool sg_thread_start(void *(*run)(void *));

/* Waits until `*word` is not `seen`, or until that time of the monotonic clock. May end early. */
void sg_thread_wait(atomic_uint *word, unsigned seen, uint64_t deadline_ns);
void sg_thread_wake(atomic_uint *word);

void sg_thread_sleep(uint64_t ns);

/*
 * A lock that a forked child finds open. There the threads that shared its data are gone, so
 * `forget`, unless NULL, drops what cannot be trusted. Define it with SG_MUTEX.
 */
struct sg_mutex {
	atomic_uint state;
	void (*forget)(void);
	struct sg_mutex *next;
};

/* A lock starts as unlisted, so that its first use takes the slow way, which lists it for forks. */
enum { SG_MUTEX_UNLISTED, SG_MUTEX_OPEN, SG_MUTEX_HELD, SG_MUTEX_AWAITED };

#define SG_MUTEX(forget_in_child)           \
	{                                   \
		.forget = (forget_in_child) \
	}

void sg_mutex_await(struct sg_mutex *mutex);

/* Not libc's mutex, whose calls would be a third of what we add to an allocation. */
static inline struct sg_mutex *sg_mutex_lock(struct sg_mutex *mutex)
{
	unsigned open = SG_MUTEX_OPEN;

	if (!atomic_compare_exchange_strong(&mutex->state, &open, SG_MUTEX_HELD))
		sg_mutex_await(mutex);
	return mutex;
}

static inline void sg_mutex_unlock(struct sg_mutex *mutex)
{
	if (atomic_exchange(&mutex->state, SG_MUTEX_OPEN) == SG_MUTEX_AWAITED)
		sg_thread_wake(&mutex->state);
}

static inline void sg_mutex_unlock_at(struct sg_mutex *const *mutex)
{
	sg_mutex_unlock(*mutex);
}

/* Holds the lock until the end of the block. */
#define SG_LOCKED(mutex)                                                                   \
	struct sg_mutex *const held __attribute__((cleanup(sg_mutex_unlock_at), unused)) = \
		sg_mutex_lock(mutex)
