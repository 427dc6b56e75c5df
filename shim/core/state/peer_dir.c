#include "core/state/peer_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/state/state.h"

#define VERSION 1
#define READ_TRIES 3

/* A directory's mtime is coarse. Until it is this old, a further change may not move it. */
#define SETTLED_NS (20 * SG_MS)
/* What a killed job left is removed after this, by whoever may. */
#define ABANDONED_NS (10 * SG_SECOND)

/* A job's file. It is written with no lock, so a reader needs the checksum to detect a torn one. */
struct sg_peer_record {
	uint64_t version;
	struct sg_peer_state state;
	uint64_t sum;

	/* A job that began under the first release has no classes, and its file ends here. */
	struct sg_peer_class class;
	uint64_t class_sum;
};

static uint64_t sum_of(const struct sg_peer_record *record)
{
	return sg_state_sum(record, offsetof(struct sg_peer_record, sum));
}

static uint64_t class_sum_of(const struct sg_peer_record *record)
{
	return sg_state_sum(record, offsetof(struct sg_peer_record, class_sum));
}

void sg_peer_dir_init(struct sg_peer_dir *peer_dir, const char *ledger_path, const char *gpu_id,
                      uint64_t job)
{
	sg_card_dir_init(&peer_dir->files, ledger_path, SG_PEER_DIR_PREFIX, gpu_id, job);
}

/* ---- The job's own file. It is never mapped, so truncating it does no harm. ---- */

/* Only the kernel touches this mapping, so the file's owner cannot crash us by truncating it. */
static void map_wake_word(struct sg_peer_dir *peer_dir, int directory)
{
	SG_AUTO_CLOSE int fd =
		openat(directory, SG_CARD_DIR_WAKE_FILE, O_RDONLY | SG_SHARED_FILE_FLAGS);
	void *mapping =
		fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(uint32_t), PROT_READ, MAP_SHARED, fd, 0);

	peer_dir->wake_word = mapping == MAP_FAILED ? NULL : mapping;
}

void sg_peer_dir_publish(struct sg_peer_dir *peer_dir, const struct sg_peer_state *state)
{
	struct sg_peer_record record = {VERSION, *state, 0, peer_dir->own, 0};
	struct stat status;
	SG_AUTO_CLOSE int directory = sg_card_dir_open(&peer_dir->files, &status);

	record.sum = sum_of(&record);
	record.class_sum = class_sum_of(&record);
	peer_dir->failure = directory >= 0 && sg_card_dir_write(&peer_dir->files, directory,
	                                                        &record, sizeof record)
	                            ? 0
	                            : errno;

	/* After a silence the peers have dropped this file. A new mtime makes them look. */
	if (!peer_dir->failure && state->heartbeat_ns - peer_dir->published_ns > SG_TURN_STALE_NS)
		futimens(directory, NULL);
	peer_dir->published_ns = state->heartbeat_ns;
}

static void forget_peers(struct sg_peer_dir *peer_dir)
{
	peer_dir->peer_count = peer_dir->classmate_count = 0;
	peer_dir->owners_working_until_ns = 0;
}

void sg_peer_dir_leave(struct sg_peer_dir *peer_dir)
{
	struct stat status;
	SG_AUTO_CLOSE int directory =
		peer_dir->published_ns ? sg_card_dir_open(&peer_dir->files, &status) : -1;

	if (directory >= 0)
		unlinkat(directory, peer_dir->files.own_name, 0);
	peer_dir->published_ns = 0;
	forget_peers(peer_dir);
}

/* ---- The others' files ---- */

static bool read_record(int directory, const char *name, struct sg_peer_record *record)
{
	SG_AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | SG_SHARED_FILE_FLAGS);

	for (int i = 0; fd >= 0 && i < READ_TRIES; i++) {
		*record = (struct sg_peer_record){0};

		ssize_t size = pread(fd, record, sizeof *record, 0);

		if (size < (ssize_t)offsetof(struct sg_peer_record, class))
			break;
		if (record->version != VERSION || record->sum != sum_of(record))
			continue;
		if (record->class_sum == class_sum_of(record))
			return true;
		record->class = (struct sg_peer_class){0};
		if (size < (ssize_t)sizeof *record || i == READ_TRIES - 1)
			return true;
	}
	return false;
}

