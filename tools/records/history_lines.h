/* Records that wait in memory to be put in order. They are kept as text, which is smallest. */
#pragma once

#include <sys/types.h>

#include "records/row.h"

struct sg_line {
	char *text; /* with no newline */
	double start, seconds;
	uint64_t key;

	/* For `collect`: the job's files, or NULL; and whether the history may have it already. */
	char *ledger_path, *status_path;
	bool may_be_known;
	bool is_unfinished; /* its files must stay for the next `collect` */
	uid_t remover;      /* as whom they are removed */

	/* For overlaps.h. `part` is 0 for a whole record. The others are seconds since `start`. */
	double part, offset, counts_from;
	bool is_repeat;
};

/* Starts as zeros. */
struct sg_lines {
	struct sg_line *at;
	size_t count;
};

/* Releases the record. Both return the new line, which stays where it is until the next. */
struct sg_line *sg_lines_add(struct sg_lines *lines, json_t *record, double start, uint64_t key);
struct sg_line *sg_lines_add_row(struct sg_lines *lines, const struct sg_row *row);

/* By start and offset. Of two records of one run, the one that covers more time comes first. */
void sg_lines_sort(struct sg_lines *lines);
void sg_lines_free(struct sg_lines *lines);
