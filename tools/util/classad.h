/* Writes values as HTCondor's ClassAd language spells them. */
#pragma once

/* Text that stays on one line and holds no expression between quotes. The caller frees it. */
char *sg_classad_escape(const char *text);

/* Prints the line `name = "text"`. */
void sg_classad_print_string(const char *name, const char *text);