struct peer_listing {
	struct sg_peer_dir *peer_dir;
	uint64_t now_ns;
};

static void add_or_remove(void *context, int directory, const char *name)
{
	const struct peer_listing *listing = context;
	struct sg_peer_dir *peer_dir = listing->peer_dir;
	const struct sg_card_dir *files = &peer_dir->files;
	struct sg_peer_record record;

	if ((files->own_stem && strncmp(name, files->own_name, files->own_stem) == 0) ||
	    peer_dir->name_count == SG_MAX_PEERS || !read_record(directory, name, &record))
		return;
	if (sg_peer_state_counts(&record.state, listing->now_ns))
		sg_copy(peer_dir->names[peer_dir->name_count++], SG_CARD_DIR_NAME_SIZE, name);
	else if (record.state.heartbeat_ns + ABANDONED_NS < listing->now_ns)
		unlinkat(directory, name, 0);
}

void sg_peer_dir_list(struct sg_peer_dir *peer_dir, int directory, uint64_t now_ns)
{
	peer_dir->name_count = 0;
	sg_card_dir_list(directory, add_or_remove, &(struct peer_listing){peer_dir, now_ns});
}

static void add_peer(struct sg_peer_dir *peer_dir, const struct sg_peer_record *record)
{
	struct sg_peer_state *place = &peer_dir->peers[peer_dir->peer_count++];
	bool has_work = record->state.busy || record->state.phase == SG_WAITING;

	if (!record->class.is_backfill == !peer_dir->own.is_backfill) {
		*place = peer_dir->peers[peer_dir->classmate_count];
		place = &peer_dir->peers[peer_dir->classmate_count++];
	}
	*place = record->state;
	if (!record->class.is_backfill)
		peer_dir->owners_working_until_ns =
			sg_max(peer_dir->owners_working_until_ns,
		               has_work ? UINT64_MAX : record->class.working_until_ns);
}

static bool has_changed(struct sg_peer_dir *peer_dir, const struct timespec *change)
{
	if (memcmp(change, &peer_dir->listed_change, sizeof *change) == 0)
		return false;
	if (sg_realtime_ns() - ((uint64_t)change->tv_sec * SG_SECOND + (uint64_t)change->tv_nsec) >
	    SETTLED_NS)
		peer_dir->listed_change = *change;
	return true;
}

bool sg_peer_dir_read(struct sg_peer_dir *peer_dir, uint64_t now_ns)
{
	struct stat status;
	SG_AUTO_CLOSE int directory = sg_card_dir_open(&peer_dir->files, &status);

	forget_peers(peer_dir);
	if (directory < 0)
		return false;
	if (!peer_dir->wake_word && !peer_dir->published_ns)
		map_wake_word(peer_dir, directory);
	if (has_changed(peer_dir, &status.st_mtim) || !peer_dir->published_ns)
		sg_peer_dir_list(peer_dir, directory, now_ns);
	for (int i = 0; !peer_dir->failure && i < peer_dir->name_count; i++) {
		struct sg_peer_record record;

		if (read_record(directory, peer_dir->names[i], &record) &&
		    sg_peer_state_counts(&record.state, now_ns))
			add_peer(peer_dir, &record);
	}
	errno = peer_dir->failure;
	return !peer_dir->failure;
}

/* ---- Waking. The futex never changes, so a wake-up can be missed; waits time out. ---- */

void sg_peer_dir_wake(const struct sg_peer_dir *peer_dir)
{
	if (peer_dir->wake_word)
		syscall(SYS_futex, peer_dir->wake_word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void sg_peer_dir_wait(const struct sg_peer_dir *peer_dir, uint64_t ns)
{
	const struct timespec time = {(time_t)(ns / SG_SECOND), (long)(ns % SG_SECOND)};

	if (!peer_dir->wake_word ||
	    (syscall(SYS_futex, peer_dir->wake_word, FUTEX_WAIT, 0, &time, NULL, 0) != 0 &&
	     errno != ETIMEDOUT && errno != EINTR))
		nanosleep(&time, NULL);
}
