/* Proves that the shim's hooks take effect, by asking each runtime again from inside a slot. */
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "core/setup/environment.h"
#include "query/runtime_devices.h"
#include "state.h"
#include "util/cli.h"
#include "util/preload.h"

struct trial {
	struct sg_doctor_state *doctor;
	const char *shim;
	const char *proven; /* the APIs that have passed */
	struct sg_gpus tried;
	bool has_failed[SG_API_COUNT];
};

static void report(struct trial *trial, enum sg_api api, const struct sg_query_status *status,
                   const char *what)
{
	json_t *finding =
		sg_diagnose(trial->doctor->out, SG_FAULT, "shim-hooks-missed",
	                    "slotgpu's hooks do not take effect in %s", sg_runtimes[api]->title);

	sg_evidence(finding, "%s", what);
	sg_evidence_of_query(finding, status);
	sg_fix(finding,
	       "# A security policy, or another preload that wraps the same calls, can cause this.");
	sg_fix(finding, "getenforce; cat /etc/ld.so.preload; echo \"$LD_PRELOAD\"");
	sg_fix(finding,
	       "# If it is neither, please report it with the output of `slotgpu doctor --json`.");
	trial->has_failed[api] = true;
}

/* NVML shows a MIG instance's card with it. */
static const char *find_foreign_gpu(const struct sg_gpus *shown, const struct sg_gpus *slot)
{
	SG_EACH_GPU(gpu, shown) {
		bool is_in_slot = sg_gpus_find(slot, gpu->id) != NULL;

		SG_EACH_GPU(own, slot)
			is_in_slot |= strcmp(own->pci, gpu->id) == 0;
		if (!is_in_slot)
			return sg_phrase("%s", gpu->id);
	}
	return NULL;
}

/* Returns whether the API showed nothing outside the slot. */
static bool check_view(struct trial *trial, const struct sg_runtime_query *query, enum sg_api api,
                       const struct sg_gpus *slot)
{
	struct sg_doctor_state view = *trial->doctor;

	view.offered = *slot;

	SG_AUTO_GPUS struct sg_gpus shown = sg_doctor_shown(&view, query, api);
	const char *foreign_gpu = find_foreign_gpu(&shown, slot);

	if (foreign_gpu || query->statuses[api].hooks_failed)
		report(trial, api, &query->statuses[api],
		       sg_phrase("in a slot of %s, it %s", sg_phrase_ids(slot),
		                 foreign_gpu ? sg_phrase("also showed %s", foreign_gpu)
		                             : "could not be confined"));
	return !trial->has_failed[api];
}

/* The one device that an API showed in a slot of one GPU. In NVML, an instance follows its card. */
static const struct sg_runtime_device *last_device(const struct sg_runtime_query *query,
                                                   enum sg_api api, const struct sg_gpu *gpu)
{
	const struct sg_runtime_device *found = sg_runtime_devices_find(query, api, gpu);

	for (size_t i = 0; i < query->count && !found; i++)
		if (query->at[i].api == api && query->at[i].index != SG_UNKNOWN)
			found = &query->at[i];
	return found;
}

/* On a node with one GPU the view proves nothing, so the memory cap has to show as well. */
static void check_trial(struct trial *trial, const struct sg_runtime_query *query, enum sg_api api,
                        const struct sg_gpus *slot)
{
	const struct sg_runtime_device *before = last_device(&trial->doctor->plain, api, slot->at);
	const struct sg_runtime_device *after = last_device(query, api, slot->at);
	const struct sg_limits *limits = &trial->doctor->setup.marker.slot.limits;
	bool is_capped = trial->doctor->is_confined && (limits->memory_bytes || limits->memory_ppm);
	uint64_t whole = before ? before->device.memory_bytes : 0;
	struct sg_error how;

	if (!check_view(trial, query, api, slot))
		return;
	if (sg_query_has_died(&query->statuses[api], api, &how))
		report(trial, api, &query->statuses[api],
		       sg_phrase("under the library, %s", how.text));
	else if (!after)
		report(trial, api, &query->statuses[api],
		       sg_phrase("in a slot of %s, it showed no GPU", slot->at->id));
	else if (whole && after->device.memory_bytes >= whole && !is_capped &&
	         !sg_gpu_is_integrated(slot->at))
		report(trial, api, &query->statuses[api],
		       sg_phrase("under a cap of half of %s, it still gave the whole size",
		                 slot->at->id));
	else if (!strstr(trial->proven, sg_runtimes[api]->title))
		trial->proven = sg_phrase_join(trial->proven, ", ", sg_runtimes[api]->title);
}

