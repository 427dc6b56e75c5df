#include "job/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/environment.h"
#include "core/setup/job_setup.h"
#include "core/setup/own_variables.h"
#include "hook/loader.h"
#include "hook/machine.h"
#include "hook/thread.h"

/* NULL outside a job. It is a copy, because programs overwrite their environment with a title. */
static const char *marker_text;
static uint64_t marker_storage[256];

static struct sg_mutex decoding = SG_MUTEX(NULL);
static struct sg_marker marker;
static atomic_bool is_decoded;

bool sg_is_privileged(void)
{
	return getauxval(AT_SECURE);
}

bool sg_is_command(void)
{
	return sg_loader_program_defines("slotgpu_command");
}

/* Returns the marker's text. */
static const char *set_up(void)
{
	struct sg_job_setup *setup = calloc(1, sizeof *setup);
	char **built = NULL;

	if (!setup)
		return NULL;
	setup->env = environ;
	if (sg_job_setup_plan(setup) != SG_NO_JOB)
		built = sg_job_setup_commit(setup);

	/* Other processes show their job's marker in /proc. This one and its forks do not. */
	for (int i = setup->first_depth; i < setup->marker.ledger_count; i++)
		sg_ledger_hold_for_forks(setup->marker.ledgers[i]);
	sg_job_setup_free(setup);
	free(setup);
	environ = built ?: environ;
	return sg_env_get(built, SG_MARKER_VARIABLE);
}

/* Takes back the UUIDs that were for a process without the shim, or for another machine. */
static void drop_uuids(const char *text, bool is_foreign)
{
	struct sg_buffer changes = {0};
	struct sg_marker from;

	if (sg_marker_decode(&from, text) && !is_foreign)
		sg_own_restore(&from, environ, &changes);
	for (int i = 0; i < SG_VARIABLE_COUNT && is_foreign; i++) {
		const char *value = sg_env_get(environ, sg_variable_names[i]);

		if (value && sg_is_uuid_list(value) &&
		    sg_visibility_fits(&from.slot.gpus, i, value))
			sg_environment_note(&changes, "", sg_variable_names[i], NULL);
	}
	sg_marker_free(&from);
	if (changes.length)
		environ = sg_environment_apply(environ, &changes) ?: environ;
}

/* Every process asks this, so it calls no import. */
static bool names_other_host(const char *text)
{
	const char *host = sg_marker_field(text, "host");
	struct utsname system;

	return host && sg_machine_call(SYS_uname, &system) == 0 &&
	       !sg_marker_field_equals(host, system.nodename);
}

/* For the few processes whose environment has to change. Returns the marker's text. */
static const char *enter_slowly(const struct sg_env_changes *changes)
{
	SG_KEEP_ERRNO;
	char **original = environ;

	if (sg_is_privileged())
		return NULL;

	bool is_foreign = sg_marker_is_foreign(changes->marker);
	const char *text = is_foreign ? NULL : changes->marker;

	if (changes->marker && (changes->uuids || is_foreign))
		drop_uuids(changes->marker, is_foreign);
	if ((changes->any || is_foreign) && !sg_is_command())
		text = set_up();
	if (environ != original)
		sg_environment_update_original(original, environ);
	return text;
}

/* A word at a time, which costs less than importing memccpy. An aligned word lies in one page. */
__attribute__((no_sanitize("address", "thread"))) static const char *keep(const char *text)
{
	const uint64_t ones = UINT64_MAX / 0xff;
	size_t skipped = (uintptr_t)text % sizeof(uint64_t);
	const uint64_t __attribute__((may_alias)) *from = (const void *)(text - skipped);

	/*
	 * Both processors are little-endian. What lies before the text must not look like its end.
	 */
	uint64_t word = *from | ((UINT64_C(1) << 8 * skipped) - 1);

	for (size_t i = 0; i < SG_COUNT(marker_storage); word = from[++i]) {
		marker_storage[i] = word;
		if ((word - ones) & ~word & ones << 7)
			return (const char *)marker_storage + skipped;
	}

	SG_KEEP_ERRNO;

	return strdup(text);
}

bool sg_job_enter(const struct sg_env_changes *changes)
{
	const char *text = changes->marker;

	if (changes->any || changes->uuids || names_other_host(text))
		text = enter_slowly(changes);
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

const char *sg_job_marker_text(void)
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
	       (is_decoded ||
	        sg_marker_has_first_pid(marker_text, (int)sg_machine_call(SYS_getpid, NULL))) &&
	       !sg_is_privileged();
}
