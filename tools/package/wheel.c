#include "package/wheel.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zip.h>

#include "inspect/apis.h"
#include "inspect/progress.h"

/* docs/inspect.md states these. */
#define MOST_ENTRIES 200000
#define MOST_FOLDERS 20000
#define MOST_GIB 32
#define MOST_RATIO 100
#define ANY_RATIO_MIB 64

#define MIB(bytes) (((bytes) >> 20) + !!((bytes)&0xfffff))

static void close_archive(zip_t **archive)
{
	if (*archive)
		zip_discard(*archive);
}

#define AUTO_ARCHIVE __attribute__((cleanup(close_archive)))

bool sg_is_wheel(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return false;
	if (sg_same_word(strrchr(path, '.') ?: "", ".whl"))
		return true;

	AUTO_ARCHIVE zip_t *archive = zip_open(path, ZIP_RDONLY, NULL);

	for (zip_int64_t i = archive ? zip_get_num_entries(archive, 0) : 0; i-- > 0;) {
		const char *name = zip_get_name(archive, i, ZIP_FL_ENC_RAW) ?: "";

		if (sg_name_matches(name, "*.dist-info/WHEEL") &&
		    strchr(name, '/') == strrchr(name, '/'))
			return true;
	}
	return false;
}

static zip_t *open_archive(const char *path, const struct stat *status, struct sg_error *error)
{
	int code = 0;
	zip_t *archive = status->st_size ? zip_open(path, ZIP_RDONLY, &code) : NULL;
	zip_error_t cause;

	if (archive)
		return archive;
	zip_error_init_with_code(&cause, code);
	if (!status->st_size)
		sg_error_set(error, "an empty file, not a wheel; download it again");
	else if (code == ZIP_ER_OPEN || code == ZIP_ER_READ)
		sg_error_set(error, "%s", zip_error_strerror(&cause));
	else
		sg_error_set(error, "cut short, damaged or no wheel at all (%s); download it again",
		             zip_error_strerror(&cause));
	zip_error_fini(&cause);
	return NULL;
}

static bool stays_inside(const char *name)
{
	SG_EACH_PART(part, name, "/\\")
		if (strcmp(part, "..") == 0)
			return false;
	return name[0] && name[0] != '/' && name[0] != '\\';
}

/* By the archive's own table, before anything is written. copy_entry holds it to that. */
static bool check_limits(zip_t *archive, uint64_t packed, uint64_t *total, struct sg_error *error)
{
	zip_int64_t count = zip_get_num_entries(archive, 0);
	const uint64_t most = (uint64_t)MOST_GIB << 30;
	zip_stat_t entry;

	if (!count)
		return SG_FAIL(error, "an archive with no files, not a wheel");
	if (count > MOST_ENTRIES)
		return SG_FAIL(error,
		               "not unpacked: it has %" PRId64 " entries, and the limit is %d",
		               (int64_t)count, MOST_ENTRIES);
	for (zip_int64_t i = 0; i < count; i++) {
		if (zip_stat_index(archive, i, 0, &entry) != 0)
			return SG_DAMAGED(error, "%s", zip_strerror(archive));
		if (!stays_inside(entry.name))
			return SG_FAIL(error,
			               "not unpacked: the name '%s' leads out of its directory",
			               entry.name);
		if (entry.size > most - *total)
			return SG_FAIL(error,
			               "not unpacked: it holds more than the limit of %d GiB",
			               MOST_GIB);
		*total += entry.size;
	}
	if (MIB(*total) > ANY_RATIO_MIB && *total / MOST_RATIO > packed)
		return SG_FAIL(error,
		               "not unpacked: its %" PRIu64 " MiB are %" PRIu64
		               " times its size, and the limit is %d times",
		               MIB(*total), *total / packed, MOST_RATIO);
	return true;
}

/* Where pip puts an entry. What lies in NAME.data is sorted by the folder after that. */
static char *destination(const char *prefix, const char *name)
{
	static const char site[] = "lib/python3/site-packages/";
	static const char *const folders[][2] = {
		{"purelib/", site}, {"platlib/", site}, {"scripts/", "bin/"}, {"data/", ""}};
	const char *data = strstr(name, ".data/");
	bool is_data = data && data > name && data + strlen(".data") == strchr(name, '/');

	for (size_t i = 0; i < SG_COUNT(folders) && is_data; i++) {
		const char *rest = sg_skip_prefix(data + strlen(".data/"), folders[i][0]);

		if (rest)
			return sg_text("%s/%s%s", prefix, folders[i][1], rest);
	}
	return sg_text("%s/%s%s", prefix, site, name);
}

struct unpacking {
	zip_t *archive;
	const char *prefix;
	int folders_left; /* one name may make very many */
	struct sg_error *error;
};

/* A link becomes a file that holds its target's name, as with pip. So no path leads elsewhere. */
static int create(struct unpacking *unpacking, char *path)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW;
	int fd = open(path, flags, 0600);

	if (fd >= 0 || errno != ENOENT)
		return fd;
	for (char *slash = path + strlen(unpacking->prefix); (slash = strchr(slash + 1, '/'));
	     *slash = '/') {
		*slash = '\0';
		if (mkdir(path, 0700) == 0)
			unpacking->folders_left--;
		else if (errno != EEXIST)
			return -1;
	}
	return open(path, flags, 0600);
}

