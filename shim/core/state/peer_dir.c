#include "core/state/peer_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/state/state.h"

#define VERSION 1
#define WAKE_FILE "bell"
#define SHARED_MODE 01777
#define MOST_SUFFIXES 64
#define READ_TRIES 3
#define MOST_LISTED 4096

/* A directory's mtime is coarse. Until it is this old, a further change may not move it. */
#define SETTLED_NS (20 * SG_MS)
/* What a killed job left is removed after this, by whoever may. */
#define ABANDONED_NS (10 * SG_SECOND)

/* A job's file. It is written with no lock, so a reader needs the checksum to detect a torn one. */
struct sg_peer_record {
	uint64_t version;
	struct sg_peer_state state;
	uint64_t sum;
};

static uint64_t sum_of(const struct sg_peer_record *record)
{
	return sg_state_sum(record, offsetof(struct sg_peer_record, sum));
}

/* Any user may have taken a name. All jobs then try the same suffixes in order, and so agree. */
static void name_suffix(char *name, size_t size, size_t stem, unsigned suffix)
{
	sg_format(name + stem, size - stem, "%s%.0u", suffix ? "~" : "", suffix);
}

void sg_peer_dir_init(struct sg_peer_dir *peer_dir, const char *ledger_path, const char *gpu_id,
                      uint64_t job)
{
	const char *slash = strrchr(ledger_path, '/');

	SG_FORMAT(peer_dir->path, "%.*s/" SG_PEER_DIR_PREFIX "%016" PRIx64,
	          slash ? (int)(slash - ledger_path) : 0, ledger_path, sg_hash(gpu_id));
	SG_FORMAT(peer_dir->own_name, "%u-%016" PRIx64, geteuid(), job);
	peer_dir->path_stem = strlen(peer_dir->path);
	peer_dir->own_stem = strlen(peer_dir->own_name);
}

/* It is renamed into place once all can write it, so one with another mode can be passed over. */
static bool make_directory(const char *path)
{
	char draft[PATH_MAX];

	errno = ENAMETOOLONG;
	if (!SG_FORMAT(draft, "%s.%016" PRIx64, path, sg_random()) || mkdir(draft, 0700) != 0)
		return false;

	SG_AUTO_CLOSE int fd = open(draft, O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS);

	/* With a file in it, another process's rename cannot replace it. */
	sg_state_publish(fd, WAKE_FILE, &(uint32_t){0}, sizeof(uint32_t));
	if (fchmod(fd, SHARED_MODE) != 0 || rename(draft, path) != 0) {
		unlinkat(fd, WAKE_FILE, 0);
		rmdir(draft);
	}
	return true;
}

static int open_directory(struct sg_peer_dir *peer_dir, struct stat *status)
{
	const int flags = O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS;

	for (unsigned suffix = 0; suffix < MOST_SUFFIXES; suffix++) {
		name_suffix(peer_dir->path, sizeof peer_dir->path, peer_dir->path_stem, suffix);

		int fd = open(peer_dir->path, flags);

		if (fd < 0 && errno == ENOENT) {
			if (!make_directory(peer_dir->path))
				return -1;
			fd = open(peer_dir->path, flags);
		}
		if (fd < 0 && errno != ENOTDIR && errno != ELOOP && errno != EACCES)
			return -1;
		if (fd >= 0 && sg_stat_fd(fd, status) &&
		    (status->st_mode & SHARED_MODE) == SHARED_MODE)
			return fd;
		sg_close_at(&fd);
	}
	errno = EEXIST;
	return -1;
}

/* ---- The job's own file. It is never mapped, so truncating it does no harm. ---- */

/* Only the kernel touches this mapping, so the file's owner cannot crash us by truncating it. */
static void map_wake_word(struct sg_peer_dir *peer_dir, int directory)
{
	SG_AUTO_CLOSE int fd = openat(directory, WAKE_FILE, O_RDONLY | SG_SHARED_FILE_FLAGS);
	void *mapping =
		fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(uint32_t), PROT_READ, MAP_SHARED, fd, 0);

	peer_dir->wake_word = mapping == MAP_FAILED ? NULL : mapping;
}

