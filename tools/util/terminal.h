/* Text for a person at a terminal. */
#pragma once

#include <stdbool.h>

/* Takes the locale from the environment, and returns whether it has Unicode's blocks. */
bool sg_terminal_has_blocks(void);

/* One column of a graph, for a value from 0 to 1. The least is rounded up, to differ from none. */
const char *sg_graph_column(double value, bool has_blocks);

/* Prints it in lines of up to 80 columns, each after that many spaces, with no control character.
 */
void sg_print_wrapped(int indent, const char *text);

/* A process's command line, for the caller to free; "" if this user cannot read it. */
char *sg_command_line_of(int pid);
