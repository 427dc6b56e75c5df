#include "records/history_lines.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "util/array.h"
#include "util/json.h"

static struct sg_line *add(struct sg_lines *lines, const char *text, struct sg_line line)
{
	line.text = sg_or_die(strndup(text, strcspn(text, "\n")));
	SG_APPEND(lines, line);
	return &lines->at[lines->count - 1];
}

struct sg_line *sg_lines_add(struct sg_lines *lines, json_t *record, double start, uint64_t key)
{
	SG_AUTO_FREE char *text = sg_json_line(record);
	double seconds = sg_json_member_number(record, "wall_seconds");

	json_decref(record);
	return add(lines, text, (struct sg_line){.start = start, .seconds = seconds, .key = key});
}

struct sg_line *sg_lines_add_row(struct sg_lines *lines, const struct sg_row *row)
{
	return add(lines, row->line,
	           (struct sg_line){.start = row->start_time,
	                            .seconds = row->wall_seconds,
	                            .key = sg_row_key(row),
	                            .part = sg_or_zero(row->part),
	                            .offset = row->part > 0 ? row->part_offset_seconds : 0});
}

static int by_start(const void *a, const void *b)
{
	const struct sg_line *left = a, *right = b;

	if (left->start != right->start)
		return left->start < right->start ? -1 : 1;
	if (left->offset != right->offset)
		return left->offset < right->offset ? -1 : 1;
	return (left->seconds < right->seconds) - (left->seconds > right->seconds);
}

void sg_lines_sort(struct sg_lines *lines)
{
	SG_SORT(lines, by_start);
}

void sg_lines_free(struct sg_lines *lines)
{
	SG_EACH(line, lines) {
		free(line->text);
		free(line->ledger_path);
		free(line->status_path);
	}
	free(lines->at);
	*lines = (struct sg_lines){0};
}
