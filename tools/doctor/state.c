#include "state.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/gpu/discover.h"
#include "core/gpu/export.h"
#include "core/setup/environment.h"
#include "query/runtime_devices.h"
#include "util/cli.h"

const char *const sg_vendor_titles[] = {[SG_NVIDIA] = "NVIDIA", [SG_AMD] = "AMD"};
const enum sg_api sg_vendor_apis[] = {[SG_NVIDIA] = SG_API_CUDA, [SG_AMD] = SG_API_HIP};

/* ---- The job ---- */

static const char *find_loaded_shim(void)
{
	void *handle = dlopen("libslotgpu.so", RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *object;

	return handle && dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0 ? object->l_name : NULL;
}

/* A job's later processes take the marker as it is, and only its first one plans. */
static void find_job(struct sg_exam *exam)
{
	struct sg_entry *entry = &exam->entry;
	struct sg_news news;

	entry->env = environ;
	sg_marker_news(environ, &news);
	exam->has_marker = news.marker && !news.any;
	if (!exam->has_marker) {
		enum sg_entry_outcome outcome = sg_entry_plan(entry);

		exam->is_job = outcome != SG_NO_JOB;
		exam->is_refused = outcome == SG_REFUSED;
	} else if (!(exam->is_job = sg_marker_decode(&entry->marker, news.marker))) {
		sg_marker_free(&entry->marker);
		entry->marker.is_unreadable = true;
	}
}

/* A probe must leave no trace in the job's record, and must outlive a bad variable. */
static char **build_confined_env(struct sg_exam *exam)
{
	SG_AUTO_FREE char **entered = NULL;
	struct sg_variables variables;

	exam->entry.wants_record = false;
	if (!exam->has_marker)
		entered = sg_need(sg_entry_commit(&exam->entry));

	struct sg_marker marker = exam->entry.marker;

	marker.ledger_count = 0;
	marker.note[0] = '\0';
	if (marker.policy.guard == SG_GUARD_ABORT)
		marker.policy.guard = SG_GUARD_ERROR;
	sg_visibility_own(entered ?: environ, &(struct sg_variables){0}, &variables);

	SG_AUTO_FREE char *text = sg_need(sg_marker_encode(&marker, environ));

	return sg_need(sg_environment_build(environ, text, &variables));
}

/* ---- The runtimes ---- */

struct sg_survey_setting sg_exam_setting(const struct sg_exam *exam, unsigned apis)
{
	return (struct sg_survey_setting){
		.apis = apis, .env = exam->confined_env, .shim = exam->shim};
}

void sg_survey_restore_numbers(struct sg_survey *survey, const struct sg_gpus *slot)
{
	for (size_t i = 0; i < survey->count; i++) {
		struct sg_opencl_device *device = &survey->at[i].device;
		int place = device->index, number;

		SG_EACH_GPU(gpu, slot)
			if (survey->at[i].api == SG_API_OPENCL &&
			    sg_opencl_names_platform(gpu->id, device, &number) && place-- == 0)
				device->index = number;
	}
}

static void ask(const struct sg_exam *exam, struct sg_survey *survey,
                const struct sg_survey_setting *setting)
{
	sg_survey_take_in(survey, setting);
	if (exam->is_confined)
		sg_survey_restore_numbers(survey, &exam->entry.marker.slot.gpus);
}

static unsigned apis_to_ask(void)
{
	unsigned apis = 1u << SG_API_OPENCL;
	struct sg_gpus gpus = {0};

	if (!sg_discover("", &gpus))
		sg_need(NULL);
	if (sg_gpus_have_vendor(&gpus, SG_NVIDIA) || sg_bus_has_vendor(SG_NVIDIA) ||
	    access("/dev/nvidiactl", F_OK) == 0)
		apis |= 1u << SG_API_CUDA | 1u << SG_API_NVML;
	if (sg_gpus_have_vendor(&gpus, SG_AMD) || sg_bus_has_vendor(SG_AMD) ||
	    access("/dev/kfd", F_OK) == 0)
		apis |= 1u << SG_API_HIP;
	sg_gpus_free(&gpus);
	return apis;
}

static void ask_with_variables(struct sg_exam *exam)
{
	struct sg_survey_setting setting = sg_exam_setting(exam, 0);
	struct sg_variables own;

	exam->own = &exam->plain;
	sg_visibility_own(exam->confined_env ?: environ, &(struct sg_variables){0}, &own);
	for (int i = 0; i < SG_VARIABLE_COUNT; i++)
		setting.keeps_variables |= own.value[i] != NULL;
	for (enum sg_api api = 0; api < SG_API_COUNT; api++)
		if (exam->plain.has_answered[api] && exam->plain.probes[api].library[0])
			setting.apis |= 1u << api;
	if (setting.keeps_variables) {
		exam->own = &exam->with_variables;
		ask(exam, exam->own, &setting);
	}
}

static bool can_open_any(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (gpu->vendor != SG_OPENCL && !sg_gpu_is_integrated(gpu) &&
		    sg_export_can_open(gpu))
			return true;
	return false;
}

/* Where slotgpu is not in use, a cgroup knows better than we what the scheduler's numbers mean. */
static bool is_slot_certain(const struct sg_exam *exam)
{
	const struct sg_gpus *slot = &exam->entry.marker.slot.gpus;

	return slot->count &&
	       (exam->shim || exam->has_marker || can_open_any(slot) || !can_open_any(&exam->node));
}

void sg_exam_begin(struct sg_exam *exam)
{
	find_job(exam);
	exam->shim = find_loaded_shim();
	exam->is_confined =
		exam->is_job && exam->shim && exam->entry.marker.policy.mode == SG_MODE_ENFORCE;
	if (exam->is_confined)
		exam->confined_env = build_confined_env(exam);

	/* NVIDIA's libraries load the modules and make the device files, so they go first. */
	struct sg_survey_setting setting = sg_exam_setting(exam, apis_to_ask());

	ask(exam, &exam->plain, &setting);
	if (!sg_discover("", &exam->node))
		sg_need(NULL);
	sg_sightings_complete(&exam->plain, &exam->node);
	SG_EACH_GPU(gpu, &exam->entry.marker.slot.gpus)
		if (!sg_gpus_find(&exam->node, gpu->id) && gpu->vendor == SG_OPENCL &&
		    sg_sightings_find(&exam->plain, SG_API_OPENCL, gpu))
			sg_gpus_append(&exam->node, gpu);
	exam->has_slot = is_slot_certain(exam);
	ask_with_variables(exam);
	sg_diagnosis_set_gpus(exam->out, &exam->node);
}

void sg_exam_free(struct sg_exam *exam)
{
	sg_entry_free(&exam->entry);
	free(exam->confined_env);
	sg_gpus_free(&exam->node);
	sg_gpus_free(&exam->open);
	sg_gpus_free(&exam->offered);
	sg_survey_free(&exam->plain);
	sg_survey_free(&exam->with_variables);
}

void sg_exam_explain(struct sg_exam *exam, enum sg_vendor vendor)
{
	exam->is_explained[sg_vendor_apis[vendor]] = true;
	exam->is_explained[SG_API_NVML] |= vendor == SG_NVIDIA;
}

void sg_evidence_of_probe(json_t *finding, const struct sg_probe *probe)
{
	enum { MOST_LINES = 4 };
	char output[sizeof probe->output], *rest = output;
	int lines = 0;

	if (probe->library[0])
		sg_evidence(finding, "the loader picked %s", probe->library);
	if (probe->code)
		sg_evidence(finding, "%s returned %d%s", probe->failed_call, probe->code,
		            probe->code_name[0] ? sg_phrase(" (%s)", probe->code_name) : "");
	SG_COPY(output, probe->output);
	for (char *line; lines < MOST_LINES && (line = sg_cut(&rest, "\n"));) {
		if (*(line = sg_trim(line))) {
			sg_evidence(finding, "it printed: %s", line);
			lines++;
		}
	}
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

bool sg_exam_wants(const struct sg_exam *exam, const struct sg_gpu *gpu)
{
	const struct sg_gpus *slot = &exam->entry.marker.slot.gpus;

	if (exam->has_slot || exam->is_confined)
		return sg_gpus_find(slot, gpu->id) != NULL;
	if (!sg_gpu_is_integrated(gpu))
		return true;

	/* Who installs ROCm where there is nothing else means to compute on it. */
	SG_EACH_GPU(other, &exam->node)
		if (other->vendor != SG_OPENCL && !sg_gpu_is_integrated(other))
			return false;
	return exam->plain.probes[SG_API_HIP].library[0];
}

bool sg_exam_wants_any(const struct sg_exam *exam, const struct sg_gpus *gpus,
                       enum sg_vendor vendor)
{
	SG_EACH_GPU(gpu, gpus)
		if (gpu->vendor == vendor && sg_exam_wants(exam, gpu))
			return true;
	return false;
}

/* ROCm's runtimes do not tell a card's partitions apart, so any that is still free will do. */
static const struct sg_gpu *match(const struct sg_sighting *sighting, const struct sg_gpus *among,
                                  const struct sg_gpus *taken)
{
	const struct sg_survey just_this = {.at = (struct sg_sighting *)sighting, .count = 1};
	const char *pci = sighting->device.pci;
	const struct sg_gpu *sibling = NULL;

	SG_EACH_GPU(gpu, among) {
		if (sg_gpus_find(taken, gpu->id))
			continue;
		if (sg_sightings_find(&just_this, sighting->api, gpu))
			return gpu;
		if (!sibling && gpu->vendor == SG_AMD && *pci &&
		    strncmp(gpu->pci, pci, strlen(pci) - 1) == 0)
			sibling = gpu;
	}
	return sibling;
}

struct sg_gpus sg_exam_shown(const struct sg_exam *exam, const struct sg_survey *survey,
                             enum sg_api api)
{
	struct sg_gpus shown = {0};

	for (size_t i = 0; i < survey->count; i++) {
		const struct sg_sighting *sighting = &survey->at[i];
		const struct sg_gpu *gpu = NULL;

		if (sighting->api == api)
			gpu = match(sighting, &exam->offered, &shown)
			              ?: match(sighting, &exam->node, &shown);
		if (gpu)
			sg_gpus_append(&shown, gpu);
	}
	return shown;
}

struct sg_gpus sg_exam_lost(const struct sg_exam *exam, enum sg_api api, enum sg_vendor vendor)
{
	struct sg_gpus shown = sg_exam_shown(exam, &exam->plain, api), lost = {0};
	bool has_instances = false;

	SG_EACH_GPU(gpu, &exam->offered)
		has_instances |= vendor == SG_NVIDIA && sg_gpu_is_mig(gpu);

	/* Once there is a MIG instance, a process that computes may get one of them and no more. */
	bool is_content =
		has_instances && api != SG_API_NVML && sg_gpus_have_vendor(&shown, vendor);

	SG_EACH_GPU(gpu, &exam->offered)
		if (!is_content && gpu->vendor == vendor && sg_exam_wants(exam, gpu) &&
		    !sg_gpus_find(&shown, gpu->id))
			sg_gpus_append(&lost, gpu);
	sg_gpus_free(&shown);
	return lost;
}
