#include "core/setup/job_setup.h"

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/environment.h"

void sg_job_setup_warn(struct sg_job_setup *setup, const char *subject, const char *predicate)
{
	size_t used = strlen(setup->warning);

	sg_format(setup->warning + used, sizeof setup->warning - used, "%s%.100s %s",
	          used ? ". " : "", subject, predicate);
}

static void merge_settings(struct sg_job_setup *setup, const struct sg_settings *variables)
{
	const char *const *options = setup->options.value;
	bool names_gpus = options[SG_SET_SLOT] || options[SG_SET_GPUS];

	for (int i = 0; i < SG_SETTING_COUNT; i++) {
		bool by_option =
			options[i] || (names_gpus && (i == SG_SET_SLOT || i == SG_SET_GPUS));

		setup->settings.value[i] = by_option ? options[i] : variables->value[i];
	}
}

/* The setting as the user wrote it. */
static void format_setting(const struct sg_job_setup *setup, int setting, char *text, size_t size)
{
	const struct sg_setting_names *names = &sg_setting_names[setting];
	const char *value = setup->settings.value[setting];

	if (setup->options.value[setting])
		sg_format(text, size, "--%s %s", names->option, value);
	else
		sg_format(text, size, "%s=%s", names->variable, value);
}

static bool fail_in_setting(struct sg_job_setup *setup, int setting, struct sg_error *error)
{
	char text[100];

	setup->has_wrong_setting = true;
	setup->has_wrong_option = setup->options.value[setting] != NULL;

	format_setting(setup, setting, text, sizeof text);
	return SG_FAIL_IN(error, "%s: ", text);
}

static void warn_of_setting(struct sg_job_setup *setup, int setting, const char *doubt)
{
	char text[100];

	format_setting(setup, setting, text, sizeof text);
	sg_job_setup_warn(setup, text, doubt);
}

static bool plan_policy(struct sg_job_setup *setup, struct sg_error *error)
{
	const struct sg_assignment *assignment = &setup->assignment;
	struct sg_policy_subject subject = {.user = assignment->user};
	struct sg_policy *policy = &setup->marker.policy;

	/* Where Slurm has opened the job's ledger, that has what its partition and QOS give. */
	if (!setup->allocation.ledger)
		subject = (struct sg_policy_subject){assignment->user, assignment->partition,
		                                     assignment->qos};
	if (!setup->is_inside && !sg_policy_load(policy, sg_policy_path(setup->env), &subject,
	                                         &setup->has_policy_file, error)) {
		if (policy->mode == SG_MODE_ENFORCE)
			return false;
		SG_COPY(setup->marker.note, error->text); /* an observed job keeps its record */
	}
	for (int i = SG_FIRST_POLICY_SETTING; i < SG_SETTING_COUNT; i++)
		if (setup->settings.value[i] && !sg_policy_set(policy, sg_setting_names[i].option,
		                                               setup->settings.value[i], error))
			return fail_in_setting(setup, i, error);
	return true;
}

static bool read_settings(struct sg_job_setup *setup, struct sg_error *error)
{
	const char *job = setup->settings.value[SG_SET_JOB];
	struct sg_limits asked = {0};

	if (job && strlen(job) >= SG_JOB_ID_SIZE) {
		sg_error_set(error, "a job's name has at most %d bytes, and this one has %zu",
		             SG_JOB_ID_SIZE - 1, strlen(job));
		return fail_in_setting(setup, SG_SET_JOB, error);
	}
	for (int key = 0; key < SG_LIMIT_KEY_COUNT; key++) {
		const char *text = setup->settings.value[SG_SET_MEMORY + key];

		if (text && !sg_limits_parse(&asked, key, text, error))
			return fail_in_setting(setup, SG_SET_MEMORY + key, error);
		if (text && sg_limits_doubt(key, text, error))
			warn_of_setting(setup, SG_SET_MEMORY + key, error->text);
	}
	setup->asked = asked;
	return true;
}

