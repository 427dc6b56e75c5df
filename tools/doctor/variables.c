/* The fourth layer: each visibility variable, replayed by the code that the shim runs. */
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/own_variables.h"
#include "state.h"

/* What the variables make of one vendor's GPUs. */
struct replay {
	struct sg_doctor_state *doctor;
	enum sg_vendor vendor;
	struct sg_gpus gpus;
	struct sg_variables own;
	struct sg_visible visible;
};

/* One variable, with what it chose from and what it chose. */
struct step {
	int variable;
	const char *name, *value;
	struct sg_pick among;
	const struct sg_pick *pick;
	const struct sg_out_of_range *out_of_range;
};

static char *const *environment(const struct sg_doctor_state *doctor)
{
	return doctor->confined_env ?: environ;
}

static void begin_replay(struct replay *replay, struct sg_doctor_state *doctor,
                         enum sg_vendor vendor)
{
	const struct sg_marker *marker = &doctor->setup.marker;

	*replay = (struct replay){.doctor = doctor, .vendor = vendor};
	SG_EACH_GPU(gpu, doctor->is_confined ? &marker->slot.gpus : &doctor->offered)
		if (gpu->vendor == vendor && replay->gpus.count < SG_MAX_GPUS)
			sg_gpus_append(&replay->gpus, gpu);
	sg_own_variables(doctor->is_confined ? marker : &(struct sg_marker){0}, environment(doctor),
	                 &replay->own);
	if (!doctor->is_confined)
		replay->own.value[SG_ORDINAL] = NULL; /* only the shim makes HIP obey it */
	sg_visibility_resolve(&replay->gpus, &replay->own, SG_READ_RUNTIME,
	                      doctor->is_confined && marker->policy.guard == SG_GUARD_FOLD,
	                      &replay->visible);
}

/* Fills in the step. False if the runtime does not apply the variable. */
static bool take_step(const struct replay *replay, int variable, struct step *step)
{
	const struct sg_visible *visible = &replay->visible;

	*step = (struct step){
		variable,        sg_variable_names[variable], replay->own.value[variable],
		visible->driver, &visible->program,           &visible->out_of_range[variable]};
	if (variable == visible->lower_variable) {
		sg_pick_all(&step->among, replay->gpus.count);
		step->pick = &visible->driver;
	}
	return variable == visible->lower_variable || variable == visible->upper_variable;
}

static void add_layer(const struct replay *replay, const struct step *step, bool applies)
{
	const char *value = sg_env_get(environment(replay->doctor), step->name);
	const char *detail = sg_phrase("for %s", sg_runtimes[sg_vendor_api(replay->vendor)]->title);
	SG_AUTO_GPUS struct sg_gpus survivors = {0};
	struct sg_pick all;

	if (!value)
		return;
	sg_pick_all(&all, replay->gpus.count);

	bool is_overridden = step->variable == SG_CUDA_VISIBLE &&
	                     replay->visible.upper_variable == SG_HIP_VISIBLE;
	bool is_exported = replay->doctor->is_confined && !step->value && !is_overridden;
	const struct sg_pick *pick =
		is_exported && step->variable == (int)sg_vendor(replay->vendor)->driver_variable
			? &all
			: step->pick;

	for (int i = 0; i < pick->count && !sg_pick_has_repeat(pick); i++)
		if (sg_gpus_find(&replay->doctor->offered, replay->gpus.at[pick->at[i]].id))
			sg_gpus_append(&survivors, &replay->gpus.at[pick->at[i]]);
	if (is_exported)
		detail = "set by slotgpu";
	else if (!applies)
		detail = step->variable == SG_ORDINAL ? "only OpenCL reads it"
		                                      : "HIP_VISIBLE_DEVICES overrides it";
	sg_diagnosis_add_layer(replay->doctor->out, sg_phrase("%s=%s", step->name, value),
	                       applies || is_exported ? &survivors : NULL, detail);
}

/* ---- Findings ---- */

/* The number in 3, and in HTCondor's GPU3, CUDA3 and OCL3; else SG_UNKNOWN. */
static int number_in(const char *entry)
{
	int number;

	SG_EACH_VENDOR(vendor)
		if (sg_parse_int(sg_skip_prefix(entry, sg_vendor(vendor)->index_prefix), &number))
			return number;
	return sg_parse_int(sg_skip_prefix(entry, "OCL") ?: entry, &number) ? number : SG_UNKNOWN;
}

