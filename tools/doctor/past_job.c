/* --job: what a job's record says went wrong. */
#include <string.h>
#include <sys/utsname.h>

#include "core/base/text.h"
#include "core/gpu/limits.h"
#include "records/jobs.h"
#include "state.h"
#include "util/cli.h"
#include "util/json.h"

struct past_run {
	struct sg_diagnosis *out;
	const json_t *record, *gpus;
	const char *title, *message;
	bool is_observed, has_told_message;
};

static void tell_message(struct past_run *run, json_t *finding)
{
	if (*run->message && !run->has_told_message)
		sg_evidence(finding, "its first message was: %s", run->message);
	run->has_told_message = true;
}

static bool was_used(const json_t *gpu)
{
	return strcmp(sg_json_member_text(gpu, "method"), "unused") != 0 ||
	       sg_json_member_number(gpu, "peak_memory_bytes") > 0;
}

static bool is_in_slot(const json_t *gpu)
{
	return sg_json_member_number(gpu, "share") > 0;
}

static struct sg_gpus gpus_where(const struct past_run *run, bool (*holds)(const json_t *gpu))
{
	struct sg_gpus found = {0};
	const json_t *entry;
	size_t i;

	json_array_foreach(run->gpus, i, entry) {
		struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, sg_json_member_text(entry, "id"));

		SG_COPY(gpu.pci, sg_json_member_text(entry, "pci"));
		if (holds(entry))
			sg_gpus_append(&found, &gpu);
	}
	return found;
}

static void check_use(struct past_run *run, const struct sg_gpus *slot, const struct sg_gpus *used)
{
	const char *assigned = sg_json_member_text(run->record, "assigned_by");
	bool has_ended = *sg_json_member_text(run->record, "end");
	json_t *finding;

	if (!slot->count) {
		finding = sg_diagnose(run->out, SG_FAULT, "job-had-no-gpu", "%s was given no GPU",
		                      run->title);
		sg_evidence(finding, "its GPUs were decided by %s",
		            *assigned ? assigned : "the job that it ran inside");
		sg_fix_by_requesting(finding);
	} else if (!used->count) {
		finding = sg_diagnose(run->out, has_ended ? SG_FAULT : SG_NOTE, "job-used-no-gpu",
		                      "%s had %s, but neither allocated nor ran anything there",
		                      run->title, sg_phrase_count(slot->count, "GPU"));
		sg_evidence(
			finding,
			"a program built for the CPU, a runtime that failed to start, or a container without the library all look like this");
		sg_fix(finding,
		       "# Put this line into the job just before its program, inside any container, and submit it again.");
		sg_fix(finding, "slotgpu doctor");
	} else {
		return;
	}
	tell_message(run, finding);
}

static void check_guard(struct past_run *run, const struct sg_gpus *slot,
                        const struct sg_gpus *used)
{
	double calls = sg_json_member_number(run->record, "guarded_calls");

	if (calls > 0 && slot->count) {
		json_t *finding =
			sg_diagnose(run->out, SG_FAULT, "job-bad-index",
		                    "%s asked for a GPU that it did not have", run->title);

		sg_evidence(finding, "it had %s, and the guard caught %.0f of its calls",
		            sg_phrase_count(slot->count, "GPU"), calls);
		tell_message(run, finding);
		sg_fix(finding,
		       "# Number the job's GPUs from 0. For a program that cannot be changed, set this in the job:");
		sg_fix(finding, "export SLOTGPU_GUARD=fold");
	}
	SG_EACH_GPU(gpu, used) {
		if (sg_gpus_find(slot, gpu->id))
			continue;

		json_t *finding =
			sg_diagnose(run->out, SG_FAULT, "job-strayed",
		                    "%s used %s, which was not in its slot", run->title, gpu->id);

		sg_evidence(finding, "its slot was %s, and the policy's mode was %s",
		            sg_phrase_ids(slot), sg_json_member_text(run->record, "mode"));
		sg_fix(finding, "# Set mode = enforce, and jobs see only their own GPUs.");
		sg_fix(finding, "${EDITOR:-vi} /etc/slotgpu/slotgpu.conf");
	}
}

