#include "job/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/environment.h"
#include "core/setup/job_setup.h"
#include "hook/machine.h"
#include "hook/thread.h"

/* NULL outside a job. It is a copy, because programs overwrite their environment with a title. */
static const char *marker_text;
static char marker_storage[2048];

static struct sg_mutex decoding = SG_MUTEX(NULL);
static struct sg_marker marker;
static atomic_bool is_decoded;

bool sg_is_privileged(void)
{
	return getauxval(AT_SECURE);
}

static const char *set_up(void)
{
	SG_KEEP_ERRNO;
	struct sg_job_setup *setup = sg_is_privileged() ? NULL : calloc(1, sizeof *setup);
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

bool sg_job_enter(const char *inherited_marker, bool is_new_job)
{
	const char *text = is_new_job ? set_up() : inherited_marker;

	marker_text = text ? keep(text) : NULL;
	return marker_text;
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
	return marker_text;
}

bool sg_job_is_on(void)
{
	return marker_text && !sg_is_privileged() && sg_job()->policy.mode != SG_MODE_OFF;
}

bool sg_job_needs_exit_time(void)
{
	return marker_text &&
	       (is_decoded || sg_marker_has_first_pid(marker_text, sg_machine_pid())) &&
	       !sg_is_privileged();
}