/* The value with the node's numbers turned into places among the choices; NULL if one is not. */
static const char *renumbered(const struct replay *replay, const struct step *step)
{
	const char *list = "";

	SG_EACH_PART(entry, step->value, ",") {
		int number = number_in(sg_trim(entry)), place = 0;

		while (place < step->among.count &&
		       replay->gpus.at[step->among.at[place]].runtime_index != number)
			place++;
		if (number == SG_UNKNOWN || place == step->among.count)
			return NULL;
		list = sg_phrase_join(list, ",", sg_phrase("%d", place));
	}
	return list;
}

static void fix_value(json_t *finding, const struct step *step, const char *value)
{
	const char *valid = "";

	for (int i = 0; i < step->pick->count - sg_pick_has_repeat(step->pick); i++)
		valid = sg_phrase_join(
			valid, ",", sg_phrase("%d", sg_pick_find(&step->among, step->pick->at[i])));
	if (value || *valid)
		sg_fix(finding, "export %s=%s", step->name, value ?: valid);
	else
		sg_fix(finding, "unset %s", step->name);
}

static const char *without_gaps(const char *value)
{
	const char *list = "";

	SG_EACH_PART(entry, value, ",")
		list = sg_phrase_join(list, ",", entry);
	return *list ? sg_phrase_quoted(list) : NULL;
}

static int count_uuid_matches(const struct replay *replay, const char *entry)
{
	int count = 0;

	SG_EACH_GPU(gpu, &replay->gpus)
		count += sg_skip_prefix(entry, "GPU-") && sg_uuid_starts_with(gpu->uuid, entry);
	return count;
}

static json_t *diagnose_out_of_range(const struct replay *replay, const struct step *step,
                                     const char **better)
{
	struct sg_diagnosis *out = replay->doctor->out;
	const char *entry = step->out_of_range->entry;
	bool is_number = sg_is_digit(*entry) && number_in(entry) != SG_UNKNOWN;

	/* A list that runs past the last GPU, as an image's may, has lost nothing. */
	enum sg_weight weight = step->pick->count == step->among.count ? SG_NOTE : SG_FAULT;

	*better = renumbered(replay, step);
	if (!is_number && number_in(entry) != SG_UNKNOWN)
		return sg_diagnose(out, weight, "variable-scheduler-name",
		                   "%s holds HTCondor's name %s, which no runtime understands",
		                   step->name, entry);
	if (is_number && step->variable != replay->visible.lower_variable &&
	    step->among.count < replay->gpus.count)
		return sg_diagnose(out, weight, "variable-stacked",
		                   "%s counts within what %s has left", step->name,
		                   sg_variable_names[replay->visible.lower_variable]);
	if (is_number && *better && step->among.count < replay->doctor->node.count)
		return sg_diagnose(
			out, weight, "variable-host-numbers",
			"%s holds the node's numbers, but the GPUs here are numbered afresh from 0",
			step->name);
	if (count_uuid_matches(replay, entry) > 1)
		return sg_diagnose(out, weight, "variable-ambiguous-uuid",
		                   "%s has %s, which fits %s", step->name, entry,
		                   sg_phrase_count(count_uuid_matches(replay, entry), "GPU"));
	*better = NULL;
	return sg_diagnose(out, weight, "variable-unknown-gpu",
	                   "%s has '%s', which names no GPU here", step->name, entry);
}

/* Returns whether it found something. */
static bool judge(const struct replay *replay, const struct step *step)
{
	struct sg_diagnosis *out = replay->doctor->out;
	const char *better = NULL;
	json_t *finding;

	if (!step->among.count)
		return false;
	if (sg_pick_has_repeat(step->pick))
		finding = sg_diagnose(out, SG_FAULT, "variable-malformed",
		                      "%s names a GPU twice, so CUDA refuses to start", step->name);
	else if (strstr(step->value, ",,"))
		finding = sg_diagnose(out, SG_FAULT, "variable-malformed",
		                      "%s has an empty entry, at which a runtime stops or aborts",
		                      step->name);
	else if (step->out_of_range->found)
		finding = diagnose_out_of_range(replay, step, &better);
	else if (!step->pick->count)
		finding = sg_diagnose(
			out, SG_FAULT, "variable-hides-all", "%s is %s", step->name,
			*step->value ? "set to hide every GPU"
				     : "set but empty, which hides every GPU (but not in HIP 5)");
	else
		return false;
	if (step->variable != replay->visible.lower_variable &&
	    replay->visible.lower_variable != SG_UNKNOWN)
		sg_evidence(finding, "%s=%s comes first",
		            sg_variable_names[replay->visible.lower_variable],
		            replay->own.value[replay->visible.lower_variable]);
	sg_evidence(finding,
	            "%s=%s chooses among %s, numbered from 0; a list ends at its first bad entry",
	            step->name, step->value, sg_phrase_count(step->among.count, "GPU"));
	if (!step->out_of_range->found && strstr(step->value, ",,"))
		better = without_gaps(step->value);
	fix_value(finding, step, better);
	return true;
}

