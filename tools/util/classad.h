/* Writes values as HTCondor's ClassAd language spells them. */
#ifndef SG_TOOLS_UTIL_CLASSAD_H
#define SG_TOOLS_UTIL_CLASSAD_H

#include "core/base/text.h"

/* Adds a quoted string that stays on one line and can hold no expression. */
void sg_classad_add_string(struct sg_buffer *out, const char *text);

/* Prints the line `name = "text"`. */
void sg_classad_print_string(const char *name, const char *text);

#endif
