#include "core/setup/job_setup.h"

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/cu_mask.h"

static void merge_settings(struct sg_entry *entry, const struct sg_settings *variables)
{
	const char *const *options = entry->options.value;
	bool names_gpus = options[SG_SET_SLOT] || options[SG_SET_GPUS];

	for (int i = 0; i < SG_SETTING_COUNT; i++) {
		bool by_option =
			options[i] || (names_gpus && (i == SG_SET_SLOT || i == SG_SET_GPUS));

		entry->settings.value[i] = by_option ? options[i] : variables->value[i];
		if (i < SG_FIRST_POLICY_SETTING && entry->settings.value[i])
			entry->wants_record = true;
	}
}

/* The setting as the user wrote it. */
static void spell(const struct sg_entry *entry, int setting, char *text, size_t size)
{
	const struct sg_setting_names *names = &sg_setting_names[setting];
	const char *value = entry->settings.value[setting];

	if (entry->options.value[setting])
		sg_format(text, size, "--%s %s", names->option, value);
	else
		sg_format(text, size, "%s=%s", names->variable, value);
}

static bool fail_in_setting(struct sg_entry *entry, int setting, struct sg_error *error)
{
	char text[100];

	entry->has_wrong_setting = true;
	entry->has_wrong_option = entry->options.value[setting] != NULL;

	spell(entry, setting, text, sizeof text);
	return SG_FAIL_IN(error, "%s: ", text);
}

static bool plan_policy(struct sg_entry *entry, struct sg_error *error)
{
	struct sg_policy *policy = &entry->marker.policy;

	if (!entry->is_inside &&
	    !sg_policy_load(policy, sg_policy_path(entry->env), entry->scheduler.user,
	                    &entry->has_policy_file, error))
		return false;
	for (int i = SG_FIRST_POLICY_SETTING; i < SG_SETTING_COUNT; i++)
		if (entry->settings.value[i] && !sg_policy_set(policy, sg_setting_names[i].option,
		                                               entry->settings.value[i], error))
			return fail_in_setting(entry, i, error);
	return true;
}

/* Of the limits that the map, an outer job and an option give, the smallest holds. */
static bool plan_limits(struct sg_entry *entry, struct sg_error *error)
{
	const char *memory = entry->settings.value[SG_SET_MEMORY];
	const char *weight = entry->settings.value[SG_SET_WEIGHT];
	const char *limit = entry->settings.value[SG_SET_LIMIT];
	struct sg_limits asked = {0};

	if (memory && !sg_limits_parse_memory(&asked, memory, error))
		return fail_in_setting(entry, SG_SET_MEMORY, error);
	if (weight && !sg_limits_parse_weight(&asked, weight, error))
		return fail_in_setting(entry, SG_SET_WEIGHT, error);
	if (limit && !sg_limits_parse_time(&asked, limit, error))
		return fail_in_setting(entry, SG_SET_LIMIT, error);
	sg_limits_narrow(&entry->marker.slot.limits, &asked);
	return true;
}

static bool was_given_no_gpu(const struct sg_entry *entry)
{
	const char *const *settings = entry->settings.value;
	const char *list = settings[SG_SET_GPUS] ? settings[SG_SET_GPUS] : entry->scheduler.gpus;

	return !settings[SG_SET_SLOT] && list && sg_names_mean_none(list);
}

static void describe_assignment(struct sg_entry *entry)
{
	const struct sg_scheduler *scheduler = &entry->scheduler;

	if (entry->settings.value[SG_SET_SLOT] || entry->settings.value[SG_SET_GPUS])
		spell(entry, entry->settings.value[SG_SET_SLOT] ? SG_SET_SLOT : SG_SET_GPUS,
		      entry->assigned_by, sizeof entry->assigned_by);
	else if (scheduler->gpus)
		SG_FORMAT(entry->assigned_by, "%s=%s", scheduler->variable,
		          sg_env_get(entry->env, scheduler->variable) ?: "");
	else if (scheduler->kind == SG_HTCONDOR)
		SG_FORMAT(entry->assigned_by, "_CONDOR_SLOT=%s", scheduler->slot);
}

/* The message names the slot already. */
static bool fail_in_slot_name(struct sg_entry *entry)
{
	entry->has_wrong_setting = true;
	return false;
}