/* Releases differ in what they accept, so a value that the replay passes may still be refused. */
static void compare_with_runtime(const struct replay *replay, enum sg_api api)
{
	struct sg_doctor_state *doctor = replay->doctor;
	SG_AUTO_GPUS struct sg_gpus before = sg_doctor_shown(doctor, &doctor->plain, api);
	SG_AUTO_GPUS struct sg_gpus after = sg_doctor_shown(doctor, doctor->own, api);
	bool is_lost = sg_doctor_wants_any(doctor, &before, replay->vendor) &&
	               !sg_gpus_have_vendor(&after, replay->vendor);
	const char *names = "";

	if (!is_lost)
		return;

	json_t *finding =
		sg_diagnose(doctor->out, SG_FAULT, "variable-refused",
	                    "%s finds GPUs without the visibility variables, and none with them",
	                    sg_runtimes[api]->title);

	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *value = sg_env_get(environment(doctor), sg_variable_names[i]);

		if (value) {
			sg_evidence(finding, "%s=%s", sg_variable_names[i], value);
			names = sg_phrase_join(names, " ", sg_variable_names[i]);
		}
	}
	sg_evidence_of_query(finding, &doctor->own->statuses[api]);
	sg_fix(finding, "# Plain numbers from 0 work in every release.");
	sg_fix(finding, "unset %s", names);
}

/* Several vendors read CUDA_VISIBLE_DEVICES, and a value that suits one was meant for that one. */
static bool suits(const struct replay *replay)
{
	const char *value = replay->own.value[SG_CUDA_VISIBLE];

	return value && sg_doctor_wants_any(replay->doctor, &replay->gpus, replay->vendor) &&
	       sg_visibility_fits(&replay->gpus, SG_CUDA_VISIBLE, value);
}

/* A value that suits no vendor is reported once, for the first. */
static bool is_for_another(const struct replay *replay, const struct replay *all)
{
	SG_EACH_VENDOR(vendor) {
		const struct replay *other = &all[vendor];

		if (other != replay && sg_vendor(vendor)->index_variable == SG_CUDA_VISIBLE &&
		    (suits(other) || (other < replay && !suits(replay) &&
		                      sg_doctor_wants_any(other->doctor, &other->gpus, vendor))))
			return true;
	}
	return false;
}

static void check_vendor(const struct replay *replay, const struct replay *all)
{
	const struct sg_doctor_vendor *vendor = sg_doctor_vendors[replay->vendor];
	struct sg_doctor_state *doctor = replay->doctor;

	/* A scheduler hides all GPUs from a job that has none, which sg_check_slot has reported. */
	bool is_judged =
		sg_doctor_wants_any(doctor, &replay->gpus, replay->vendor) &&
		(!doctor->is_job || doctor->setup.marker.slot.gpus.count || doctor->is_refused);
	bool is_settled = !is_judged;

	for (const int *variable = vendor->variables; *variable != SG_UNKNOWN && replay->gpus.count;
	     variable++) {
		struct step step;
		bool applies = take_step(replay, *variable, &step);

		add_layer(replay, &step, applies);
		if (applies && is_judged)
			is_settled |=
				(*variable == SG_CUDA_VISIBLE && is_for_another(replay, all)) ||
				judge(replay, &step);
	}
	if (!is_settled) {
		size_t known = json_array_size(doctor->out->findings);

		compare_with_runtime(replay, sg_vendor_api(replay->vendor));
		if (known == json_array_size(doctor->out->findings))
			compare_with_runtime(replay, SG_API_OPENCL);
	}
}

void sg_check_variables(struct sg_doctor_state *doctor)
{
	struct replay replays[SG_VENDOR_COUNT];

	SG_EACH_VENDOR(vendor)
		begin_replay(&replays[vendor], doctor, vendor);
	SG_EACH_VENDOR(vendor)
		check_vendor(&replays[vendor], replays);
	SG_EACH_VENDOR(vendor)
		sg_gpus_free(&replays[vendor].gpus);
}
