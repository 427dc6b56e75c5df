#include "state.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/environment.h"
#include "query/runtime_devices.h"
#include "util/array.h"

#define ADDRESS(constant, name) &sg_##name##_doctor,
const struct sg_doctor_vendor *const sg_doctor_vendors[SG_OPENCL] = {SG_VENDORS(ADDRESS)};

/* ---- The job ---- */

static const char *find_loaded_shim(void)
{
	void *handle = dlopen("libslotgpu.so", RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *object;

	return handle && dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0 ? object->l_name : NULL;
}

/* As in the shim, an unchanged marker is trusted, and the slot is resolved only without one. */
static void find_job(struct sg_doctor_state *doctor)
{
	struct sg_job_setup *setup = &doctor->setup;
	struct sg_env_changes changes;

	setup->env = environ;
	sg_marker_env_changes(environ, &changes);
	doctor->has_marker =
		changes.marker && !changes.any && !sg_marker_is_foreign(changes.marker);
	if (!doctor->has_marker) {
		enum sg_job_setup_outcome outcome = sg_job_setup_plan(setup);

		doctor->is_job = outcome != SG_NO_JOB;
		doctor->is_refused = outcome == SG_REFUSED;
	} else if (!(doctor->is_job = sg_marker_decode(&setup->marker, changes.marker))) {
		sg_marker_free(&setup->marker);
		setup->marker.is_unreadable = true;
	}
}

/* A query must not appear in the job's record, nor be aborted by the guard for a bad variable. */
static char **build_confined_env(struct sg_doctor_state *doctor)
{
	SG_AUTO_FREE char **entered = NULL;
	struct sg_variables variables;

	doctor->setup.wants_record = false;
	if (!doctor->has_marker)
		entered = sg_or_die(sg_job_setup_commit(&doctor->setup));

	struct sg_marker marker = doctor->setup.marker;

	marker.ledger_count = 0;
	marker.note[0] = '\0';
	if (marker.policy.guard == SG_GUARD_ABORT)
		marker.policy.guard = SG_GUARD_ERROR;
	sg_visibility_own(entered ?: environ, &(struct sg_variables){0}, &variables);

	SG_AUTO_FREE char *text = sg_or_die(sg_marker_encode(&marker, environ));

	return sg_or_die(sg_environment_build(environ, text, &variables));
}

/* ---- The runtimes ---- */

void sg_doctor_restore_numbers(struct sg_runtime_query *query, const struct sg_gpus *slot)
{
	for (size_t i = 0; i < query->count; i++) {
		struct sg_opencl_device *device = &query->at[i].device;
		int place = device->index, number;

		SG_EACH_GPU(gpu, slot)
			if (query->at[i].api == SG_API_OPENCL &&
			    sg_opencl_names_platform(gpu->id, device, &number) && place-- == 0)
				device->index = number;
	}
}

/* The runtimes see what this process's programs would. */
static void ask(const struct sg_doctor_state *doctor, struct sg_runtime_query *query, unsigned apis,
                bool keeps_variables)
{
	const struct sg_runtime_query_setting setting = {.apis = apis,
	                                                 .keeps_variables = keeps_variables,
	                                                 .env = doctor->confined_env,
	                                                 .shim = doctor->shim};

	sg_runtime_query_run_in(query, &setting);
	if (doctor->is_confined)
		sg_doctor_restore_numbers(query, &doctor->setup.marker.slot.gpus);
}

static unsigned apis_to_ask(void)
{
	unsigned apis = 0;
	SG_AUTO_GPUS struct sg_gpus gpus = {0};

	sg_gpus_discover(&gpus);
	SG_EACH_API(api) {
		enum sg_vendor vendor = sg_runtimes[api]->vendor;

		if (vendor == SG_OPENCL || sg_gpus_have_vendor(&gpus, vendor) ||
		    sg_bus_has_vendor(vendor) ||
		    access(sg_vendor(vendor)->shared_files[0], F_OK) == 0)
			apis |= 1u << api;
	}
	return apis;
}

static void ask_with_variables(struct sg_doctor_state *doctor)
{
	struct sg_variables own;
	bool has_variables = false;
	unsigned apis = 0;

	doctor->own = &doctor->plain;
	sg_visibility_own(doctor->confined_env ?: environ, &(struct sg_variables){0}, &own);
	for (int i = 0; i < SG_VARIABLE_COUNT; i++)
		has_variables |= own.value[i] != NULL;
	SG_EACH_API(api)
		if (doctor->plain.has_answered[api] && doctor->plain.statuses[api].library[0])
			apis |= 1u << api;
	if (has_variables) {
		doctor->own = &doctor->with_variables;
		ask(doctor, doctor->own, apis, true);
	}
}

static bool can_open_any(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (gpu->vendor != SG_OPENCL && !sg_gpu_is_integrated(gpu) && sg_gpu_can_open(gpu))
			return true;
	return false;
}

/*
 * Without the shim or a marker, the slot is only our reading of the scheduler's numbers. If a
 * cgroup closes those cards and opens others, that reading was wrong.
 */
static bool is_slot_certain(const struct sg_doctor_state *doctor)
{
	const struct sg_gpus *slot = &doctor->setup.marker.slot.gpus;

	return slot->count && (doctor->shim || doctor->has_marker || can_open_any(slot) ||
	                       !can_open_any(&doctor->node));
}

void sg_doctor_begin(struct sg_doctor_state *doctor)
{
	find_job(doctor);
	doctor->shim = find_loaded_shim();
	doctor->is_confined = doctor->is_job && doctor->shim &&
	                      doctor->setup.marker.policy.mode == SG_MODE_ENFORCE;
	if (doctor->is_confined)
		doctor->confined_env = build_confined_env(doctor);

	/* NVIDIA's libraries load the modules and make the device files, so they go first. */
	ask(doctor, &doctor->plain, apis_to_ask(), false);
	sg_gpus_discover(&doctor->node);
	sg_runtime_devices_complete(&doctor->plain, &doctor->node);
	SG_EACH_GPU(gpu, &doctor->setup.marker.slot.gpus)
		if (!sg_gpus_find(&doctor->node, gpu->id) && gpu->vendor == SG_OPENCL &&
		    sg_runtime_devices_find(&doctor->plain, SG_API_OPENCL, gpu))
			sg_gpus_append(&doctor->node, gpu);
	doctor->has_slot = is_slot_certain(doctor);
	ask_with_variables(doctor);
	sg_diagnosis_set_gpus(doctor->out, &doctor->node);
}

void sg_doctor_free(struct sg_doctor_state *doctor)
{
	sg_job_setup_free(&doctor->setup);
	free(doctor->confined_env);
	sg_gpus_free(&doctor->node);
	sg_gpus_free(&doctor->open);
	sg_gpus_free(&doctor->offered);
	sg_runtime_query_free(&doctor->plain);
	sg_runtime_query_free(&doctor->with_variables);
}

void sg_doctor_explain(struct sg_doctor_state *doctor, enum sg_vendor vendor)
{
	SG_EACH_API(api)
		doctor->is_explained[api] |= sg_runtimes[api]->vendor == vendor;
}

void sg_evidence_of_query(json_t *finding, const struct sg_query_status *status)
{
	enum { MOST_LINES = 4 };
	int lines = 0;

	if (status->library[0])
		sg_evidence(finding, "the loader picked %s", status->library);
	if (status->code)
		sg_evidence(finding, "%s returned %d%s", status->failed_call, status->code,
		            status->code_name[0] ? sg_phrase(" (%s)", status->code_name) : "");
	SG_EACH_PART(line, status->output, "\n")
		if (*(line = sg_trim(line)) && lines++ < MOST_LINES)
			sg_evidence(finding, "it printed: %s", line);
}

/* ---- GPUs ---- */

/* The graphics of Ryzen and EPYC 4000 processors. The MI300A shares its target with the MI300X. */
bool sg_gpu_is_integrated(const struct sg_gpu *gpu)
{
	static const int targets[] = {70000,  80001,  90002,  90009,  90012,
	                              100303, 100305, 100306, 100307, 110003};

	for (size_t i = 0; i < SG_COUNT(targets); i++)
		if (gpu->amd_target == targets[i])
			return true;
	return gpu->amd_target / 100 == 1105;
}

bool sg_doctor_wants(const struct sg_doctor_state *doctor, const struct sg_gpu *gpu)
{
	const struct sg_gpus *slot = &doctor->setup.marker.slot.gpus;

	if (doctor->has_slot || doctor->is_confined)
		return sg_gpus_find(slot, gpu->id) != NULL;
	if (!sg_gpu_is_integrated(gpu))
		return true;

	/* Integrated graphics count only where there is no other GPU and a runtime is installed. */
	SG_EACH_GPU(other, &doctor->node)
		if (other->vendor != SG_OPENCL && !sg_gpu_is_integrated(other))
			return false;
	return doctor->plain.statuses[sg_vendor_api(gpu->vendor)].library[0];
}

bool sg_doctor_wants_any(const struct sg_doctor_state *doctor, const struct sg_gpus *gpus,
                         enum sg_vendor vendor)
{
	SG_EACH_GPU(gpu, gpus)
		if (gpu->vendor == vendor && sg_doctor_wants(doctor, gpu))
			return true;
	return false;
}

/* A card may be in two of OpenCL's platforms, and is then shown once. */
static const struct sg_gpu *match(const struct sg_runtime_device *found,
                                  const struct sg_gpus *among, const struct sg_gpus *taken)
{
	const struct sg_runtime_query just_this = {.at = (struct sg_runtime_device *)found,
	                                           .count = 1};

	SG_EACH_GPU(gpu, among)
		if (!sg_gpus_find(taken, gpu->id) &&
		    sg_runtime_devices_find(&just_this, found->api, gpu))
			return gpu;
	return NULL;
}

struct sg_gpus sg_doctor_shown(const struct sg_doctor_state *doctor,
                               const struct sg_runtime_query *query, enum sg_api api)
{
	struct sg_gpus shown = {0};

	SG_EACH(found, query) {
		const struct sg_gpu *gpu = NULL;

		if (found->api == api)
			gpu = match(found, &doctor->offered, &shown)
			              ?: match(found, &doctor->node, &shown);
		if (gpu)
			sg_gpus_append(&shown, gpu);
	}
	return shown;
}

struct sg_gpus sg_doctor_lost(const struct sg_doctor_state *doctor, enum sg_api api,
                              enum sg_vendor vendor)
{
	SG_AUTO_GPUS struct sg_gpus shown = sg_doctor_shown(doctor, &doctor->plain, api);
	struct sg_gpus lost = {0};
	bool has_instances = false;

	SG_EACH_GPU(gpu, &doctor->offered)
		has_instances |= gpu->vendor == vendor && sg_gpu_is_mig(gpu);

	/* Where MIG instances exist, CUDA and OpenCL show only one of them, which is no fault. */
	bool is_enough = has_instances && api != SG_API_NVML && sg_gpus_have_vendor(&shown, vendor);

	SG_EACH_GPU(gpu, &doctor->offered)
		if (!is_enough && gpu->vendor == vendor && sg_doctor_wants(doctor, gpu) &&
		    !sg_gpus_find(&shown, gpu->id))
			sg_gpus_append(&lost, gpu);
	return lost;
}
