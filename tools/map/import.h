/* Reads the GPUs and their shares from what other tools print, for `map --from`. */
#pragma once

#include "core/config/map.h"
#include "core/gpu/names.h"

/* Set the first two; the rest starts as zeros. */
struct sg_import {
	const struct sg_scope *node;
	const char *node_name; /* for a gres.conf, or NULL for this node */

	const char *source;  /* for messages */
	struct sg_gpus gpus; /* each once, with its count of shares */
	int *order;          /* for each share, the position of its GPU */
	int share_count;
	bool divides_memory;
	bool is_foreign; /* some GPU is not on this node */
};

/* "-" is standard input. Free the import whatever the result. */
bool sg_import_file(struct sg_import *import, const char *path, struct sg_error *error);
void sg_import_free(struct sg_import *import);

/* One slot for each share, in the file's order. */
bool sg_import_add_slots(const struct sg_import *import, struct sg_map *map,
                         struct sg_error *error);

/* ---- For the formats ---- */

/* Adds one share of the GPU with that name. */
bool sg_import_share(struct sg_import *import, const char *name, struct sg_error *error);

/* Tells what else the file says of the GPU that was added last. Either may be "". */
void sg_import_describe(struct sg_import *import, const char *pci, const char *uuid);

/* The next line without its blanks, or NULL. Skips comments, and counts in `number`. */
char *sg_import_line(char **text, int *number);

/* A format's parser may change the text. */
struct sg_import_format {
	bool (*knows_line)(const char *line);
	bool (*parse)(struct sg_import *import, char *text, struct sg_error *error);
};

extern const struct sg_import_format sg_discovery_format, sg_nvidia_smi_format, sg_gres_format;