static bool plan_gpus(struct sg_entry *entry, struct sg_error *error)
{
	const char *name = entry->settings.value[SG_SET_SLOT];
	const char *list = entry->settings.value[SG_SET_GPUS];
	struct sg_slot *slot = &entry->marker.slot;

	if (name && list)
		return SG_FAIL(error,
		               "both a slot (%.64s) and a list of GPUs (%.64s) are given; "
		               "keep one",
		               name, list);
	if (entry->scheduler.kind &&
	    !sg_slot_from_scheduler(slot, &entry->site, &entry->scheduler, error))
		return false;
	if (entry->scheduler.shards && slot->gpus.count && !slot->limits.memory_ppm)
		SG_COPY(entry->marker.note,
		        "this job's shards give no cap, as their number on each GPU is not known; see `slotgpu slurm prolog --help`");
	if (name)
		return sg_slot_from_name(slot, &entry->site, name, error) ||
		       fail_in_slot_name(entry);
	if (list)
		return sg_slot_from_list(slot, &entry->site, list, error) ||
		       fail_in_setting(entry, SG_SET_GPUS, error);

	/* A pool's CPU slots are not in the map, and their jobs must run. */
	if (!slot->is_granted)
		SG_FORMAT(entry->marker.note,
		          "%s has no GPU: HTCondor assigned none, and %s names none for it",
		          slot->name, entry->site.map.path);
	return true;
}

static bool plan(struct sg_entry *entry, struct sg_error *error)
{
	struct sg_marker *marker = &entry->marker;

	if (!plan_policy(entry, error))
		return false;
	if (marker->policy.mode == SG_MODE_OFF)
		return true;
	if (!plan_limits(entry, error))
		return false;
	if (was_given_no_gpu(entry) && !entry->settings.value[SG_SET_GPUS] &&
	    marker->policy.mode == SG_MODE_ENFORCE) {
		sg_gpus_free(&marker->slot.gpus); /* a pilot's */
		return true;
	}
	if (entry->is_inside && entry->wants_record && marker->ledger_count == SG_MAX_NESTING)
		return SG_FAIL(error, "jobs nest at most %d deep", SG_MAX_NESTING);
	if (!sg_site_load(&entry->site, sg_map_path(entry->env), entry->complete_node, error) ||
	    !plan_gpus(entry, error))
		return false;
	if (marker->policy.amd_share == SG_AMD_CU_MASK && marker->policy.mode == SG_MODE_ENFORCE)
		sg_units_assign(&marker->slot, &entry->site);
	return true;
}

/* A payload is a job inside its pilot. If that cannot be read, it has nothing to narrow. */
static void enter_pilot(struct sg_entry *entry)
{
	struct sg_marker *marker = &entry->marker;

	if (!sg_marker_decode(marker, entry->scheduler.pilot)) {
		sg_marker_free(marker);
		marker->slot.is_granted = true;
	}
	entry->is_inside = true;
	SG_COPY(entry->parent, marker->job);
}

/* Returns whether anything gives this process a slot. */
static bool find_origin(struct sg_entry *entry, const struct sg_news *news)
{
	const char *const *settings = entry->settings.value;
	bool names_gpus = settings[SG_SET_SLOT] || settings[SG_SET_GPUS];

	if (news->marker && !news->scheduler) {
		entry->is_inside = sg_marker_decode(&entry->marker, news->marker);
		if (!entry->is_inside)
			sg_marker_free(&entry->marker);
	}
	if (entry->is_inside) {
		entry->keeps_gpus = !names_gpus;
		SG_COPY(entry->parent, entry->marker.job);
		return true;
	}
	entry->wants_record = true;
	sg_scheduler_read(&entry->scheduler, entry->env, news->scheduler);
	if (entry->scheduler.pilot)
		enter_pilot(entry);
	SG_COPY(entry->marker.slot.name, entry->scheduler.slot);
	return entry->scheduler.kind || names_gpus;
}

enum sg_entry_outcome sg_entry_plan(struct sg_entry *entry)
{
	struct sg_marker *marker = &entry->marker;
	struct sg_error error;
	struct sg_news news;

	sg_marker_news(entry->env, &news);
	merge_settings(entry, &news.settings);
	if (!find_origin(entry, &news))
		return SG_NO_JOB;
	describe_assignment(entry);
	if (plan(entry, &error))
		return SG_READY;

	sg_gpus_free(&marker->slot.gpus);
	entry->keeps_gpus = false;
	if (was_given_no_gpu(entry) && !entry->has_wrong_option)
		return SG_READY;
	SG_COPY(marker->note, error.text);
	return marker->policy.mode == SG_MODE_ENFORCE ? SG_REFUSED : SG_READY;
}

void sg_entry_free(struct sg_entry *entry)
{
	sg_marker_free(&entry->marker);
	sg_site_free(&entry->site);
	sg_scheduler_free(&entry->scheduler);
}
