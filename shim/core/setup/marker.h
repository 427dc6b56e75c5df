/*
 * The variable in which a job's first process leaves everything that its children need, so that
 * they read no file and a rewritten map never changes a running job.
 *
 * It is a version, then "+key=value" fields. Anything but plain characters is %-escaped, because
 * container runtimes pass values through a shell. Unknown fields are skipped.
 */
#pragma once

#include "core/base/process.h"
#include "core/config/policy.h"
#include "core/config/settings.h"
#include "core/gpu/visibility.h"
#include "core/setup/slot.h"

#define SG_MARKER_VARIABLE "SLOTGPU_MARKER"
#define SG_MAX_NESTING 8

/* Set for one child. It was started by the job, whatever its scheduler's variables now say. */
#define SG_INSIDE_VARIABLE "SLOTGPU_INSIDE"

/* Set for a child that might not load the library. The UUIDs that it got were numbers. */
#define SG_UUIDS_VARIABLE "SLOTGPU_UUIDS"

/* Lists of GPUs that a marker keeps as text. Each may be NULL. */
enum sg_marker_list {
	SG_LIST_GIVEN, /* the scheduler's own for this task, as in SLURM_STEP_GPUS */
	SG_LIST_WHOLE, /* the scheduler's own for the whole job */
	SG_LIST_RANK,  /* the part of the slot on which this rank starts */
	SG_LIST_BARE, /* if the slot lacks UUIDs: its GPUs' numbers in a process without the shim */
	SG_LIST_COUNT,
};

struct sg_marker {
	struct sg_policy policy;
	struct sg_slot slot;
	struct sg_variables exported;
	char *lists[SG_LIST_COUNT];

	/* The other GPUs of the jobs around this one. They are hidden, but their files open. */
	struct sg_gpus siblings;

	char job[SG_JOB_ID_SIZE], host[72], boot_id[SG_BOOT_ID_SIZE];
	int first_pid;

	/* The outermost job's first. Use is charged to all of them. */
	char *ledgers[SG_MAX_NESTING];
	uint64_t runs[SG_MAX_NESTING]; /* as a path may pass to a later run; 0 if not known */
	int ledger_count;

	/* What a job with steps has started inside itself, and what its steps therefore inherit. */
	struct sg_inner_jobs {
		uint32_t depths; /* a bit for each of their ledgers */
		struct sg_limits limits;
		char name[SG_JOB_ID_SIZE]; /* of the innermost */
	} inner;

	/* What went wrong in the setup, to be said when a process first asks for a GPU. */
	char note[SG_MESSAGE_SIZE];

	/* Set by a reader that could not decode the text, and goes on with an empty marker. */
	bool is_unreadable;

	bool is_borrowed; /* see sg_marker_decode_in */
};

/* What a process's environment says that its marker does not know. */
struct sg_env_changes {
	const char *marker;                   /* the marker's text, or NULL */
	const struct sg_scheduler *scheduler; /* one whose job variables changed, or NULL */
	struct sg_settings settings;          /* variables that were not yet applied */
	const char *trace;                    /* the value of SLOTGPU_TRACE, or NULL */
	const char *inside, *uuids;           /* those of the two variables above, or NULL */
	bool any;                             /* `scheduler` or one of the `settings` */
};

/* Looks at `env` once, and touches nothing else: every process of a job pays for this. */
void sg_marker_env_changes(char *const *env, struct sg_env_changes *changes);

/* The scheduler whose job variables in `env` are not those of that marker, or NULL. */
const struct sg_scheduler *sg_marker_changed_scheduler(const char *text, char *const *env);

/* "SLOTGPU_MARKER=..." for a job entered in `env`, for the caller to free; or NULL. */
char *sg_marker_encode(const struct sg_marker *marker, char *const *env);

/* False if the text is damaged or of an unknown version. Free the marker whatever the result. */
bool sg_marker_decode(struct sg_marker *marker, const char *text);
void sg_marker_free(struct sg_marker *marker);

/* The same with no allocation, and nothing to free. `room` is aligned, and has that many bytes. */
size_t sg_marker_room(const char *text);
bool sg_marker_decode_in(struct sg_marker *marker, const char *text, void *room);

/* Fills in `host` and `boot_id`. */
void sg_marker_name_machine(struct sg_marker *marker);

/* Whether it was written before a reboot, or on another machine whose launcher has sent it here. */
bool sg_marker_is_foreign(const char *text);

/* These are cheaper than decoding it all. A field is still escaped, and NULL in NULL `text`. */
const char *sg_marker_field(const char *text, const char *key);
bool sg_marker_field_equals(const char *field, const char *value);
bool sg_marker_records(const char *text, char *const *env, const char *variable); /* as it is */
void sg_marker_field_copy(const char *field, char *to, size_t size);
bool sg_marker_is_whole(const char *text); /* and of this version */
bool sg_marker_has_first_pid(const char *text, int pid);