static void check_limits(struct past_run *run)
{
	double refused = sg_json_member_number(run->record, "refused_allocations"), held = 0;
	const char *last = sg_json_member_text(run->record, "last_refusal");
	json_t *finding = NULL;
	const json_t *gpu;
	size_t i;

	if (refused > 0)
		finding = sg_diagnose(
			run->out, SG_FAULT, "job-out-of-memory",
			"%s asked for more GPU memory than it could have: %.0f of its allocations %s",
			run->title, refused,
			run->is_observed ? "would have been refused" : "failed");
	json_array_foreach(run->gpus, i, gpu) {
		double cap = sg_json_member_number(gpu, "memory_limit_bytes");

		held += sg_json_member_number(gpu, "held_back_seconds");
		if (finding)
			sg_evidence(finding, "on %s it held at most %.0f MiB, %s",
			            sg_json_member_text(gpu, "id"),
			            sg_json_member_number(gpu, "peak_memory_bytes") / SG_MIB,
			            cap > 0 ? sg_phrase("under a cap of %.0f MiB", cap / SG_MIB)
			                    : "with no cap");
	}
	if (finding && *last)
		sg_evidence(finding, "the last was at %s", last);
	if (finding) {
		tell_message(run, finding);
		sg_fix(finding,
		       "# If the job failed, ask for a larger slot or a whole card, or make its batches smaller. The caps are:");
		sg_fix(finding, "slotgpu map --check /etc/slotgpu/slots.map");
	}
	if (held > 0 && held > sg_json_member_number(run->record, "wall_seconds") / 10) {
		finding = sg_diagnose(run->out, SG_NOTE, "job-held-back",
		                      "%s was slowed by its share of the GPU's time", run->title);
		sg_evidence(finding, "it waited for %.1f s of its %.1f s", held,
		            sg_json_member_number(run->record, "wall_seconds"));
		sg_fix(finding,
		       "# Ask for a whole card, or for a slot with a higher weight or limit. The slots are:");
		sg_fix(finding, "slotgpu map --check /etc/slotgpu/slots.map");
	}
}

static void check_rest(struct past_run *run, const struct sg_gpus *slot)
{
	bool is_degraded = json_is_true(json_object_get(run->record, "degraded"));
	SG_AUTO_GPUS struct sg_gpus node = {0};
	struct utsname system;
	json_t *finding;

	if (is_degraded || (*run->message && !run->has_told_message)) {
		finding = is_degraded ? sg_diagnose(run->out, SG_FAULT, "job-degraded",
		                                    "slotgpu could not fully confine or record %s",
		                                    run->title)
		                      : sg_diagnose(run->out, SG_FAULT, "job-warned",
		                                    "slotgpu warned %s", run->title);
		sg_evidence(finding, "its first message was: %s",
		            *run->message ? run->message : "none");
		sg_fix(finding, "# Run this inside such a job, on %s.",
		       sg_json_member_text(run->record, "host"));
		sg_fix(finding, "slotgpu doctor");
	}
	if (uname(&system) != 0 ||
	    strcmp(system.nodename, sg_json_member_text(run->record, "host")) != 0)
		return;
	sg_gpus_discover(&node);
	SG_EACH_GPU(gpu, slot) {
		if (!gpu->pci[0] || sg_gpus_find(&node, gpu->pci))
			continue;
		finding = sg_diagnose(run->out, SG_FAULT, "job-gpu-gone",
		                      "the GPU %s, which %s had, is no longer on this node",
		                      gpu->pci, run->title);
		sg_evidence(finding, "the kernel now has: %s", sg_phrase_ids(&node));
		sg_fix(finding, "slotgpu doctor");
	}
}

static void check_run(const struct sg_row *row, void *out)
{
	json_auto_t *record = sg_row_json(row);
	struct past_run run = {.out = out,
	                       .record = record,
	                       .gpus = json_object_get(record, "gpus"),
	                       .title = sg_phrase("job %s", sg_json_member_text(record, "job")),
	                       .message = sg_json_member_text(record, "first_message"),
	                       .is_observed =
	                               strcmp(sg_json_member_text(record, "mode"), "observe") == 0};
	SG_AUTO_GPUS struct sg_gpus slot = gpus_where(&run, is_in_slot),
				    used = gpus_where(&run, was_used);
	const char *end = sg_json_member_text(record, "end");

	if (sg_json_member_number(record, "attempt") > 1)
		run.title = sg_phrase("run %.0f of %s", sg_json_member_number(record, "attempt"),
		                      run.title);
	sg_diagnosis_add_layer(
		out, sg_phrase_join("slot", " ", sg_json_member_text(record, "slot")), &slot,
		sg_phrase("%s of %s on %s, from %s", run.title, sg_json_member_text(record, "user"),
	                  sg_json_member_text(record, "host"),
	                  sg_json_member_text(record, "start")));
	sg_diagnosis_add_layer(out, "used", &used,
	                       *end ? sg_phrase("ended %s", end) : "still running");
	check_guard(&run, &slot, &used);
	check_limits(&run);
	check_use(&run, &slot, &used);
	check_rest(&run, &slot);
}

bool sg_check_past_job(struct sg_diagnosis *out, const char *id)
{
	struct sg_jobs jobs = {.job = id};

	sg_jobs_visit(&jobs, check_run, out);
	out->all_clear = sg_phrase("the record of job %s shows no fault", id);
	return jobs.count ||
	       SG_EXIT(false,
	               "no record of job '%s' that this user can read; `slotgpu usage` lists them, on the node that ran the job",
	               id);
}
