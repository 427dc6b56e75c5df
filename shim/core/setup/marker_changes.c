/* Finds what a process's environment says that its marker does not know. */
#include <string.h>

#include "core/base/trace.h"
#include "core/setup/marker.h"

#define OWN_PREFIX "SLOTGPU_"

/*
 * Every process of a job searches its whole environment for some twenty names. So an entry is first
 * ruled out by its first letter, and then by its first letter and its ninth, which follows prefixes
 * such as _CONDOR_ and SLOTGPU_. Most of a scheduler's many variables go no further.
 */
#define KEY_AT 8

struct filter {
	uint64_t first_letters, keys;
};

/* The values of a scheduler's job variables. */
struct job_values {
	const char *at[SG_MOST_JOB_VARIABLES];
};

static inline uint64_t letter_bit(char letter)
{
	return UINT64_C(1) << (letter & 63);
}

static inline bool reaches_key(const char *text)
{
#pragma GCC unroll 8
	for (int i = 1; i < KEY_AT; i++)
		if (!text[i])
			return false;
	return true;
}

/* Sets `*value` if this is the first entry with that name, which is longer than KEY_AT. */
static inline void take_if_named(const char *entry, const char *name, const char **value)
{
	if (entry[KEY_AT] != name[KEY_AT] || memcmp(entry, name, KEY_AT) != 0)
		return;
	for (entry += KEY_AT, name += KEY_AT; *name && *name == *entry; name++)
		entry++;
	if (!*name && *entry == '=' && !*value)
		*value = entry + 1;
}

static void take_own(const char *entry, struct sg_env_changes *changes)
{
	take_if_named(entry, SG_MARKER_VARIABLE, &changes->marker);
	take_if_named(entry, SG_TRACE_VARIABLE, &changes->trace);
	take_if_named(entry, SG_INSIDE_VARIABLE, &changes->inside);
	take_if_named(entry, SG_UUIDS_VARIABLE, &changes->uuids);
	for (int i = 0; i < SG_SETTING_COUNT; i++)
		take_if_named(entry, sg_setting_names[i].variable, &changes->settings.value[i]);
}

static void read_variables(char *const *env, struct job_values *values,
                           struct sg_env_changes *changes)
{
	struct filter filters[SG_SCHEDULER_COUNT] = {0};
	uint64_t first_letters = letter_bit(OWN_PREFIX[0]);

	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++) {
		SG_EACH_JOB_VARIABLE(i, row) {
			filters[row].first_letters |=
				letter_bit(sg_schedulers[row]->job_variables[i].name[0]);
			filters[row].keys |=
				letter_bit(sg_schedulers[row]->job_variables[i].name[KEY_AT]);
		}
		first_letters |= filters[row].first_letters;
	}
	for (const char *entry; (entry = *env); env++) {
		if (!(first_letters & letter_bit(*entry)) || !*entry || !reaches_key(entry))
			continue;
		if (memcmp(entry, OWN_PREFIX, KEY_AT) == 0) {
			take_own(entry, changes);
			continue;
		}
		for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++)
			if (filters[row].first_letters & letter_bit(*entry) &&
			    filters[row].keys & letter_bit(entry[KEY_AT]))
				SG_EACH_JOB_VARIABLE(i, row)
					take_if_named(entry,
					              sg_schedulers[row]->job_variables[i].name,
					              &values[row].at[i]);
	}
}

/* A variable that is missing has not changed: containers drop variables. */
static const struct sg_scheduler *changed_scheduler(const char *marker,
                                                    const struct job_values *values)
{
	const char *previous = marker;

	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++) {
		SG_EACH_JOB_VARIABLE(i, row) {
			const struct sg_job_variable *variable =
				&sg_schedulers[row]->job_variables[i];
			const char *value = values[row].at[i];

			if (!value || !(value = sg_job_variable_part(variable, value)))
				continue;

			/* The fields are usually in this order, so search on from the last. */
			previous = sg_marker_field(previous, variable->name)
			                   ?: sg_marker_field(marker, variable->name);
			if (previous ? !sg_marker_field_equals(previous, value)
			             : !marker || !variable->is_optional)
				return sg_schedulers[row];
		}
	}
	return NULL;
}

const struct sg_scheduler *sg_marker_changed_scheduler(const char *text, char *const *env)
{
	struct job_values values[SG_SCHEDULER_COUNT] = {0};

	read_variables(env, values, &(struct sg_env_changes){0});
	return changed_scheduler(text, values);
}

void sg_marker_env_changes(char *const *env, struct sg_env_changes *changes)
{
	struct job_values values[SG_SCHEDULER_COUNT] = {0};

	*changes = (struct sg_env_changes){0};
	read_variables(env, values, changes);
	if (changes->marker && !*changes->marker)
		changes->marker = NULL;
	changes->scheduler = changed_scheduler(changes->marker, values);
	changes->any = changes->scheduler != NULL;

	/* A new job of the scheduler's applies every setting again. */
	const char *applied = changes->scheduler && !changes->inside ? NULL : changes->marker;

	for (int i = 0; i < SG_SETTING_COUNT; i++) {
		const char **value = &changes->settings.value[i];

		if (*value &&
		    (!**value ||
		     sg_marker_field_equals(sg_marker_field(applied, sg_setting_names[i].variable),
		                            *value)))
			*value = NULL;
		changes->any |= *value != NULL;
	}
}
