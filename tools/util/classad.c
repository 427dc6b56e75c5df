#include "classad.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "core/base/system.h"

/* The two forms of an ad disagree on what a backslash means, so it becomes a slash. */
void sg_classad_add_string(struct sg_buffer *out, const char *text)
{
	SG_AUTO_FREE char *plain = sg_or_die(strdup(text));

	sg_make_printable(plain);
	sg_buffer_add(out, "\"");
	for (const char *c = plain; *c; c++)
		sg_buffer_add(out, "%s%c", *c == '"' ? "\\" : "", *c == '\\' ? '/' : *c);
	sg_buffer_add(out, "\"");
}

void sg_classad_print_string(const char *name, const char *text)
{
	struct sg_buffer value = {0};

	sg_classad_add_string(&value, text);

	SG_AUTO_FREE char *quoted = sg_or_die(sg_buffer_take(&value));

	printf("%s = %s\n", name, quoted);
}