static bool was_given_no_gpu(const struct sg_job_setup *setup)
{
	const char *const *settings = setup->settings.value;
	const char *list = settings[SG_SET_GPUS] ? settings[SG_SET_GPUS] : setup->assignment.gpus;

	return !settings[SG_SET_SLOT] && list && sg_names_mean_none(list);
}

static void describe_assignment(struct sg_job_setup *setup)
{
	const struct sg_assignment *assignment = &setup->assignment;

	if (assignment->scheduler)
		SG_FORMAT(setup->given_by, "%s=%s", assignment->variable,
		          assignment->gpus ? sg_env_get(setup->env, assignment->variable) ?: ""
		                           : assignment->slot);
	if (setup->settings.value[SG_SET_SLOT] || setup->settings.value[SG_SET_GPUS])
		format_setting(setup,
		               setup->settings.value[SG_SET_SLOT] ? SG_SET_SLOT : SG_SET_GPUS,
		               setup->assigned_by, sizeof setup->assigned_by);
	else
		SG_COPY(setup->assigned_by, setup->given_by);
}

static bool keep_given(struct sg_job_setup *setup, struct sg_error *error)
{
	if (setup->assignment.is_backfill || sg_limits_are_backfill(&setup->marker.policy.most))
		setup->marker.slot.limits.class = SG_BACKFILL;
	setup->given = setup->marker.slot;
	setup->given.gpus = (struct sg_gpus){0};
	SG_EACH_GPU(gpu, &setup->marker.slot.gpus)
		if (!sg_gpus_add(&setup->given.gpus, gpu))
			return SG_NO_MEMORY(error);
	return true;
}

static bool plan_schedulers_gpus(struct sg_job_setup *setup, struct sg_error *error)
{
	struct sg_slot *slot = &setup->marker.slot;

	if (!sg_slot_from_assignment(slot, &setup->site, &setup->assignment, error))
		return false;
	sg_allocation_narrow(&setup->allocation, slot);
	if (setup->assignment.uncapped_note && slot->gpus.count && !slot->limits.memory_ppm)
		SG_COPY(setup->marker.note, setup->assignment.uncapped_note);
	return true;
}

static bool plan_named_gpus(struct sg_job_setup *setup, struct sg_error *error)
{
	const char *name = setup->settings.value[SG_SET_SLOT];
	const char *list = setup->settings.value[SG_SET_GPUS];
	struct sg_slot *slot = &setup->marker.slot;

	if (name && list)
		return SG_FAIL(error,
		               "both a slot (%.64s) and a list of GPUs (%.64s) are given; "
		               "keep one",
		               name, list);
	if (name) {
		setup->has_wrong_setting = !sg_slot_from_name(slot, &setup->site, name, error);
		return !setup->has_wrong_setting;
	}
	if (list)
		return sg_slot_from_list(slot, &setup->site, list, error) ||
		       fail_in_setting(setup, SG_SET_GPUS, error);

	/* A pool's CPU slots are not in the map, and their jobs must run. */
	if (setup->assignment.scheduler && !slot->is_granted)
		SG_FORMAT(setup->marker.note,
		          "%s has no GPU: %s assigned none, and %s names none for it", slot->name,
		          setup->assignment.scheduler->name, setup->site.map.path);
	return true;
}

static bool has_settings_from(const struct sg_job_setup *setup, enum sg_setting first)
{
	for (int i = first; i < SG_FIRST_POLICY_SETTING; i++)
		if (setup->settings.value[i])
			return true;
	return false;
}

static bool plan_gpus(struct sg_job_setup *setup, struct sg_error *error)
{
	if (setup->assignment.scheduler && !plan_schedulers_gpus(setup, error))
		return false;
	if (setup->marker.slot.is_granted || !setup->starts_schedulers_job)
		return keep_given(setup, error) && plan_named_gpus(setup, error);

	/* Where the scheduler gives no GPUs, a setting that names them stands in for it. */
	setup->starts_own_job = has_settings_from(setup, SG_SET_JOB);
	SG_COPY(setup->given_by, setup->assigned_by);
	return plan_named_gpus(setup, error) && keep_given(setup, error);
}

