/* Finds what a process's environment says that its marker does not know. */
#include <string.h>

#include "core/base/trace.h"
#include "core/setup/marker.h"

#define OWN_PREFIX "SLOTGPU_"
#define HEAD_SIZE 8

/*
 * Every process of a job searches its whole environment for some twenty names. So an entry is first
 * ruled out by its first letter, and then by its head: the first eight letters, padded with zeros.
 */
struct env_entry {
	char head[HEAD_SIZE];
	const char *tail;
};

/* The values of a scheduler's job variables, and a bit for each name's first letter. */
struct job_values {
	uint64_t first_letters;
	const char *at[SG_MOST_JOB_VARIABLES];
};

static uint64_t letter_bit(char letter)
{
	return UINT64_C(1) << (letter & 63);
}

static void split_entry(const char *text, struct env_entry *entry)
{
	*entry = (struct env_entry){0};
#pragma GCC unroll 8
	for (int i = 0; i < HEAD_SIZE; i++) {
		if (!*text || *text == '=')
			break;
		entry->head[i] = *text++;
	}
	entry->tail = text;
}

/* Sets `*value` if this is the first entry with that name, which is padded with zeros too. */
static inline void take_if_named(const struct env_entry *entry, const char *name,
                                 const char **value)
{
	if (memcmp(entry->head, name, HEAD_SIZE) != 0)
		return;

	const char *rest = entry->tail;

	for (name += HEAD_SIZE; *name && *name == *rest; name++)
		rest++;
	if (!*name && *rest == '=' && !*value)
		*value = rest + 1;
}

static void take_entry(const char *text, struct job_values *values, struct sg_env_changes *changes)
{
	struct env_entry entry;

	split_entry(text, &entry);
	if (memcmp(entry.head, OWN_PREFIX, HEAD_SIZE) == 0) {
		take_if_named(&entry, SG_MARKER_VARIABLE, &changes->marker);
		take_if_named(&entry, SG_TRACE_VARIABLE, &changes->trace);
		take_if_named(&entry, SG_INSIDE_VARIABLE, &changes->inside);
		take_if_named(&entry, SG_UUIDS_VARIABLE, &changes->uuids);
		for (int i = 0; i < SG_SETTING_COUNT; i++)
			take_if_named(&entry, sg_setting_names[i].variable,
			              &changes->settings.value[i]);
		return;
	}
	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++)
		if (values[row].first_letters & letter_bit(*text))
			SG_EACH_JOB_VARIABLE(i, row)
				take_if_named(&entry, sg_schedulers[row]->job_variables[i].name,
				              &values[row].at[i]);
}

static void read_variables(char *const *env, struct job_values *values,
                           struct sg_env_changes *changes)
{
	uint64_t first_letters = letter_bit(OWN_PREFIX[0]);

	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++) {
		SG_EACH_JOB_VARIABLE(i, row)
			values[row].first_letters |=
				letter_bit(sg_schedulers[row]->job_variables[i].name[0]);
		first_letters |= values[row].first_letters;
	}
	for (; *env; env++)
		if (first_letters & letter_bit(**env))
			take_entry(*env, values, changes);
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
