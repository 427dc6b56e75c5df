#include "core/child/executable.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

/* Both as in the kernel. */
#define MOST_INTERPRETERS 5
#define SCRIPT_LINE_SIZE 256

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static bool has_loader(int fd, const ElfW(Ehdr) *header)
{
	bool is_native = header->e_ident[EI_CLASS] == ELFCLASS64;
	const Elf32_Ehdr *small = (const Elf32_Ehdr *)header;
	uint64_t at = is_native ? header->e_phoff : small->e_phoff;
	uint32_t type = PT_NULL; /* the first word of a segment's header, in either class */

	/* PT_INTERP has to come before any PT_LOAD, but patchelf moves it to the end. */
	for (int left = is_native ? header->e_phnum : small->e_phnum; left && type != PT_INTERP;
	     left--, at += is_native ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr))
		if (pread(fd, &type, sizeof type, (off_t)at) != sizeof type)
			return false;
	return type == PT_INTERP;
}

static enum sg_executable_kind elf_kind(int fd, const struct stat *status, const ElfW(Ehdr) *header)
{
	if (header->e_ident[EI_DATA] != __ehdr_start.e_ident[EI_DATA])
		return SG_EXECUTABLE_OTHER_MACHINE;
	if (!has_loader(fd, header))
		return SG_EXECUTABLE_NO_PRELOAD;
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != __ehdr_start.e_machine)
		return SG_EXECUTABLE_OTHER_MACHINE;
	if (status->st_mode & (S_ISUID | S_ISGID) ||
	    syscall(SYS_fgetxattr, fd, "security.capability", NULL, 0) > 0)
		return SG_EXECUTABLE_NO_PRELOAD;
	return SG_EXECUTABLE_DYNAMIC;
}

static bool is_program(int directory, const char *path, struct stat *status)
{
	return syscall(SYS_newfstatat, directory, path, status, 0) == 0 &&
	       S_ISREG(status->st_mode) && status->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static enum sg_executable_kind file_kind(int directory, const char *path)
{
	union {
		ElfW(Ehdr) header;
		char line[SCRIPT_LINE_SIZE + 1];
	} start;

	for (int i = 0; i < MOST_INTERPRETERS; i++, directory = AT_FDCWD) {
		struct stat status;

		if (!is_program(directory, path, &status))
			return SG_EXECUTABLE_MISSING;

		SG_AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

		memset(&start, 0, sizeof start);
		if (pread(fd, &start, SCRIPT_LINE_SIZE, 0) < 0)
			return SG_EXECUTABLE_NO_PRELOAD;
		if (memcmp(start.line, ELFMAG, SELFMAG) == 0)
			return elf_kind(fd, &status, &start.header);
		if (!sg_skip_prefix(start.line, "#!"))
			break;

		char *interpreter = start.line + 2 + strspn(start.line + 2, " \t");

		interpreter[strcspn(interpreter, " \t\n")] = '\0';
		path = interpreter;
	}
	return SG_EXECUTABLE_DYNAMIC;
}

/* As execvp searches: in the caller's PATH, where an empty entry is the working directory. */
static enum sg_executable_kind first_on_path(const char *name)
{
	const char *list = sg_env_get(environ, "PATH") ?: "/bin:/usr/bin";
	size_t name_size = strnlen(name, NAME_MAX) + 1;

	do {
		size_t length = strcspn(list, ":");
		char path[sg_min(length, PATH_MAX) + 1 + name_size];
		enum sg_executable_kind kind;

		if (sg_format(path, sizeof path, "%.*s%s%s", (int)length, list, length ? "/" : "",
		              name) &&
		    access(path, X_OK) == 0 &&
		    (kind = file_kind(AT_FDCWD, path)) != SG_EXECUTABLE_MISSING)
			return kind;
		list += length;
	} while (*list++);
	return SG_EXECUTABLE_MISSING;
}

enum sg_executable_kind sg_executable_kind(const struct sg_executable *executable)
{
	char own_path[32];

	if (!executable->path)
		return SG_EXECUTABLE_MISSING;
	if (executable->is_on_path && !strchr(executable->path, '/'))
		return first_on_path(executable->path);
	if (*executable->path)
		return file_kind(executable->directory, executable->path);

	/* The descriptor itself may be of a kind that cannot be read. */
	SG_FORMAT(own_path, "/proc/self/fd/%d", executable->directory);
	return file_kind(AT_FDCWD, own_path);
}
