/* --job: what a job's record says went wrong. */
#include <string.h>
#include <sys/utsname.h>

#include "core/base/text.h"
#include "core/gpu/limits.h"
#include "records/advice.h"
#include "records/causes.h"
#include "records/jobs.h"
#include "state.h"
#include "util/cli.h"

struct past_run {
	struct sg_diagnosis *out;
	const struct sg_row *row;
	struct sg_analysis analysis;
	const char *title;
	bool has_told_message;
};

/* "" if it had none. */
static const char *message_of(const struct sg_row *row)
{
	return row->private_to >= 0
	               ? "(only its owner and root can read it, where it was collected)"
	               : row->first_message;
}

static void tell_message(struct past_run *run, json_t *finding)
{
	if (*message_of(run->row) && !run->has_told_message)
		sg_evidence(finding, "its first message was: %s", message_of(run->row));
	run->has_told_message = true;
}

/* Gives the finding what `slotgpu job` says of those causes, and its advice. */
static void explain(const struct past_run *run, json_t *finding, unsigned causes)
{
	SG_EACH_CAUSE(cause, run->analysis.causes & causes) {
		SG_AUTO_FREE char *text = sg_cause_text(&run->analysis, cause);

		sg_evidence(finding, "%s", text);
	}

	SG_AUTO_ADVICE struct sg_advice advice = sg_advise(&run->analysis);

	SG_EACH(sentence, &advice.sentences)
		sg_fix(finding, "# %s", *sentence);
	SG_EACH(line, &advice.lines)
		sg_fix(finding, "#   %s", *line);
	sg_fix(finding, "slotgpu job %s",
	       sg_phrase_quoted(*run->row->run ? run->row->run : run->row->job));
}