static bool plan(struct sg_job_setup *setup, struct sg_error *error)
{
	struct sg_marker *marker = &setup->marker;

	if (!plan_policy(setup, error))
		return false;
	if (marker->policy.mode == SG_MODE_OFF)
		return true;
	if (!read_settings(setup, error))
		return false;
	if (was_given_no_gpu(setup) && !setup->settings.value[SG_SET_GPUS] &&
	    marker->policy.mode == SG_MODE_ENFORCE) {
		sg_gpus_free(&marker->slot.gpus); /* it may have started with a pilot's */
		return true;
	}
	if (marker->ledger_count + setup->starts_schedulers_job + setup->starts_own_job >
	    SG_MAX_NESTING)
		return SG_FAIL(error, "jobs nest at most %d deep", SG_MAX_NESTING);
	if (!sg_site_load(&setup->site, sg_map_path(setup->env), setup->complete_node, error) ||
	    !plan_gpus(setup, error))
		return false;
	if (marker->policy.amd_share == SG_AMD_CU_MASK && marker->policy.mode == SG_MODE_ENFORCE)
		sg_cu_mask_assign(&marker->slot, &setup->site);
	return true;
}

/* A payload is a job inside its pilot. If the pilot's marker is damaged, it gets no GPU. */
static void enter_pilot(struct sg_job_setup *setup)
{
	struct sg_marker *marker = &setup->marker;

	if (!sg_marker_decode(marker, setup->assignment.pilot)) {
		sg_marker_free(marker);
		marker->slot.is_granted = true;
	}
	setup->is_inside = true;
}

/* Nothing of another machine's job holds here. Only what it exported is kept, to be known again. */
static void read_foreign_marker(struct sg_job_setup *setup, const char *text)
{
	struct sg_marker foreign;

	sg_marker_decode(&foreign, text);
	setup->marker.exported = foreign.exported;
	foreign.exported = (struct sg_variables){0};
	sg_marker_free(&foreign);
}

/* As when a script sets SLURM_JOB_ID for a framework's sake, in a job that is not Slurm's. */
static bool is_imitation(const struct sg_assignment *assignment, const char *outer_marker)
{
	return !sg_env_get(assignment->env, assignment->variable) &&
	       !sg_marker_field(outer_marker, assignment->scheduler->job_variables[0].name);
}

/* A step that the job has started by itself stays in the job's record. */
static bool is_same_job(const struct sg_job_setup *setup, const char *outer_marker)
{
	const struct sg_scheduler *scheduler = setup->assignment.scheduler;
	const char *job = setup->assignment.job;

	if (!setup->is_inside || !*job)
		return false;
	if (scheduler->has_steps)
		return sg_marker_records(outer_marker, setup->env,
		                         scheduler->job_variables[0].name);
	return strcmp(job, setup->marker.job) == 0;
}

/* A job's own variables do not choose the site's policy, map and state directory. */
static void take_site_files(struct sg_job_setup *setup)
{
	struct sg_buffer changes = {0};

	for (int i = 0; i < SG_SITE_FILE_COUNT; i++) {
		SG_AUTO_FREE char *path = setup->assignment.site_files[i];

		setup->assignment.site_files[i] = NULL;
		if (path)
			sg_environment_note(&changes, "", sg_site_files[i].variable,
			                    *path ? path : NULL);
	}
	setup->site_env = changes.length ? sg_environment_apply(setup->env, &changes) : NULL;
	setup->env = setup->site_env ?: setup->env;
}