static bool cannot_write(struct sg_error *error)
{
	bool lacks_room = errno == ENOSPC || errno == EDQUOT;

	return SG_FAIL(error, "cannot be unpacked: %s%s", strerror(errno),
	               lacks_room ? "; set TMPDIR to a directory with more room" : "");
}

static bool copy_entry(zip_file_t *from, uint64_t size, int to, struct sg_error *error)
{
	static char bytes[1 << 18];

	for (zip_int64_t got; (got = zip_fread(from, bytes, sizeof bytes)); size -= got) {
		if (got < 0)
			return SG_DAMAGED(error, "%s", zip_file_strerror(from));
		if ((uint64_t)got > size)
			return SG_DAMAGED(error, "it is longer than the archive says");
		for (ssize_t done = 0, written; done < got; done += written) {
			written = write(to, bytes + done, got - done);
			if (written < 0)
				return cannot_write(error);
		}
		sg_progress_add(got);
	}
	return !size || SG_DAMAGED(error, "it is shorter than the archive says");
}

static bool unpack_entry(struct unpacking *unpacking, const zip_stat_t *entry)
{
	SG_AUTO_FREE char *path = destination(unpacking->prefix, entry->name);
	SG_AUTO_CLOSE int fd = create(unpacking, path);
	struct sg_error *error = unpacking->error;

	if (fd < 0)
		return cannot_write(error);
	if (unpacking->folders_left < 0)
		return SG_FAIL(error, "not unpacked: the limit is %d folders", MOST_FOLDERS);

	zip_file_t *file = zip_fopen_index(unpacking->archive, entry->index, 0);

	if (!file)
		return SG_FAIL(error, "cannot be unpacked: %s", zip_strerror(unpacking->archive));

	bool is_copied = copy_entry(file, entry->size, fd, error);

	zip_fclose(file);
	return is_copied;
}

static bool unpack_entries(zip_t *archive, const char *prefix, struct sg_error *error)
{
	struct unpacking unpacking = {archive, prefix, MOST_FOLDERS, error};
	zip_stat_t entry;

	for (zip_uint64_t i = 0; zip_stat_index(archive, i, 0, &entry) == 0; i++)
		if (entry.name[strlen(entry.name) - 1] != '/' && !unpack_entry(&unpacking, &entry))
			return SG_FAIL_IN(error, "%.200s: ", entry.name);
	return true;
}

bool sg_wheel_unpack(const char *path, const char *prefix, struct sg_error *error)
{
	struct stat status;
	struct statvfs disk;
	uint64_t total = 0;

	if (stat(path, &status) != 0)
		return SG_FAIL(error, "%s", strerror(errno));

	AUTO_ARCHIVE zip_t *archive = open_archive(path, &status, error);

	if (!archive || !check_limits(archive, status.st_size, &total, error))
		return false;
	if (statvfs(prefix, &disk) == 0 && disk.f_blocks &&
	    sg_times(disk.f_bavail, disk.f_frsize) < total)
		return SG_FAIL(error,
		               "not unpacked: it needs %" PRIu64 " MiB, and %.*s has %" PRIu64
		               " MiB free; set TMPDIR to a directory with more room",
		               MIB(total), (int)(strrchr(prefix, '/') - prefix), prefix,
		               sg_times(disk.f_bavail, disk.f_frsize) >> 20);

	sighandler_t before = signal(SIGXFSZ, SIG_IGN); /* so that `ulimit -f` gives an error */

	sg_progress_begin(path, total, 1, 1);

	bool is_unpacked = unpack_entries(archive, prefix, error);

	sg_progress_end();
	signal(SIGXFSZ, before);
	return is_unpacked;
}

/* A tag that we do not know is left to pip. */
static bool suits_tag(const char *tag, struct sg_error *error)
{
	const char *glibc = sg_skip_prefix(tag, "manylinux_2_");
	char needed[32];

	if (sg_name_matches(tag, "win32 win_* macosx_* musllinux_*") ||
	    (strstr(tag, "linux") && !sg_name_matches(tag, "*_x86_64")))
		return SG_FAIL(error, "is for %s, and this is x86_64 Linux with glibc", tag);
	SG_FORMAT(needed, "2.%.*s", glibc ? (int)strcspn(glibc, "_") : 0, glibc ?: "");
	return strverscmp(needed, gnu_get_libc_version()) <= 0 ||
	       SG_FAIL(error, "is for glibc %s or later, and this is %s", needed,
	               gnu_get_libc_version());
}

bool sg_wheel_suits_platform(const char *path, struct sg_error *error)
{
	const char *name = basename(path);

	if (!sg_name_matches(name, "*-*-*-*-*.whl"))
		return true;

	const char *last = strrchr(name, '-') + 1;
	SG_AUTO_FREE char *tags = sg_or_die(strndup(last, strlen(last) - strlen(".whl")));

	SG_EACH_PART(tag, tags, ".")
		if (suits_tag(tag, error))
			return true;
	return SG_FAIL_IN(error, "%s ", name);
}
