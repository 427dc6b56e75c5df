#include "core/setup/environment.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/marker.h"

const char *const sg_container_prefixes[] = {"APPTAINERENV_", "SINGULARITYENV_", NULL};

/* The entry's name if it is one that entering a job replaces, else NULL. */
static const char *replaced_name(const char *entry)
{
	for (int i = 0; i <= SG_VARIABLE_COUNT; i++) {
		const char *name =
			i < SG_VARIABLE_COUNT ? sg_variable_names[i] : SG_MARKER_VARIABLE;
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

#define EACH_CHANGE(change, text, size) \
	for (char *(change) = (text); (change) < (text) + (size); (change) += strlen(change) + 1)

static bool is_changed(const char *entry, char *text, size_t size)
{
	EACH_CHANGE(change, text, size) {
		size_t length = strcspn(change, "=");

		if (*entry == *change && strncmp(entry, change, length) == 0 &&
		    entry[length] == '=')
			return true;
	}
	return false;
}

char **sg_environment_apply(char *const *env, struct sg_buffer *changes)
{
	size_t size = changes->length, room = 1, count = 0;
	SG_AUTO_FREE char *text = sg_buffer_take(changes);

	if (!text)
		return NULL;
	for (char *const *entry = env; *entry; entry++)
		room++;
	EACH_CHANGE(change, text, size)
		room++;

	char **built = calloc(1, room * sizeof *built + size);

	if (!built)
		return NULL;

	char *kept = memcpy(built + room, text, size);

	for (char *const *entry = env; *entry; entry++)
		if (!is_changed(*entry, kept, size))
			built[count++] = *entry;
	EACH_CHANGE(change, kept, size)
		if (strchr(change, '='))
			built[count++] = change;
	return built;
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
