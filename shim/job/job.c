#include "job/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/environment.h"
#include "core/setup/job_setup.h"
#include "hook/library.h"
#include "hook/loader.h"
#include "hook/machine.h"
#include "hook/thread.h"
#include "job/recorder.h"
#include "trace/trace.h"

/* Only the slotgpu command defines this. It reads jobs or starts them, and is not one itself. */
extern const char slotgpu_command __attribute__((weak, visibility("default")));

static enum { UNSTARTED, OUTSIDE, INSIDE } state;

/* A copy, because programs that set their title overwrite their environment. */
static const char *marker_text;
static char marker_storage[2048];

static struct sg_mutex decoding = SG_MUTEX(NULL);
static struct sg_marker marker;
static atomic_bool is_decoded;

/* A setuid program ignores our variables. Only asked before acting on them, to save an import. */
static bool is_privileged(void)
{
	return getauxval(AT_SECURE);
}

static const char *enter(void)
{
	SG_KEEP_ERRNO;
	struct sg_job_setup *setup = is_privileged() ? NULL : calloc(1, sizeof *setup);
	char **original = environ, **built = NULL;

	if (!setup)
		return NULL;
	setup->env = original;
	if (sg_job_setup_plan(setup) != SG_NO_JOB)
		built = sg_job_setup_commit(setup);
	sg_job_setup_free(setup);
	free(setup);
	if (!built)
		return NULL;
	environ = built;
	sg_environment_update_original(original, built);
	return sg_env_get(built, SG_MARKER_VARIABLE);
}

static const char *keep(const char *text)
{
	if (memccpy(marker_storage, text, '\0', sizeof marker_storage))
		return marker_storage;

	SG_KEEP_ERRNO;

	return strdup(text);
}

bool sg_hooks_start(void)
{
	struct sg_env_changes changes;

	/* An _init may run before libc has set the environment. */
	if (state != UNSTARTED || !environ)
		return state == INSIDE || sg_traced_to;
	state = OUTSIDE;
	if (sg_loader_has_earlier_shim())
		return false;

	sg_marker_env_changes(environ, &changes);

	if (sg_trace_destination(changes.trace) && !&slotgpu_command && !is_privileged())
		sg_traced_to = strdup(changes.trace);

	const char *text = changes.any && !&slotgpu_command ? enter() : changes.marker;

	marker_text = text ? keep(text) : NULL;
	if (marker_text)
		state = INSIDE;
	return state == INSIDE || sg_traced_to;
}

static void decode(void)
{
	SG_LOCKED(&decoding);

	/* A process that is only traced has no marker. */
	if (!is_decoded && !sg_marker_decode(&marker, marker_text ?: "")) {
		sg_marker_free(&marker);
		marker.policy.mode = SG_MODE_OBSERVE;
		marker.is_unreadable = marker_text != NULL;
	}
	is_decoded = true;
}

const struct sg_marker *sg_job(void)
{
	if (!is_decoded)
		decode();
	return &marker;
}

bool sg_job_enforces(void)
{
	return sg_job()->policy.mode == SG_MODE_ENFORCE;
}

const char *sg_job_title(void)
{
	return sg_job()->slot.name[0] ? marker.slot.name : "this job";
}

bool sg_job_exists(void)
{
	sg_hooks_start();
	return state == INSIDE;
}

static bool is_on(void)
{
	return state == INSIDE && !is_privileged() && sg_job()->policy.mode != SG_MODE_OFF;
}

bool sg_hooks_meet(const struct sg_object *object, bool is_vendors)
{
	if (sg_traced_to)
		sg_trace_object(object);
	return is_vendors && (sg_traced_to || is_on());
}

void sg_hooks_bind(const struct sg_library *library, struct sg_binder *binder)
{
	if (is_on())
		library->bind(binder);
	if (sg_traced_to)
		sg_trace_bind(binder, library);
}

void *sg_hooks_import(const struct sg_library *library, const char *name)
{
	void *replacement = is_on() ? library->import(name) : NULL;

	return sg_traced_to ? sg_trace_import(library, name, replacement) : replacement;
}

void sg_hooks_report_namespace(const char *name)
{
	sg_recorder_degrade(
		"%s was loaded with dlmopen, so only the job's variables confine it, and "
		"what goes through it is neither guarded nor recorded",
		name);
}

/* The job's end is the last time that one of these was seen alive. */
__attribute__((destructor)) static void leave(void)
{
	if (state == INSIDE &&
	    (is_decoded || sg_marker_has_first_pid(marker_text, sg_machine_pid())) &&
	    !is_privileged())
		sg_recorder_leave();
}