/* Returns whether anything gives this process a slot. */
static bool find_origin(struct sg_job_setup *setup, const struct sg_env_changes *changes)
{
	struct sg_assignment *assignment = &setup->assignment;
	const char *const *settings = setup->settings.value;
	bool names_gpus = settings[SG_SET_SLOT] || settings[SG_SET_GPUS];
	bool is_foreign = sg_marker_is_foreign(changes->marker);

	if (is_foreign) {
		read_foreign_marker(setup, changes->marker);
	} else if (changes->marker && (!changes->scheduler || changes->inside)) {
		setup->is_inside = sg_marker_decode(&setup->marker, changes->marker);
		if (!setup->is_inside)
			sg_marker_free(&setup->marker);
	}

	/* Variables that have not changed describe the outer job, or the other machine's. */
	if (changes->scheduler || !(setup->is_inside || is_foreign))
		sg_assignment_read(assignment, setup->env, changes->scheduler);
	take_site_files(setup);
	if (setup->is_inside && assignment->scheduler && is_imitation(assignment, changes->marker))
		*assignment = (struct sg_assignment){0};
	if (assignment->is_schedulers_script)
		return false;
	if (assignment->pilot && !setup->is_inside)
		enter_pilot(setup);
	if (assignment->scheduler)
		SG_COPY(setup->marker.slot.name, assignment->slot);
	SG_COPY(setup->given.name, setup->marker.slot.name);
	setup->starts_schedulers_job =
		assignment->scheduler && !is_same_job(setup, changes->marker);
	if (assignment->scheduler && assignment->scheduler->has_steps && !setup->is_inside) {
		sg_allocation_find(&setup->allocation, assignment);
		sg_allocation_inherit(&setup->allocation, assignment, changes->marker,
		                      &setup->settings);
	}
	setup->starts_own_job = has_settings_from(setup, 0) ||
	                        (setup->wants_record && !setup->starts_schedulers_job);
	setup->wants_record = setup->starts_schedulers_job || setup->starts_own_job;
	setup->keeps_gpus = setup->is_inside && !assignment->scheduler && !names_gpus;
	return setup->is_inside || assignment->scheduler || names_gpus;
}

static bool copy_outer_gpus(struct sg_job_setup *setup, struct sg_error *error)
{
	SG_EACH_GPU(gpu, &setup->marker.slot.gpus)
		if (!sg_gpus_add(&setup->outer_gpus, gpu))
			return SG_NO_MEMORY(error);
	return true;
}

enum sg_job_setup_outcome sg_job_setup_plan(struct sg_job_setup *setup)
{
	struct sg_marker *marker = &setup->marker;
	struct sg_error error;
	struct sg_env_changes changes;

	sg_marker_env_changes(setup->env, &changes);
	if (sg_marker_is_foreign(changes.marker))
		sg_settings_read(setup->env, &changes.settings); /* none was applied here */
	merge_settings(setup, &changes.settings);
	if (!find_origin(setup, &changes))
		return SG_NO_JOB;
	setup->first_depth = marker->ledger_count;
	describe_assignment(setup);

	bool is_planned = copy_outer_gpus(setup, &error) && plan(setup, &error);

	/* Of the limits that the map, an outer job and a setting give, the smallest holds. */
	sg_limits_narrow(&marker->slot.limits, &setup->asked);
	sg_limits_narrow(&marker->slot.limits, &setup->allocation.inherited.inner.limits);
	sg_limits_lower(&marker->slot.limits, &marker->policy.most);
	if (setup->asked.class == SG_OWNER && sg_limits_are_backfill(&marker->slot.limits))
		warn_of_setting(setup, SG_SET_CLASS,
		                "changes nothing: backfill cannot raise its class");
	if (is_planned)
		return SG_READY;

	sg_gpus_free(&marker->slot.gpus);
	setup->keeps_gpus = false;

	/* A broken map or policy must not stop a job that uses no GPU. */
	if (was_given_no_gpu(setup) && !setup->has_wrong_option)
		return SG_READY;
	SG_COPY(marker->note, error.text);
	return marker->policy.mode == SG_MODE_ENFORCE ? SG_REFUSED : SG_READY;
}

void sg_job_setup_free(struct sg_job_setup *setup)
{
	sg_marker_free(&setup->marker);
	sg_site_free(&setup->site);
	sg_gpus_free(&setup->outer_gpus);
	sg_gpus_free(&setup->given.gpus);
	sg_allocation_free(&setup->allocation);
	free(setup->assignment.pilot);
	setup->assignment.pilot = NULL;
	free(setup->site_env);
	setup->site_env = NULL;
}
