#include "records/record_profile.h"

#include "records/job_id.h"
#include "util/cli.h"
#include "util/json.h"

#define PUT sg_json_put

void sg_record_add_origin(json_t *record, const struct sg_ledger *ledger)
{
	const struct sg_control *control = sg_ledger_control(ledger);
	struct sg_origin origin = control ? control->origin : (struct sg_origin){0};

	if (!*origin.short_id)
		sg_condor_short_id(ledger->identity.job, origin.short_id);
	PUT(record, "scheduler", sg_json_text(origin.scheduler));
	PUT(record, "short_id", sg_json_text(origin.short_id));
	PUT(record, "nodes", origin.node_count ? json_integer(origin.node_count) : json_null());
	PUT(record, "shares_per_card",
	    origin.shares_per_card > 1 ? json_integer(origin.shares_per_card) : json_null());
	PUT(record, "slivers", *origin.scheduler ? json_boolean(origin.has_slivers) : json_null());
}

static json_t *after_start(const struct sg_ledger *ledger, uint64_t ns)
{
	return sg_json_seconds(ns - sg_min(ledger->identity.start_ns, ns));
}

/* A digit for each step: the ninths of it in which the job worked, and 0 only for no work. */
static void add_timeline(json_t *entry, const struct sg_timeline *timeline,
                         const struct sg_ledger *ledger)
{
	uint64_t start_ns = ledger->identity.start_ns;
	uint64_t age_ns = sg_max(ledger->last_seen_ns, start_ns) - start_ns;
	struct sg_timeline_steps steps = sg_timeline_read(timeline, age_ns);
	char digits[SG_TIMELINE_STEPS + 1] = "";

	for (size_t i = 0; i < steps.count; i++) {
		uint64_t length_ns = sg_min(steps.step_ns, age_ns - i * steps.step_ns);
		uint64_t ninths =
			(9 * sg_part_ppm(steps.busy_ns[i], length_ns) + SG_WHOLE / 2) / SG_WHOLE;

		digits[i] = (char)('0' + (steps.busy_ns[i] ? sg_max(ninths, 1) : 0));
	}
	PUT(entry, "timeline", json_string(digits));
	PUT(entry, "timeline_step_seconds", sg_json_seconds(steps.step_ns));
}

static void add_memory(json_t *entry, const struct sg_profile *profile,
                       const struct sg_ledger *ledger)
{
	static const char *const preallocators[SG_PREALLOCATOR_COUNT] = {
		[SG_JAX] = "JAX", [SG_TENSORFLOW] = "TensorFlow", [SG_VLLM] = "vLLM"};
	uint64_t preallocator = profile->preallocator;

	PUT(entry, "memory_wait_seconds", sg_json_seconds(profile->memory_wait_ns));
	PUT(entry, "largest_allocation_bytes",
	    profile->largest_pages ? sg_record_bytes(profile->largest_pages) : json_null());
	PUT(entry, "preallocator",
	    sg_json_text(preallocator < SG_PREALLOCATOR_COUNT ? preallocators[preallocator]
	                                                      : NULL));
	if (!profile->cap_refusals && !profile->full_refusals)
		return;
	PUT(entry, "cap_refusals", sg_json_count(profile->cap_refusals));
	PUT(entry, "full_card_refusals", sg_json_count(profile->full_refusals));
	PUT(entry, "wanted_memory_bytes", sg_record_bytes(profile->wanted_pages));
	PUT(entry, "first_refusal_seconds", after_start(ledger, profile->first_refusal_ns));
	PUT(entry, "last_refusal_seconds", after_start(ledger, profile->last_refusal_ns));
}

static int find_any(const struct sg_process *processes, size_t count)
{
	int pid = 0;

	for (size_t i = 0; i < count && !pid; i++)
		pid = sg_process_find(&processes[i]);
	return pid;
}

/* One that has used the card, or else one with which the job began. */
static json_t *pid_of(const struct sg_profile *profile, const struct sg_ledger_copy *copy)
{
	int pid = profile && !copy->has_ended ? find_any(profile->processes, SG_PROFILE_PROCESSES)
	                                      : 0;

	if (!pid && !copy->has_ended)
		pid = find_any(copy->ledger->first_processes, SG_LEDGER_FIRST_PROCESSES);
	return pid ? json_integer(pid) : json_null();
}

void sg_record_add_profile(json_t *entry, const struct sg_ledger_gpu *gpu,
                           const struct sg_ledger_copy *copy)
{
	const struct sg_control *control = sg_ledger_control(copy->ledger);
	const struct sg_profile *profile =
		control ? &control->gpus[gpu - copy->ledger->gpus].profile : NULL;

	PUT(entry, "pid", pid_of(profile, copy));
	if (!profile)
		return;

	uint64_t held_back_ns = gpu->sharing.held_back_ns;
	uint64_t limit_ns = sg_min(profile->limit_wait_ns, held_back_ns);
	int64_t crowded_ns = profile->crowded_ns;
	bool is_measured = !(gpu->methods & SG_UNMEASURED);

	PUT(entry, "limit_wait_seconds", sg_json_seconds(limit_ns));
	PUT(entry, "neighbour_wait_seconds",
	    is_measured
	            ? sg_json_seconds(held_back_ns - limit_ns + (crowded_ns > 0 ? crowded_ns : 0))
	            : json_null());
	add_memory(entry, profile, copy->ledger);
	if (is_measured)
		add_timeline(entry, &profile->timeline, copy->ledger);
}
