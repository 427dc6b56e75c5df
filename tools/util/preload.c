#include "util/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "util/cli.h"

#define LIBRARY "libslotgpu.so"
#define SEPARATORS ": "

/* Without libelf: the schedulers run this under the job's LD_LIBRARY_PATH. */
static bool is_whole_library(int fd, uint64_t file_size)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;

	if (pread(fd, &header, sizeof header, 0) != sizeof header ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN ||
	    !header.e_phnum)
		return false;
	for (size_t i = 0; i < header.e_phnum; i++)
		if (pread(fd, &segment, sizeof segment,
		          (off_t)(header.e_phoff + i * sizeof segment)) != sizeof segment ||
		    segment.p_offset + segment.p_filesz > file_size)
			return false;
	return true;
}

/* Given a bad preload, the loader only warns, and the job would run with every GPU. */
static bool check_library(const char *path, struct sg_error *error)
{
	SG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		return SG_FAIL(error, "cannot read %s: %s", path, strerror(errno));
	if (strpbrk(path, SEPARATORS))
		return SG_FAIL(error, "LD_PRELOAD cannot hold a space or a colon, so move %s",
		               path);
	return is_whole_library(fd, (uint64_t)status.st_size) ||
	       SG_FAIL(error, "%s is damaged or not a library; install it again", path);
}

bool sg_find_installed(const char *name, char path[PATH_MAX], struct sg_error *error)
{
	/* The last is where a package that was only unpacked has it. */
	static const char *const places[] = {".",      "../lib/slotgpu", "../lib64/slotgpu",
	                                     "../lib", "../lib64",       "../lib/slotgpu/packaged"};
	char program[PATH_MAX], candidate[PATH_MAX];

	if (!realpath(sg_command_file, program))
		return SG_FAIL(error, "cannot find this program through %s: %s", sg_command_file,
		               strerror(errno));

	const char *directory = dirname(program);

	for (size_t i = 0; i < SG_COUNT(places); i++)
		if (SG_FORMAT(candidate, "%s/%s/%s", directory, places[i], name) &&
		    realpath(candidate, path))
			return true;
	return SG_FAIL(error, "cannot find %s in %s or in %s/../lib/slotgpu", name, directory,
	               directory);
}

bool sg_preload_find(char path[PATH_MAX], struct sg_error *error)
{
	return sg_find_installed(LIBRARY, path, error) && check_library(path, error);
}

/* Two copies in one process would each wrap the other. */
static bool has_shim(const char *list)
{
	SG_EACH_PART(entry, list, SEPARATORS)
		if (access(entry, R_OK) == 0 && strcmp(basename(entry), LIBRARY) == 0)
			return true;
	return false;
}

char *sg_preload_list(const char *path)
{
	const char *existing = sg_env_setting(environ, "LD_PRELOAD");

	if (existing && has_shim(existing))
		return sg_text("%s", existing);
	return sg_text("%s%s%s", path, existing ? ":" : "", existing ?: "");
}

void sg_preload_add(const char *path)
{
	SG_AUTO_FREE char *list = sg_preload_list(path);

	if (setenv("LD_PRELOAD", list, 1) != 0)
		sg_or_die(NULL);
}

bool sg_preload_find_beside(const char *name, char path[PATH_MAX], struct sg_error *error)
{
	char library[PATH_MAX];

	if (!sg_preload_find(library, error))
		return false;
	return (sg_format(path, PATH_MAX, "%s/%s", dirname(library), name) &&
	        access(path, R_OK) == 0) ||
	       SG_FAIL(error, "cannot read %s: %s; install slotgpu again", path, strerror(errno));
}
