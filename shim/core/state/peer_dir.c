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
#define BELL "bell"
#define SHARED_MODE 01777
#define MOST_DETOURS 64
#define READ_TRIES 3
#define MOST_LISTED 4096

/* A file's time moves in steps, so a change just after a listing may not show in it. */
#define SETTLED_NS (20 * SG_MS)
/* What a killed job left is removed after this, by whoever may. */
#define ABANDONED_NS (10 * SG_SECOND)

/* It is written with no lock, so a reader knows a torn one by its sum. */
struct sg_board_record {
	uint64_t version;
	struct sg_stand stand;
	uint64_t sum;
};

static uint64_t sum_of(const struct sg_board_record *record)
{
	return sg_state_sum(record, offsetof(struct sg_board_record, sum));
}

/* Anybody can take a name first. Those who want it then all try the same ones after it. */
static void name_detour(char *name, size_t size, size_t stem, unsigned detour)
{
	sg_format(name + stem, size - stem, "%s%.0u", detour ? "~" : "", detour);
}

void sg_board_init(struct sg_board *board, const char *ledger_path, const char *gpu_id,
                   uint64_t job)
{
	const char *slash = strrchr(ledger_path, '/');

	SG_FORMAT(board->path, "%.*s/" SG_BOARD_PREFIX "%016" PRIx64,
	          slash ? (int)(slash - ledger_path) : 0, ledger_path, sg_hash(gpu_id));
	SG_FORMAT(board->own_name, "%u-%016" PRIx64, geteuid(), job);
	board->path_stem = strlen(board->path);
	board->own_stem = strlen(board->own_name);
}

/* It gets its name only when it is open to all, so one that is closed is never in the making. */
static bool make_directory(const char *path)
{
	char draft[PATH_MAX];

	errno = ENAMETOOLONG;
	if (!SG_FORMAT(draft, "%s.%016" PRIx64, path, sg_random()) || mkdir(draft, 0700) != 0)
		return false;

	SG_AUTO_CLOSE int fd = open(draft, O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS);

	/* Its bell keeps a later maker's rename from replacing it. */
	sg_state_publish(fd, BELL, &(uint32_t){0}, sizeof(uint32_t));
	if (fchmod(fd, SHARED_MODE) != 0 || rename(draft, path) != 0) {
		unlinkat(fd, BELL, 0);
		rmdir(draft);
	}
	return true;
}

