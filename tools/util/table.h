/* Rows of text, printed as aligned columns or as CSV. */
#pragma once

#include <obstack.h>

#include "core/base/error.h"

/* Set the first three; the rest starts as zeros. */
struct sg_table {
	/* One that starts with '>' aligns its column right. It may have one newline. */
	const char *const *headings;
	size_t columns;
	int most_width; /* if not 0, the widest cells that are aligned left lose their middle to fit
	                 */
	int *widths;    /* NULL until the headings are printed */

	struct obstack cells; /* those that are not printed yet, each terminated */
	size_t count;         /* of those */
};

/* Each adds the next cell. Rows fill from the left. */
void sg_table_add(struct sg_table *table, const char *format, ...) SG_PRINTF(2);
void sg_table_add_text(struct sg_table *table, const char *text);

/* With that many decimals, up to 6, or as many of those as it needs. NaN is an empty cell. */
#define SG_NEEDED_DECIMALS (-1)
void sg_table_add_number(struct sg_table *table, double number, int decimals, const char *unit);

/* Each prints to standard output and frees the cells. In columns, an empty cell shows as "-". */
void sg_table_print(struct sg_table *table);
void sg_table_print_csv(struct sg_table *table);

/* The columns as lines of text, for the caller to free. Frees the cells. */
char *sg_table_text(struct sg_table *table);

/* Call after each row of a table that may be very long. Later columns may come out wider. */
void sg_table_spill(struct sg_table *table, bool as_csv);