static bool write_own(struct sg_peer_dir *peer_dir, int directory,
                      const struct sg_peer_record *record)
{
	for (int i = 0; i < MOST_SUFFIXES; i++) {
		if (sg_state_publish(directory, peer_dir->own_name, record, sizeof *record))
			return true;
		if (errno != EEXIST)
			break;
		name_suffix(peer_dir->own_name, sizeof peer_dir->own_name, peer_dir->own_stem,
		            ++peer_dir->own_suffix);
	}
	return false;
}

void sg_peer_dir_publish(struct sg_peer_dir *peer_dir, const struct sg_peer_state *state)
{
	struct sg_peer_record record = {VERSION, *state, 0};
	struct stat status;
	SG_AUTO_CLOSE int directory = open_directory(peer_dir, &status);

	record.sum = sum_of(&record);
	peer_dir->failure = directory >= 0 && write_own(peer_dir, directory, &record) ? 0 : errno;

	/* After a silence the peers have dropped this file. A new mtime makes them look. */
	if (!peer_dir->failure && state->heartbeat_ns - peer_dir->published_ns > SG_TURN_STALE_NS)
		futimens(directory, NULL);
	peer_dir->published_ns = state->heartbeat_ns;
}

void sg_peer_dir_leave(struct sg_peer_dir *peer_dir)
{
	struct stat status;
	SG_AUTO_CLOSE int directory =
		peer_dir->published_ns ? open_directory(peer_dir, &status) : -1;

	if (directory >= 0)
		unlinkat(directory, peer_dir->own_name, 0);
	peer_dir->published_ns = 0;
	peer_dir->peer_count = 0;
}

/* ---- The others' files ---- */

static bool read_state(int directory, const char *name, struct sg_peer_state *state)
{
	SG_AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | SG_SHARED_FILE_FLAGS);
	struct sg_peer_record record;

	for (int i = 0;
	     fd >= 0 && i < READ_TRIES && pread(fd, &record, sizeof record, 0) == sizeof record;
	     i++) {
		*state = record.state;
		if (record.version == VERSION && record.sum == sum_of(&record))
			return true;
	}
	return false;
}

static void add_or_remove(struct sg_peer_dir *peer_dir, int directory, const char *name,
                          uint64_t now_ns)
{
	struct sg_peer_state state;

	if (!sg_is_digit(*name) || strlen(name) >= SG_PEER_DIR_NAME_SIZE ||
	    peer_dir->name_count == SG_MAX_PEERS || !read_state(directory, name, &state))
		return;
	if (sg_peer_state_counts(&state, now_ns))
		sg_copy(peer_dir->names[peer_dir->name_count++], SG_PEER_DIR_NAME_SIZE, name);
	else if (state.heartbeat_ns + ABANDONED_NS < now_ns)
		unlinkat(directory, name, 0);
}

void sg_peer_dir_list(struct sg_peer_dir *peer_dir, int directory, uint64_t now_ns)
{
	int fd = fcntl(directory, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	peer_dir->name_count = 0;
	for (int i = 0; listing && i < MOST_LISTED && (entry = readdir(listing)); i++)
		if (!peer_dir->own_stem ||
		    strncmp(entry->d_name, peer_dir->own_name, peer_dir->own_stem) != 0)
			add_or_remove(peer_dir, directory, entry->d_name, now_ns);
	if (listing)
		closedir(listing);
	else
		sg_close_at(&fd);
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
	SG_AUTO_CLOSE int directory = open_directory(peer_dir, &status);

	peer_dir->peer_count = 0;
	if (directory < 0)
		return false;
	if (!peer_dir->wake_word && !peer_dir->published_ns)
		map_wake_word(peer_dir, directory);
	if (has_changed(peer_dir, &status.st_mtim) || !peer_dir->published_ns)
		sg_peer_dir_list(peer_dir, directory, now_ns);
	for (int i = 0; !peer_dir->failure && i < peer_dir->name_count; i++) {
		struct sg_peer_state *peer = &peer_dir->peers[peer_dir->peer_count];

		peer_dir->peer_count += read_state(directory, peer_dir->names[i], peer) &&
		                        sg_peer_state_counts(peer, now_ns);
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