static void check_use(struct past_run *run, const struct sg_gpus *slot)
{
	const char *assigned = run->row->assigned_by;
	json_t *finding;

	if (run->analysis.causes & SG_CAUSE(NO_GPU)) {
		finding = sg_diagnose(run->out, SG_FAULT, "job-had-no-gpu", "%s was given no GPU",
		                      run->title);
		sg_evidence(finding, "its GPUs were decided by %s",
		            *assigned                   ? assigned
		            : run->row->private_to >= 0 ? "a setting that is private to it"
		                                        : "the job that it ran inside");
		sg_fix_by_requesting(finding);
	} else if (run->analysis.causes & SG_CAUSE(UNUSED)) {
		finding = sg_diagnose(run->out, *run->row->end ? SG_FAULT : SG_NOTE,
		                      "job-used-no-gpu",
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
	if (run->analysis.causes & SG_CAUSE(BAD_INDEX)) {
		json_t *finding =
			sg_diagnose(run->out, SG_FAULT, "job-bad-index",
		                    "%s asked for a GPU that it did not have", run->title);

		sg_evidence(finding, "it had %s, and the guard caught %.0f of its calls",
		            sg_phrase_count(slot->count, "GPU"), run->row->guarded_calls);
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
		            sg_phrase_ids(slot), run->row->mode);
		sg_fix(finding, "# Set mode = enforce, and jobs see only their own GPUs.");
		sg_fix(finding, "${EDITOR:-vi} /etc/slotgpu/slotgpu.conf");
	}
}

/* Only a note, since a stripped program is no fault, and most name no GPU that they lack. */
static void check_unguarded(const struct past_run *run, const struct sg_gpus *slot)
{
	if (run->row->unguarded_runtime != 1)
		return;

	json_t *note = sg_diagnose(run->out, SG_NOTE, "job-unguarded",
	                           "a bad GPU index in %s would have gone unexplained", run->title);

	sg_evidence(
		note,
		"it used a static CUDA runtime that the guard could not wrap, as in a stripped program or library");
	sg_evidence(
		note,
		"it had %s, numbered from 0; under any `guard`, cudaSetDevice refuses other numbers with error 101, 'invalid device ordinal'",
		sg_phrase_count(slot->count, "GPU"));
	sg_fix(note,
	       "# If the job failed with that error, number its GPUs from 0. To have it guarded, do not strip it, or link it with:");
	sg_fix(note, "# nvcc -cudart shared");
	run->out->all_clear = sg_phrase(
		"the record of job %s is not conclusive: a bad GPU index would have gone unexplained",
		run->row->job);
}

static void check_memory(struct past_run *run)
{
	const struct sg_row *row = run->row;

	if (sg_or_zero(row->refused_allocations) == 0)
		return;

	json_t *finding = sg_diagnose(
		run->out, SG_FAULT, "job-out-of-memory",
		"%s asked for more GPU memory than it could have: %.0f of its allocations %s",
		run->title, row->refused_allocations,
		sg_analysis_was_refused(&run->analysis) ? "failed" : "would have been refused");

	explain(run, finding, SG_SHORTAGES);
	if (*row->last_refusal)
		sg_evidence(finding, "the last was at %s", row->last_refusal);
	tell_message(run, finding);
}

static void check_time(const struct past_run *run)
{
	if (run->analysis.causes & SG_SLOWDOWNS)
		explain(run,
		        sg_diagnose(run->out, SG_NOTE, "job-held-back",
		                    "%s was slowed by its share of the GPU's time", run->title),
		        SG_SLOWDOWNS);
}

static void check_rest(struct past_run *run, const struct sg_gpus *slot)
{
	bool is_degraded = run->row->degraded == 1;
	SG_AUTO_GPUS struct sg_gpus node = {0};
	struct utsname system;
	json_t *finding;

	if (is_degraded || (*message_of(run->row) && !run->has_told_message)) {
		finding = is_degraded ? sg_diagnose(run->out, SG_FAULT, "job-degraded",
		                                    "slotgpu could not fully confine or record %s",
		                                    run->title)
		                      : sg_diagnose(run->out, SG_FAULT, "job-warned",
		                                    "slotgpu warned %s", run->title);
		sg_evidence(finding, "its first message was: %s",
		            *message_of(run->row) ? message_of(run->row) : "none");
		sg_fix(finding, "# Run this inside such a job, on %s.", run->row->host);
		sg_fix(finding, "slotgpu doctor");
	}
	if (uname(&system) != 0 || strcmp(system.nodename, run->row->host) != 0)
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
	struct past_run run = {.out = out,
	                       .row = row,
	                       .analysis = sg_analyse(row),
	                       .title = sg_phrase("job %s", row->job)};
	SG_AUTO_GPUS struct sg_gpus slot = {0}, used = {0};

	SG_EACH_ROW_GPU(entry, row) {
		struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, entry->id);

		SG_COPY(gpu.pci, entry->pci);
		if (sg_row_is_given(row, entry))
			sg_gpus_append(&slot, &gpu);
		if (!sg_row_is_untouched(entry))
			sg_gpus_append(&used, &gpu);
	}
	if (row->attempt > 1)
		run.title = sg_phrase("run %.0f of %s", row->attempt, run.title);
	sg_diagnosis_add_layer(
		out, sg_phrase_join("slot", " ", row->slot), &slot,
		sg_phrase("%s of %s on %s, from %s", run.title, row->user, row->host, row->start));
	sg_diagnosis_add_layer(out, "used", &used,
	                       *row->end ? sg_phrase("ended %s", row->end) : "still running");
	check_guard(&run, &slot, &used);
	check_unguarded(&run, &slot);
	check_memory(&run);
	check_time(&run);
	check_use(&run, &slot);
	check_rest(&run, &slot);
}

bool sg_check_past_job(struct sg_diagnosis *out, const char *id)
{
	struct sg_jobs jobs = {.job = id, .prefers_schedulers = true};

	out->all_clear = sg_phrase("the record of job %s shows no fault", id);
	sg_jobs_visit(&jobs, check_run, out);
	if (jobs.is_ambiguous)
		return false;
	return jobs.count ||
	       SG_EXIT(false,
	               "no record of job '%s' that this user can read; `slotgpu usage` lists them, on the node that ran the job",
	               id);
}
