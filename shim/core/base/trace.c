#include "core/base/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define LINE_SIZE 2048

const char *sg_trace_destination(const char *value)
{
	return value && *value && strcmp(value, "0") != 0 ? value : NULL;
}

void sg_trace_write(const char *destination, const char *format, ...)
{
	char line[LINE_SIZE];
	SG_KEEP_ERRNO;
	va_list args;

	SG_FORMAT(line, "slotgpu trace %.32s[%d]: ", program_invocation_short_name, getpid());

	size_t length = strlen(line);

	va_start(args, format);
	vsnprintf(line + length, sizeof line - length - 1, format, args);
	va_end(args);
	sg_make_printable(line);
	length = strlen(line);
	line[length++] = '\n';

	/* Where the file cannot be had, as in a container, the line is not lost. */
	int file = *destination == '/'
	                   ? open(destination, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY,
	                          0666)
	                   : -1;

	if (file >= 0 || sg_has_standard_error())
		sg_write_quietly(file < 0 ? STDERR_FILENO : file, line, length);
	sg_close_at(&file);
}
