/*
 * Apptainer is told what to pass in through its own variables. They are set here, in Apptainer's
 * process, and not when the job starts: so they fit the job as it is now, a script cannot overwrite
 * them, and `apptainer build` never meets them. Go reads the environment that it was started with,
 * so the program is started again.
 */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/trace.h"
#include "core/setup/environment.h"
#include "core/setup/own_variables.h"
#include "hook/loader.h"
#include "job/job.h"
#include "job/recorder.h"
#include "programs/programs.h"

/* Holds the pid, which tells this process from one that inherited it. */
#define DONE_VARIABLE "SLOTGPU_CONTAINER"

static void add_bind(struct sg_buffer *binds, const char *path, int length)
{
	char source[PATH_MAX];

	/* The list has no way to quote these. */
	if (SG_FORMAT(source, "%.*s", length, path) && *source == '/' &&
	    !strpbrk(source, ",:\\\"") && access(source, F_OK) == 0)
		sg_buffer_add(binds, "%s%s", binds->length ? "," : "", source);
}

static void add_file(struct sg_buffer *binds, const char *path)
{
	add_bind(binds, path, (int)strlen(path));
}

static void add_devices(struct sg_buffer *binds, const struct sg_gpus *gpus)
{
	char path[SG_DEVICE_FILE_SIZE];
	bool has_instance = false;

	for (int i = 0; i < SG_MOST_SHARED_FILES; i++)
		add_file(binds, sg_vendor(gpus->at[0].vendor)->shared_files[i]);
	SG_EACH_GPU(gpu, gpus) {
		sg_gpu_device_file(gpu, path);
		add_file(binds, path);
		has_instance |= sg_gpu_is_mig(gpu);
	}
	if (has_instance)
		add_file(binds, "/dev/nvidia-caps");
}

static char *list_binds(unsigned effects, const char *library)
{
	const struct sg_marker *job = sg_job();
	const struct sg_gpus *gpus = &job->slot.gpus;
	const char *own = sg_env_setting(environ, "APPTAINER_BINDPATH")
	                          ?: sg_env_setting(environ, "SINGULARITY_BINDPATH");
	struct sg_buffer binds = {0};

	sg_buffer_add(&binds, "%s", own ?: "");
	add_file(&binds, library);
	for (int i = 0; i < job->ledger_count; i++) {
		const char *slash = strrchr(job->ledgers[i], '/');

		add_bind(&binds, job->ledgers[i], slash ? (int)(slash - job->ledgers[i]) : 0);
	}

	/* Without --contain the container has all of /dev. */
	if (effects & SG_OWN_DEV && gpus->count &&
	    !(effects & SG_PASSES_FILES << gpus->at[0].vendor) && sg_job_enforces())
		add_devices(&binds, gpus);
	return sg_buffer_take(&binds);
}

/* The shim, and then the preloads that the container would have had anyway. */
static char *list_preloads(unsigned effects, const char *library)
{
	const char *others = sg_env_get(environ, "APPTAINERENV_LD_PRELOAD")
	                             ?: sg_env_get(environ, "SINGULARITYENV_LD_PRELOAD");
	const char *inherited = effects & SG_CLEANS_ENV ? NULL : sg_env_get(environ, "LD_PRELOAD");
	SG_AUTO_FREE char *copy = strdup(others ?: inherited ?: "");
	struct sg_buffer list = {0};
	char *rest = copy;

	sg_buffer_add(&list, "%s", library);
	for (const char *entry; (entry = sg_strsep(&rest, ": "));)
		if (*entry && !strstr(entry, "libslotgpu.so"))
			sg_buffer_add(&list, ":%s", entry);
	return sg_buffer_take(&list);
}

static void note_shim(struct sg_buffer *changes, unsigned effects, const char *library)
{
	SG_AUTO_FREE char *binds = list_binds(effects, library);
	SG_AUTO_FREE char *preloads = list_preloads(effects, library);
	const char *trace = sg_env_get(environ, SG_TRACE_VARIABLE);

	changes->failed |= !binds || !preloads;

	/* Apptainer has no complaint about Singularity's variables if they equal its own. */
	sg_environment_note(changes, "APPTAINER_", "BINDPATH", binds);
	sg_environment_note(changes, "SINGULARITY_", "BINDPATH", binds);
	for (const char *const *prefix = sg_container_prefixes; *prefix; prefix++) {
		sg_environment_note(changes, *prefix, "LD_PRELOAD", preloads);
		sg_environment_note(changes, *prefix, SG_MARKER_VARIABLE,
		                    sg_env_get(environ, SG_MARKER_VARIABLE));
		if (trace)
			sg_environment_note(changes, *prefix, SG_TRACE_VARIABLE, trace);
	}
}

/*
 * The container's program may be static, or a bind may be refused, so it gets the slot's UUIDs.
 * Only a shim in the container is told to turn them back, and not the one in Apptainer's process.
 */
static char **with_uuids(char **env)
{
	struct sg_buffer changes = {0}, handover = {0};

	sg_own_rewrite(sg_job(), env, true, &changes);
	env = sg_environment_apply(env, &changes);
	if (!env || !sg_env_get(env, SG_UUIDS_VARIABLE))
		return env;
	sg_environment_note(&handover, "", SG_UUIDS_VARIABLE, NULL);
	for (const char *const *prefix = sg_container_prefixes; *prefix; prefix++)
		sg_environment_note(&handover, *prefix, SG_UUIDS_VARIABLE, "1");
	return sg_environment_apply(env, &handover);
}

/* What this allocates is left to the restart. */
void sg_apptainer_prepare(void)
{
	const char *done = sg_env_get(environ, DONE_VARIABLE), *library = sg_loader_own_path();
	char pid[16];
	int count;
	SG_AUTO_FREE char **arguments = sg_program_arguments(&count);

	SG_FORMAT(pid, "%d", getpid());
	if (!arguments || !library || (done && strcmp(done, pid) == 0))
		return;

	struct sg_apptainer_call call = sg_apptainer_call_read(arguments, environ);
	struct sg_buffer changes = {0};

	if (!call.effects)
		return;
	sg_environment_note(&changes, "", DONE_VARIABLE, pid);

	/* In a writable container Apptainer cannot make mount points, and would refuse to start. */
	if (!(call.effects & SG_WRITABLE)) {
		note_shim(&changes, call.effects, library);
		sg_apptainer_keep_preload(&call, library, &changes);
	} else if (sg_job()->slot.gpus.count) {
		sg_recorder_degrade(
			"a --writable container cannot be given this job's view, cap and accounting; use --writable-tmpfs or --overlay");
	}

	char **env = sg_environment_apply(environ, &changes);

	if (env && sg_job_enforces())
		env = with_uuids(env);
	if (env)
		sg_program_restart(arguments, env);
}
