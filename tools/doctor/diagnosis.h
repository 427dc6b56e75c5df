/* What `doctor` has to say: layers, findings and notes. docs/troubleshooting.md lists the ids. */
#pragma once

#include <jansson.h>

#include "core/base/error.h"
#include "core/gpu/gpu.h"

/* A fault is a finding, and makes the exit status 1. A note is only worth knowing. */
enum sg_weight { SG_NOTE, SG_FAULT };

struct sg_diagnosis {
	json_t *gpus, *layers, *findings, *notes;
	const char *all_clear; /* said if there is no finding */
};

void sg_diagnosis_begin(struct sg_diagnosis *diagnosis);

/* The GPUs that the layers refer to. */
void sg_diagnosis_set_gpus(struct sg_diagnosis *diagnosis, const struct sg_gpus *gpus);

/* Adds the GPUs that survive a layer, or NULL where it does not apply. */
void sg_diagnosis_add_layer(struct sg_diagnosis *diagnosis, const char *name,
                            const struct sg_gpus *gpus, const char *detail);

/* Returns the finding or the note, to be given its evidence and its fix. */
json_t *sg_diagnose(struct sg_diagnosis *diagnosis, enum sg_weight weight, const char *id,
                    const char *format, ...) SG_PRINTF(4);

/* Each adds one line. A line of a fix is a shell command, or a comment that starts with '#'. */
void sg_evidence(json_t *finding, const char *format, ...) SG_PRINTF(2);
void sg_fix(json_t *finding, const char *format, ...) SG_PRINTF(2);

/* Prints it all and frees it. Returns the exit status. */
int sg_diagnosis_finish(struct sg_diagnosis *diagnosis, bool as_json);

/* These return text that lasts until then. */
const char *sg_phrase(const char *format, ...) SG_PRINTF(1);
const char *sg_phrase_join(const char *list, const char *separator, const char *item);
const char *sg_phrase_quoted(const char *word);               /* as one word of a shell */
const char *sg_phrase_count(int count, const char *singular); /* "2 GPUs" */
const char *sg_phrase_ids(const struct sg_gpus *gpus);
const char *sg_phrase_directory(const char *path);
