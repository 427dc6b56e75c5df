/* Reads the records in history files. */
#pragma once

#include "records/key_set.h"
#include "records/row.h"

/* Set the first three; the rest starts as zeros. */
struct sg_history_reader {
	void (*visit)(struct sg_row *row, void *context);
	void *context;
	bool is_quiet;
	bool has_failed;         /* a file could not be read */
	const char *path;        /* of the file whose row is being visited */
	struct sg_key_set files; /* none is read twice, unless it has changed */
};

/* A file, which gzip may have compressed, or "-". */
void sg_history_read_file(struct sg_history_reader *reader, const char *path);

/* Such files, or directories for every *.jsonl* below them, up to a NULL. */
void sg_history_read_all(struct sg_history_reader *reader, char *const *paths);

/* The history and what logrotate has made of it, oldest first. It need not exist. */
void sg_history_read_rotated(struct sg_history_reader *reader, const char *history);
