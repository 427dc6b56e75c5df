/* Finds Slurm's files, and reads the syntax that they share: Key=Value pairs and Include lines. */
#pragma once

#include <limits.h>

#include "core/base/error.h"

struct sg_slurm_line {
	struct sg_slurm_pair {
		const char *key, *value;
	} * pairs; /* the first tells what kind of line it is */
	int count;
	const char *rest; /* what follows the pairs and is none, or "" */
	char *path;       /* of the file that the line is in */
	int number;
	char *text; /* holds the strings */
};

/* A file with those that it includes. Starts as zeros. */
struct sg_slurm_file {
	struct sg_slurm_line *lines; /* without the empty ones */
	int count;
	bool skips_globs;           /* set it if an Include with "*" is no error */
	char directory[PATH_MAX];   /* of the first file, with its slash */
	char closed_path[PATH_MAX]; /* one of the files that not every user may read, or "" */
};

#define SG_EACH_SLURM_LINE(line, file)                           \
	for (const struct sg_slurm_line *(line) = (file)->lines; \
	     (line) && (line) < (file)->lines + (file)->count; (line)++)

/*
 * Writes the path of this node's slurm.conf, and returns whether there is one. It is $SLURM_CONF,
 * the copy that a slurmd without files of its own has fetched, or in the usual place.
 */
bool sg_slurm_conf_path(char path[PATH_MAX]);

/*
 * The last value of a key in that slurm.conf, for the caller to free. "" if there is none, or no
 * slurm.conf. NULL if the file cannot be read.
 */
char *sg_slurm_conf_value(const char *key, struct sg_error *error);

/* An error names the file and the line, and the lines before it are kept. `text` is changed. */
bool sg_slurm_file_read(struct sg_slurm_file *file, const char *path, struct sg_error *error);
bool sg_slurm_file_parse(struct sg_slurm_file *file, char *text, const char *path,
                         struct sg_error *error);

void sg_slurm_file_free(struct sg_slurm_file *file);
#define SG_AUTO_SLURM_FILE __attribute__((cleanup(sg_slurm_file_free)))

/* Where Slurm looks for a file or a script that `file` names. The caller frees it. */
char *sg_slurm_file_locate(const struct sg_slurm_file *file, const char *name);

/* The value of the last line that starts with the key, as Slurm takes it; or NULL. */
const char *sg_slurm_file_value(const struct sg_slurm_file *file, const char *key);

/* The value of the line's first key if that is `key`, or NULL. */
const char *sg_slurm_line_starts(const struct sg_slurm_line *line, const char *key);

/* The last value that the key has anywhere in the line, or NULL. */
const char *sg_slurm_line_value(const struct sg_slurm_line *line, const char *key);