/* No variable is exported, so that only the hooks can hide the other GPUs. */
static void try_slot(struct trial *trial, struct sg_gpu gpu, unsigned apis)
{
	struct sg_marker marker = {
		.slot = {.gpus = {&gpu, 1}, .limits.memory_ppm = SG_WHOLE / 2, .is_granted = true}};
	SG_AUTO_FREE char *text = sg_or_die(sg_marker_encode(&marker, environ));
	SG_AUTO_FREE char **env =
		sg_or_die(sg_environment_build(environ, text, &(struct sg_variables){0}));
	SG_AUTO_QUERY struct sg_runtime_query query = {0};

	sg_runtime_query_run_in(&query, &(struct sg_runtime_query_setting){
						.apis = apis, .env = env, .shim = trial->shim});
	sg_doctor_restore_numbers(&query, &marker.slot.gpus);
	SG_EACH_API(api)
		if (apis & 1u << api && !trial->has_failed[api])
			check_trial(trial, &query, api, &marker.slot.gpus);
	sg_gpus_append(&trial->tried, &gpu);
}

/* Of the GPUs that most APIs show, it takes the last: the first would be GPU 0 even unhooked. */
static void try_vendor(struct trial *trial, enum sg_vendor vendor)
{
	const struct sg_doctor_state *doctor = trial->doctor;
	const struct sg_gpu *best = NULL;
	unsigned best_apis = 0;

	SG_EACH_GPU(gpu, &doctor->offered) {
		unsigned apis = 0;

		SG_EACH_API(api) {
			SG_AUTO_GPUS struct sg_gpus shown =
				sg_doctor_shown(doctor, &doctor->plain, api);

			if (doctor->plain.has_answered[api] && sg_gpus_find(&shown, gpu->id))
				apis |= 1u << api;
		}
		if (gpu->vendor == vendor && sg_doctor_wants(doctor, gpu) && apis &&
		    __builtin_popcount(apis) >= __builtin_popcount(best_apis)) {
			best = gpu;
			best_apis = apis;
		}
	}
	if (best)
		try_slot(trial, *best, best_apis);
}

static const char *find_shim(struct sg_doctor_state *doctor)
{
	struct sg_error error;
	char path[PATH_MAX];

	if (doctor->shim)
		return doctor->shim;
	if (sg_preload_find(path, &error))
		return sg_phrase("%s", path);

	/* The command is often bound into a container on its own, or run there through a loader. */
	bool is_away = sg_container_prefix() || !getauxval(AT_BASE);
	json_t *finding = sg_diagnose(
		doctor->out, is_away ? SG_NOTE : SG_FAULT, "shim-unusable",
		"slotgpu's library cannot be used, so `slotgpu run` fails and the hooks were not tried");

	sg_evidence(finding, "%s", error.text);
	sg_fix(finding,
	       "# Install slotgpu again. In its source tree, this puts the library beside the command:");
	sg_fix(finding, "make");
	return NULL;
}

void sg_check_hooks(struct sg_doctor_state *doctor)
{
	struct trial trial = {.doctor = doctor, .proven = ""};

	for (enum sg_api api = 0; api < SG_API_COUNT && doctor->is_confined; api++)
		check_view(&trial, &doctor->plain, api, &doctor->setup.marker.slot.gpus);
	if (!doctor->offered.count || !(trial.shim = find_shim(doctor)))
		return;
	for (enum sg_vendor vendor = 0; vendor < SG_VENDOR_COUNT; vendor++)
		try_vendor(&trial, vendor);
	if (*trial.proven)
		sg_diagnosis_add_layer(doctor->out, "trial slot", &trial.tried,
		                       sg_phrase("the hooks work in %s", trial.proven));
	sg_gpus_free(&trial.tried);
}
