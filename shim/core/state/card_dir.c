#include "core/state/card_dir.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"

#define SHARED_MODE 01777
#define MOST_SUFFIXES 64
#define MOST_LISTED 4096

/* Any user may have taken a name. All jobs then try the same suffixes in order, and so agree. */
static void name_suffix(char *name, size_t size, size_t stem, unsigned suffix)
{
	sg_format(name + stem, size - stem, "%s%.0u", suffix ? "~" : "", suffix);
}

void sg_card_dir_init(struct sg_card_dir *dir, const char *ledger_path, const char *prefix,
                      const char *gpu_id, uint64_t key)
{
	const char *slash = strrchr(ledger_path, '/');

	SG_FORMAT(dir->path, "%.*s/%s%016" PRIx64, slash ? (int)(slash - ledger_path) : 0,
	          ledger_path, prefix, sg_hash(gpu_id));
	SG_FORMAT(dir->own_name, "%u-%016" PRIx64, geteuid(), key);
	dir->path_stem = strlen(dir->path);
	dir->own_stem = strlen(dir->own_name);
	dir->own_suffix = 0;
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
	sg_state_publish(fd, SG_CARD_DIR_WAKE_FILE, &(uint32_t){0}, sizeof(uint32_t));
	if (fchmod(fd, SHARED_MODE) != 0 || rename(draft, path) != 0) {
		unlinkat(fd, SG_CARD_DIR_WAKE_FILE, 0);
		rmdir(draft);
	}
	return true;
}

int sg_card_dir_open(struct sg_card_dir *dir, struct stat *status)
{
	const int flags = O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS;

	for (unsigned suffix = 0; suffix < MOST_SUFFIXES; suffix++) {
		name_suffix(dir->path, sizeof dir->path, dir->path_stem, suffix);

		int fd = open(dir->path, flags);

		if (fd < 0 && errno == ENOENT) {
			if (!make_directory(dir->path))
				return -1;
			fd = open(dir->path, flags);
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

bool sg_card_dir_write(struct sg_card_dir *dir, int directory, const void *bytes, size_t size)
{
	for (int i = 0; i < MOST_SUFFIXES; i++) {
		if (sg_state_publish(directory, dir->own_name, bytes, size))
			return true;
		if (errno != EEXIST)
			break;
		name_suffix(dir->own_name, sizeof dir->own_name, dir->own_stem, ++dir->own_suffix);
	}
	return false;
}

void sg_card_dir_list(int directory, sg_card_dir_visit_fn *visit, void *context)
{
	int fd = directory < 0 ? -1 : fcntl(directory, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	for (int i = 0; listing && i < MOST_LISTED && (entry = readdir(listing)); i++)
		if (sg_is_digit(*entry->d_name) && strlen(entry->d_name) < SG_CARD_DIR_NAME_SIZE)
			visit(context, directory, entry->d_name);
	if (listing)
		closedir(listing);
	else
		sg_close_at(&fd);
}
