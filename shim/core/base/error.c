#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/base/text.h"

void sg_error_set(struct sg_error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof error->text, format, args);
	va_end(args);
}

void sg_error_prefix(struct sg_error *error, const char *format, ...)
{
	struct sg_error cause = *error;
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof error->text, format, args);
	va_end(args);

	size_t used = strlen(error->text);

	sg_copy(error->text + used, sizeof error->text - used, cause.text);
}