static int open_directory(struct sg_board *board, struct stat *status)
{
	const int flags = O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS;

	for (unsigned detour = 0; detour < MOST_DETOURS; detour++) {
		name_detour(board->path, sizeof board->path, board->path_stem, detour);

		int fd = open(board->path, flags);

		if (fd < 0 && errno == ENOENT) {
			if (!make_directory(board->path))
				return -1;
			fd = open(board->path, flags);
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

/* ---- The job's own file. It is not mapped, so it too may be cut short at any time. ---- */

/* It is never read or written, so its owner can do no harm with it. */
static void map_bell(struct sg_board *board, int directory)
{
	SG_AUTO_CLOSE int fd = openat(directory, BELL, O_RDONLY | SG_SHARED_FILE_FLAGS);
	void *mapping =
		fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(uint32_t), PROT_READ, MAP_SHARED, fd, 0);

	board->bell = mapping == MAP_FAILED ? NULL : mapping;
}

static bool write_own(struct sg_board *board, int directory, const struct sg_board_record *record)
{
	for (int i = 0; i < MOST_DETOURS; i++) {
		if (sg_state_publish(directory, board->own_name, record, sizeof *record))
			return true;
		if (errno != EEXIST)
			break;
		name_detour(board->own_name, sizeof board->own_name, board->own_stem,
		            ++board->own_detour);
	}
	return false;
}

void sg_board_publish(struct sg_board *board, const struct sg_stand *stand)
{
	struct sg_board_record record = {VERSION, *stand, 0};
	struct stat status;
	SG_AUTO_CLOSE int directory = open_directory(board, &status);

	record.sum = sum_of(&record);
	board->failure = directory >= 0 && write_own(board, directory, &record) ? 0 : errno;

	/* The others have dropped it from their lists. */
	if (!board->failure && stand->heartbeat_ns - board->published_ns > SG_TURN_STALE_NS)
		futimens(directory, NULL);
	board->published_ns = stand->heartbeat_ns;
}

void sg_board_leave(struct sg_board *board)
{
	struct stat status;
	SG_AUTO_CLOSE int directory = board->published_ns ? open_directory(board, &status) : -1;

	if (directory >= 0)
		unlinkat(directory, board->own_name, 0);
	board->published_ns = 0;
	board->peer_count = 0;
}

/* ---- The others' files ---- */

static bool read_stand(int directory, const char *name, struct sg_stand *stand)
{
	SG_AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | SG_SHARED_FILE_FLAGS);
	struct sg_board_record record;

	for (int i = 0;
	     fd >= 0 && i < READ_TRIES && pread(fd, &record, sizeof record, 0) == sizeof record;
	     i++) {
		*stand = record.stand;
		if (record.version == VERSION && record.sum == sum_of(&record))
			return true;
	}
	return false;
}

static void consider(struct sg_board *board, int directory, const char *name, uint64_t now_ns)
{
	struct sg_stand stand;

	if (!sg_is_digit(*name) || strlen(name) >= SG_BOARD_NAME_SIZE ||
	    board->name_count == SG_BOARD_MOST_PEERS || !read_stand(directory, name, &stand))
		return;
	if (sg_stand_counts(&stand, now_ns))
		sg_copy(board->names[board->name_count++], SG_BOARD_NAME_SIZE, name);
	else if (stand.heartbeat_ns + ABANDONED_NS < now_ns)
		unlinkat(directory, name, 0);
}

static void list(struct sg_board *board, int directory, uint64_t now_ns)
{
	int fd = fcntl(directory, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	board->name_count = 0;
	for (int i = 0; listing && i < MOST_LISTED && (entry = readdir(listing)); i++)
		if (!board->own_stem ||
		    strncmp(entry->d_name, board->own_name, board->own_stem) != 0)
			consider(board, directory, entry->d_name, now_ns);
	if (listing)
		closedir(listing);
	else
		sg_close_at(&fd);
}

static bool has_changed(struct sg_board *board, const struct timespec *change)
{
	if (memcmp(change, &board->listed_change, sizeof *change) == 0)
		return false;
	if (sg_realtime_ns() - ((uint64_t)change->tv_sec * SG_SECOND + (uint64_t)change->tv_nsec) >
	    SETTLED_NS)
		board->listed_change = *change;
	return true;
}

bool sg_board_read(struct sg_board *board, uint64_t now_ns)
{
	struct stat status;
	SG_AUTO_CLOSE int directory = open_directory(board, &status);

	board->peer_count = 0;
	if (directory < 0)
		return false;
	if (!board->bell && !board->published_ns)
		map_bell(board, directory);
	if (has_changed(board, &status.st_mtim) || !board->published_ns)
		list(board, directory, now_ns);
	for (int i = 0; !board->failure && i < board->name_count; i++) {
		struct sg_stand *peer = &board->peers[board->peer_count];

		board->peer_count += read_stand(directory, board->names[i], peer) &&
		                     sg_stand_counts(peer, now_ns);
	}
	errno = board->failure;
	return !board->failure;
}

void sg_board_sweep(const char *path)
{
	SG_AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS);
	struct sg_board nobodys = {0};

	if (directory >= 0)
		list(&nobodys, directory, sg_monotonic_ns());
}

/* ---- The bell. Its word never changes, so a ring can be missed; the listener's time covers that.
 * ---- */

void sg_board_ring(const struct sg_board *board)
{
	if (board->bell)
		syscall(SYS_futex, board->bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void sg_board_listen(const struct sg_board *board, uint64_t ns)
{
	const struct timespec time = {(time_t)(ns / SG_SECOND), (long)(ns % SG_SECOND)};

	if (!board->bell || (syscall(SYS_futex, board->bell, FUTEX_WAIT, 0, &time, NULL, 0) != 0 &&
	                     errno != ETIMEDOUT && errno != EINTR))
		nanosleep(&time, NULL);
}
