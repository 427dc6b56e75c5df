#include "job/memory/card_lock.h"

#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hook/thread.h"
#include "job/job.h"

#define PATIENCE_NS (120 * SG_SECOND)
#define FORGOTTEN_AFTER_NS (10 * SG_SECOND)
#define SHORTEST_POLL_NS (100 * SG_US)
#define LONGEST_POLL_NS (20 * SG_MS)

static int held[SG_MAX_GPUS], held_count;
static SG_THREAD_LOCAL bool is_ours;

static void close_all(void)
{
	while (held_count)
		close(held[--held_count]);
}

/* It is held for as long as any descriptor is. */
static struct sg_mutex lock = SG_MUTEX(close_all);

void sg_card_holders_dir(struct sg_card_dir *dir, const struct sg_card *card, uint64_t key)
{
	const struct sg_marker *job = sg_job();

	sg_holders_init(dir, job->ledgers[job->ledger_count - 1], card->gpu.id, key);
}

static bool is_stuck(struct sg_card_room *room)
{
	uint64_t now_ns = sg_monotonic_ns();

	if (!room->refused_since_ns || (now_ns - room->refused_ns > FORGOTTEN_AFTER_NS &&
	                                room->refused_ns - room->refused_since_ns < PATIENCE_NS))
		room->refused_since_ns = now_ns;
	room->refused_ns = now_ns;
	return now_ns - room->refused_since_ns >= PATIENCE_NS;
}

static bool take(struct sg_card *card)
{
	struct sg_card_dir dir;
	struct stat status;

	sg_card_holders_dir(&dir, card, 0);

	int fd = held_count < SG_MAX_GPUS ? sg_card_dir_open(&dir, &status) : -1;

	if (fd < 0)
		return true;
	held[held_count++] = fd;
	if (syscall(SYS_flock, fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		return is_stuck(&card->room);
	card->room.refused_since_ns = 0;
	return true;
}

bool sg_card_try_lock(const struct sg_card *only)
{
	SG_KEEP_ERRNO;

	sg_mutex_lock(&lock);
	is_ours = true;
	SG_EACH_CARD(card) {
		if (card->room.has_holders && (!only || card == only) && !take(card)) {
			sg_card_unlock();
			return false;
		}
	}
	return true;
}

void sg_card_lock(const struct sg_card *only)
{
	for (uint64_t start_ns = sg_monotonic_ns(); !sg_card_try_lock(only);)
		sg_thread_sleep(SHORTEST_POLL_NS +
		                sg_random() %
		                        sg_min(sg_monotonic_ns() - start_ns + 1, LONGEST_POLL_NS) /
		                        4);
}

/* A child that has not called exec yet has the descriptors too, so closing is not enough. */
void sg_card_unlock(void)
{
	SG_KEEP_ERRNO;

	for (int i = 0; i < held_count; i++)
		syscall(SYS_flock, held[i], LOCK_UN);
	close_all();
	is_ours = false;
	sg_mutex_unlock(&lock);
}

bool sg_card_is_locked(void)
{
	return is_ours;
}
