#include "files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/system.h"
#include "diagnosis.h"
#include "util/cli.h"

const char *sg_real_path(const char *path)
{
	char real[PATH_MAX];

	return sg_phrase("%s", realpath(path, real) ?: path);
}

const char *sg_read_line(const char *directory, const char *name)
{
	char text[256];

	return sg_read_text(directory, name, text, sizeof text) ? sg_phrase("%s", text) : "";
}

const char *sg_find_program(const char *name)
{
	SG_EACH_PART(directory, sg_env_setting(environ, "PATH") ?: "/usr/bin", ":") {
		const char *path = sg_phrase("%s/%s", directory, name);

		if (*directory == '/' && access(path, X_OK) == 0)
			return sg_real_path(path);
	}
	return NULL;
}

const char *sg_installation_prefix(const char *program)
{
	const char *path = sg_find_program(program);

	return path ? sg_phrase_directory(sg_phrase_directory(path)) : NULL;
}

struct sg_mapping sg_mapping_open(const char *path)
{
	SG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	void *bytes = MAP_FAILED;

	if (fd >= 0 && fstat(fd, &status) == 0)
		bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	return bytes == MAP_FAILED ? (struct sg_mapping){"", 0}
	                           : (struct sg_mapping){bytes, (size_t)status.st_size};
}

void sg_mapping_close(const struct sg_mapping *mapping)
{
	if (mapping->size)
		munmap((void *)mapping->bytes, mapping->size);
}

bool sg_file_contains(const char *path, const char *text)
{
	SG_AUTO_UNMAP struct sg_mapping file = sg_mapping_open(path);

	return memmem(file.bytes, file.size, text, strlen(text)) != NULL;
}
