#include "util/classad.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "util/cli.h"

/* The two forms of an ad disagree on what a backslash means, so it becomes a slash. */
char *sg_classad_escape(const char *text)
{
	char *escaped = sg_or_die(malloc(2 * strlen(text) + 1)), *to = escaped;

	for (; *text; text++) {
		if (*text == '"')
			*to++ = '\\';
		*to++ = (char)(*text == '\\' ? '/' : *text);
	}
	*to = '\0';
	sg_make_printable(escaped);
	return escaped;
}

void sg_classad_print_string(const char *name, const char *text)
{
	SG_AUTO_FREE char *escaped = sg_classad_escape(text);

	/* A long history has millions of these lines, and printf takes three times as long. */
	fputs_unlocked(name, stdout);
	fputs_unlocked(" = \"", stdout);
	fputs_unlocked(escaped, stdout);
	fputs_unlocked("\"\n", stdout);
}
