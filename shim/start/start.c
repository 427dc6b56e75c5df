#include "start/start.h"

#include <string.h>
#include <unistd.h>

#include "api/cuda/static_runtime.h"
#include "api/unknown_exports.h"
#include "follow/follow.h"
#include "hook/loader.h"
#include "job/job.h"
#include "job/recorder.h"
#include "job/view/view.h"
#include "trace/trace.h"

static bool has_started, is_active;

bool sg_start(void)
{
	struct sg_env_changes changes;

	/* An _init may run before libc has set the environment. */
	if (has_started || !environ)
		return is_active;
	has_started = true;
	if (sg_loader_has_earlier_shim())
		return false;
	sg_marker_env_changes(environ, &changes);
	if (sg_trace_destination(changes.trace) && !sg_is_command() && !sg_is_privileged())
		sg_trace_start(changes.trace);
	is_active = sg_traced_to;
	if (sg_job_enter(&changes)) {
		is_active = true;
		sg_follow_start();
	}
	return is_active;
}

static bool meet(const struct sg_object *object, bool is_vendors)
{
	if (sg_traced_to)
		sg_trace_object(object);
	return is_vendors && (sg_traced_to || sg_job_is_on());
}

static void bind(struct sg_library *library, struct sg_binder *binder)
{
	if (sg_job_is_on())
		library->bind(binder);
	if (sg_traced_to)
		sg_trace_bind(binder, library);
	if (sg_job_is_on() && library->watches_unknown_exports &&
	    !sg_watch_unknown_exports(library, binder))
		library->problems |= SG_TOO_MANY_UNKNOWN;
	if (sg_job_is_on() && library->bind_last)
		library->bind_last(binder);
}

static void *import(const struct sg_library *library, const char *name)
{
	return sg_job_is_on() || (sg_traced_to && sg_view_wraps(name)) ? library->import(name)
	                                                               : NULL;
}

static void report(const char *name, unsigned problems, int error)
{
	if (error) {
		sg_view_tell_command();
		sg_recorder_degrade(
			"cannot hook %s (%s), so this process may be neither confined nor "
			"recorded; a security policy such as SELinux can cause this",
			name, strerror(error));
	}
	if (problems & SG_UNHOOKED_COPY)
		sg_recorder_degrade(
			"a second copy of %s is loaded; it shows only the slot's GPUs, but what "
			"goes through it is neither guarded nor recorded",
			name);
	if (problems & SG_TOO_MANY_UNKNOWN)
		sg_recorder_degrade(
			"%s has more new functions than this slotgpu can watch, so what goes "
			"through them may be neither recorded nor limited; look for a newer slotgpu",
			name);
	if (problems & SG_OTHER_NAMESPACE)
		sg_recorder_degrade(
			"%s was loaded with dlmopen, so only the job's variables confine it, and "
			"what goes through it is neither guarded nor recorded",
			name);
}

const struct sg_hook_callbacks sg_start_callbacks = {meet, bind, import, report,
                                                     sg_cuda_guard_static_runtime};

/* The job ends at the last time that one of its processes was seen alive. */
__attribute__((destructor)) static void leave(void)
{
	if (sg_job_needs_exit_time())
		sg_recorder_leave();
}
