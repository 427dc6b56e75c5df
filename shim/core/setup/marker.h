/*
 * The variable in which a job's first process leaves everything that its children need, so that
 * they read no file and a rewritten map never changes a running job.
 *
 * It is a version, then "+key=value" fields. Anything but plain characters is %-escaped, because
 * container runtimes pass values through a shell. Unknown fields are skipped.
 */
#pragma once

#include "core/config/policy.h"
#include "core/config/settings.h"
#include "core/gpu/visibility.h"
#include "core/setup/slot.h"

#define SG_MARKER_VARIABLE "SLOTGPU_MARKER"
#define SG_MAX_NESTING 8

struct sg_marker {
	struct sg_policy policy;
	struct sg_slot slot;
	struct sg_variables exported;
	char job[SG_JOB_ID_SIZE];
	int first_pid;

	/* The outermost job's first. Use is charged to all of them. */
	char *ledgers[SG_MAX_NESTING];
	int ledger_count;

	/* What went wrong in the setup, to be said when a process first asks for a GPU. */
	char note[SG_MESSAGE_SIZE];

	/* Set by a reader that could not decode the text, and goes on with an empty marker. */
	bool is_unreadable;
};

/* What a process's environment says that its marker does not know. */
struct sg_env_changes {
	const char *marker;                   /* the marker's text, or NULL */
	const struct sg_scheduler *scheduler; /* one whose job variables changed, or NULL */
	struct sg_settings settings;          /* variables that were not yet applied */
	const char *trace;                    /* the value of SLOTGPU_TRACE, or NULL */
	bool any;
};

/* Looks at `env` once, and touches nothing else: every process of a job pays for this. */
void sg_marker_env_changes(char *const *env, struct sg_env_changes *changes);

/* "SLOTGPU_MARKER=..." for a job entered in `env`, for the caller to free; or NULL. */
char *sg_marker_encode(const struct sg_marker *marker, char *const *env);

/* False if the text is damaged or of an unknown version. Free the marker whatever the result. */
bool sg_marker_decode(struct sg_marker *marker, const char *text);
void sg_marker_free(struct sg_marker *marker);

/* These are cheaper than decoding it all. A field is still escaped, and NULL in NULL `text`. */
const char *sg_marker_field(const char *text, const char *key);
bool sg_marker_field_equals(const char *field, const char *value);
bool sg_marker_has_first_pid(const char *text, int pid);
