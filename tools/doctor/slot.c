/* The third layer: the job's slot, and whether the shim is here to enforce it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "core/child/child.h"
#include "state.h"
#include "util/cli.h"
#include "util/preload.h"

static const char *assignment(const struct sg_doctor_state *doctor)
{
	const struct sg_job_setup *setup = &doctor->setup;

	return setup->assigned_by[0] ? setup->assigned_by : sg_phrase("job %s", setup->marker.job);
}

static int in_runtime_order(const void *a, const void *b)
{
	const struct sg_gpu *left = a, *right = b;

	if (left->vendor != right->vendor)
		return (int)left->vendor - (int)right->vendor;

	/* SG_UNKNOWN comes last. */
	unsigned first = (unsigned)left->runtime_index, second = (unsigned)right->runtime_index;

	return first == second ? strcmp(left->id, right->id) : first < second ? -1 : 1;
}

static void add_layer(struct sg_doctor_state *doctor)
{
	const struct sg_slot *slot = &doctor->setup.marker.slot;
	SG_AUTO_GPUS struct sg_gpus survivors = {0};

	SG_EACH_GPU(gpu, &slot->gpus) {
		const struct sg_gpu *open = sg_gpus_find(&doctor->open, gpu->id);

		if (open)
			sg_gpus_append(&survivors, open);
	}
	if (doctor->is_job)
		sg_diagnosis_add_layer(doctor->out, sg_phrase_join("slot", " ", slot->name),
		                       &survivors,
		                       sg_phrase_join(assignment(doctor), ", ",
		                                      doctor->is_confined ? "" : "not enforced"));
	sg_gpus_append_all(&doctor->offered, doctor->is_confined ? &survivors : &doctor->open);
	if (!doctor->is_confined)
		SG_SORT(&doctor->offered, in_runtime_order);
}

static void check_gpus(struct sg_doctor_state *doctor)
{
	const struct sg_marker *marker = &doctor->setup.marker;
	enum sg_weight weight = doctor->is_confined || !doctor->open.count ? SG_FAULT : SG_NOTE;
	const struct sg_query_status *nvml = &doctor->plain.statuses[SG_API_NVML];
	bool nvml_works = nvml->library[0] && !nvml->code;
	json_t *finding;

	if (doctor->is_refused) {
		finding = sg_diagnose(doctor->out, weight, "slot-unknown",
		                      "this job's slot cannot be resolved");
		sg_evidence(finding, "%s", marker->note);
		sg_fix(finding,
		       "# On the node, these show its GPUs and what each slot resolves to.");
		sg_fix(finding, "slotgpu list; slotgpu map --check %s",
		       sg_phrase_quoted(sg_map_path(environ)));
	} else if (!marker->slot.gpus.count && doctor->node.count) {
		finding =
			sg_diagnose(doctor->out, weight, "slot-empty", "this job was given no GPU");
		sg_evidence(finding, "%s", marker->note[0] ? marker->note : assignment(doctor));
		sg_fix_by_requesting(finding);
	}
	SG_EACH_GPU(gpu, &marker->slot.gpus) {
		/* Where NVML cannot run, nothing knows the MIG instances. */
		if (sg_gpus_find(&doctor->node, gpu->id) || (sg_gpu_is_mig(gpu) && !nvml_works))
			continue;
		finding = sg_diagnose(doctor->out, SG_FAULT, "slot-gpu-gone",
		                      "this job's GPU %s is not here", gpu->id);
		sg_evidence(finding, "the GPUs here are: %s", sg_phrase_ids(&doctor->node));
		sg_fix(finding, "# If the job's environment came from another node, enter afresh:");
		sg_fix(finding, "#   " SG_LEAVE_VARIABLE "=1 slotgpu run -- COMMAND");
		sg_fix(finding,
		       "# Otherwise the node has lost the card; run `slotgpu doctor` there, outside the job.");
	}
}

void sg_fix_by_requesting(json_t *finding)
{
	sg_fix(finding, "# Ask for one when you submit the job, with the line for your scheduler:");
	sg_fix(finding, "#   condor_submit request_gpus=1 job.sub");
	sg_fix(finding, "#   sbatch --gpus=1 job.sh");
	sg_fix(finding, "#   slotgpu run --gpus 0 -- ./job");
}

/* The entry of LD_PRELOAD that names the shim, or NULL. */
static const char *preloaded_path(void)
{
	SG_EACH_PART(entry, sg_env_get(environ, "LD_PRELOAD") ?: "", ": ")
		if (strstr(basename(entry), "libslotgpu"))
			return sg_phrase("%s", entry);
	return NULL;
}

static void report_lost_shim(struct sg_doctor_state *doctor, const char *named)
{
	json_t *finding = sg_diagnose(
		doctor->out, SG_FAULT, "shim-not-loaded",
		"slotgpu's library is not in this process, so nothing here is confined or recorded");
	struct sg_error unused;
	char path[PATH_MAX];

	if (named)
		sg_evidence(finding, "LD_PRELOAD names %s, which %s", named,
		            access(named, R_OK) == 0 ? "the loader refused"
		                                     : sg_phrase("cannot be read here: %m"));
	else
		sg_evidence(finding, "this is job %s, but LD_PRELOAD has lost the library",
		            doctor->setup.marker.job);
	if (named && sg_container_prefix() && access(named, R_OK) != 0) {
		sg_fix_by_binding(finding, named);
	} else if (!sg_container_prefix() && sg_preload_find(path, &unused)) {
		sg_fix(finding, "export LD_PRELOAD=%s${LD_PRELOAD:+:$LD_PRELOAD}",
		       sg_phrase_quoted(path));
	} else {
		sg_fix(finding,
		       "# Start the container through `slotgpu run`, which passes the library in:");
		sg_fix(finding, "#   slotgpu run -- apptainer exec IMAGE COMMAND");
	}
}

static void check_shim(struct sg_doctor_state *doctor)
{
	const struct sg_marker *marker = &doctor->setup.marker;
	const char *named = preloaded_path();

	if (marker->is_unreadable) {
		json_t *finding = sg_diagnose(
			doctor->out, SG_FAULT, "marker-damaged",
			"the job's marker is damaged or from a newer slotgpu, so nothing here is confined or recorded");

		sg_evidence(finding, SG_MARKER_VARIABLE "=%.100s",
		            sg_env_get(environ, SG_MARKER_VARIABLE));
		sg_fix(finding, "unset " SG_MARKER_VARIABLE);
	} else if (!doctor->shim && (named || doctor->has_marker) &&
	           marker->policy.mode != SG_MODE_OFF) {
		report_lost_shim(doctor, named);
	}
}

static void check_ledgers(struct sg_doctor_state *doctor)
{
	const struct sg_marker *marker = &doctor->setup.marker;

	for (int i = 0; i < marker->ledger_count && marker->slot.gpus.count; i++) {
		const char *path = marker->ledgers[i];

		if (access(path, R_OK | W_OK) == 0)
			continue;

		const char *cause = sg_phrase("%s: %m", path);
		json_t *finding = sg_diagnose(
			doctor->out, SG_FAULT, "ledger-unreachable",
			"the job's ledger cannot be opened here, so GPU use is not recorded, and a cap holds only for each process");

		sg_evidence(finding, "%s", cause);
		sg_fix_by_binding(finding, sg_phrase_directory(path));
		return;
	}
}

void sg_check_slot(struct sg_doctor_state *doctor)
{
	add_layer(doctor);
	if (doctor->is_job && doctor->setup.marker.policy.mode != SG_MODE_OFF)
		check_gpus(doctor);
	check_shim(doctor);
	check_ledgers(doctor);
}
