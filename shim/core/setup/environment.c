#include "core/setup/environment.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/marker.h"

const char *const sg_container_prefixes[] = {"APPTAINERENV_", "SINGULARITYENV_", NULL};

/* The entry's name if it is one that entering a job replaces or removes, else NULL. */
static const char *replaced_name(const char *entry)
{
	static const char own_names[][16] = {SG_MARKER_VARIABLE, SG_INSIDE_VARIABLE,
	                                     SG_UUIDS_VARIABLE};

	for (size_t i = 0; i < SG_VARIABLE_COUNT + SG_COUNT(own_names); i++) {
		const char *name = i < SG_VARIABLE_COUNT ? sg_variable_names[i]
		                                         : own_names[i - SG_VARIABLE_COUNT];
		const char *rest = sg_skip_prefix(entry, name);

		if (rest && *rest == '=')
			return name;
	}
	return NULL;
}

void sg_environment_note(struct sg_buffer *changes, const char *prefix, const char *name,
                         const char *value)
{
	sg_buffer_add(changes, "%s%s%s%s%c", prefix, name, value ? "=" : "", value ?: "", '\0');
}

#define EACH_CHANGE(change, changes)                                                            \
	for (char *(change) = (changes)->data; (change) != (changes)->data + (changes)->length; \
	     (change) += strlen(change) + 1)

static bool is_changed(const char *entry, const struct sg_buffer *changes)
{
	EACH_CHANGE(change, changes) {
		if (*entry != *change)
			continue;

		size_t length = strcspn(change, "=");

		if (strncmp(entry, change, length) == 0 && entry[length] == '=')
			return true;
	}
	return false;
}

size_t sg_environment_count(char *const *env, const struct sg_buffer *changes)
{
	size_t count = 1;

	for (; *env; env++)
		count++;
	EACH_CHANGE(change, changes)
		count++;
	return count;
}

char **sg_environment_merge(char *const *env, const struct sg_buffer *changes, char **entries)
{
	char **next = entries;

	for (; *env; env++)
		if (!is_changed(*env, changes))
			*next++ = *env;
	EACH_CHANGE(change, changes)
		if (strchr(change, '='))
			*next++ = change;
	*next = NULL;
	return entries;
}

char **sg_environment_apply(char *const *env, struct sg_buffer *changes)
{
	struct sg_buffer kept = {.length = changes->length};
	SG_AUTO_FREE char *text = kept.data = sg_buffer_take(changes);
	size_t count = text ? sg_environment_count(env, &kept) : 0;
	char **built = text ? malloc(count * sizeof *built + kept.length) : NULL;

	if (!built)
		return NULL;
	kept.data = memcpy(built + count, text, kept.length);
	return sg_environment_merge(env, &kept, built);
}

char **sg_environment_build(char *const *env, const char *marker,
                            const struct sg_variables *variables)
{
	struct sg_buffer changes = {0};

	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *name = sg_variable_names[i], *old = sg_env_get(env, name);

		sg_environment_note(&changes, "", name, variables->value[i]);

		/* HTCondor has copied the scheduler's value for Apptainer, and the copy follows. */
		for (const char *const *prefix = sg_container_prefixes; *prefix && old; prefix++) {
			char copy[64];

			SG_FORMAT(copy, "%s%s", *prefix, name);

			const char *copied = sg_env_get(env, copy);

			if (copied && strcmp(old, copied) == 0)
				sg_environment_note(&changes, *prefix, name, variables->value[i]);
		}
	}
	sg_environment_note(&changes, "", SG_INSIDE_VARIABLE, NULL);
	sg_environment_note(&changes, "", SG_UUIDS_VARIABLE, NULL);
	sg_buffer_add(&changes, "%s%c", marker, '\0');
	return sg_environment_apply(env, &changes);
}

void sg_environment_update_original(char **original, char *const *built)
{
	for (; *original; original++) {
		const char *name = replaced_name(*original);

		if (!name)
			continue;

		/* An entry that has to go becomes the marker, which may be there twice. */
		if (!sg_env_get(built, name))
			name = SG_MARKER_VARIABLE;
		*original = (char *)sg_env_get(built, name) - strlen(name) - 1;
	}
}
