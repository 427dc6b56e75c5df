#include "core/child/child.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/child/unseen.h"
#include "core/setup/environment.h"
#include "core/setup/own_variables.h"

#define PRELOAD "LD_PRELOAD"
#define SEPARATORS ": "
#define MOST_CHANGES 16
#define NAME_BYTES 32 /* for a change's name, and its value if that is short */

#define EACH_PRELOAD(entry, length, list)                                                 \
	for (const char *(entry) = (list);                                                \
	     (entry) += strspn(entry, SEPARATORS), (length) = strcspn(entry, SEPARATORS); \
	     (entry) += (length))

/* ---- LD_PRELOAD ---- */

/* Where a name is there twice, glibc's loader takes the last, and getenv the first. */
static const char *last_value(char *const *env, const char *name, int *count)
{
	const char *found = "";

	for (*count = 0; *env; env++) {
		const char *rest = sg_skip_prefix(*env, name);

		if (rest && *rest == '=') {
			found = rest + 1;
			++*count;
		}
	}
	return found;
}

/* This copy of the shim, or any other. */
static bool is_shim(const struct sg_child *child, const char *entry, size_t length)
{
	const char *slash = memrchr(entry, '/', length);

	return (strncmp(entry, child->parent.library, length) == 0 &&
	        !child->parent.library[length]) ||
	       sg_skip_prefix(slash ? slash + 1 : entry, "libslotgpu.so");
}

static bool can_load(const char *entry, size_t length)
{
	char path[sg_min(length + 1, PATH_MAX)];

	sg_copy(path, sizeof path, entry);
	return *path == '/' && strcspn(path, SEPARATORS) == length && access(path, R_OK) == 0;
}

/* Whether the list names a shim, and none that the loader would complain of. */
static bool has_shim(const struct sg_child *child)
{
	int count, found = 0;
	size_t length;

	EACH_PRELOAD(entry, length, last_value(child->env, PRELOAD, &count))
	{
		if (!is_shim(child, entry, length))
			continue;
		if (!can_load(entry, length))
			return false;
		found++;
	}
	return found && count == 1;
}

/* The shim, unless the child is bare, and then the job's own preloads. */
static void note_preloads(const struct sg_child *child, struct sg_buffer *changes)
{
	const char *separator = child->is_bare ? "=" : ":";
	size_t length;
	int count;

	sg_buffer_add(changes, PRELOAD "%s%s", child->is_bare ? "" : "=",
	              child->is_bare ? "" : child->parent.library);
	EACH_PRELOAD(entry, length, last_value(child->env, PRELOAD, &count))
	{
		if (is_shim(child, entry, length))
			continue;
		sg_buffer_add(changes, "%s%.*s", separator, (int)length, entry);
		separator = ":";
	}
	sg_buffer_add(changes, "%c", '\0');
}

/* ---- The plan ---- */

/* Returns why the child will be bare although it could use a GPU, or NULL. */
static const char *judge_loading(struct sg_child *child, enum sg_executable_kind kind)
{
	const char *leave = sg_env_setting(child->env, SG_LEAVE_VARIABLE);

	child->leaves = leave && strcmp(leave, "0") != 0;
	child->has_shim = has_shim(child);
	child->is_bare = child->leaves || kind == SG_EXECUTABLE_OTHER_MACHINE ||
	                 !(child->has_shim ||
	                   can_load(child->parent.library, strlen(child->parent.library)));
	child->may_be_bare = child->is_bare || kind == SG_EXECUTABLE_NO_PRELOAD;
	if (!child->is_bare || kind == SG_EXECUTABLE_MISSING)
		return NULL;
	return child->leaves ? "left the job through " SG_LEAVE_VARIABLE
	       : kind == SG_EXECUTABLE_OTHER_MACHINE
	               ? "is built for another processor than slotgpu"
	               : "was started where libslotgpu.so cannot be read";
}

static void compare_with_marker(struct sg_child *child, const char *marker)
{
	int count;
	const char *found = last_value(child->env, SG_MARKER_VARIABLE, &count);

	child->has_marker = count == 1 && strcmp(found, marker) == 0;
	child->has_other_job = sg_marker_changed_scheduler(marker, child->env);
	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *name = sg_variable_names[i], *value = sg_env_get(child->env, name);

		if (value && !sg_marker_field_equals(sg_marker_field(marker, name), value)) {
			child->has_own_variables = true;
			child->change_bytes += strlen(value);
		}
	}
}

size_t sg_child_plan(struct sg_child *child, const struct sg_parent *parent,
                     const struct sg_executable *executable, char *const *env)
{
	static char *const empty[1];
	const char *marker = parent->marker;

	*child = (struct sg_child){*parent, .env = env ?: empty};

	const char *reason = judge_loading(child, sg_executable_kind(executable));
	int count;

	if (reason)
		sg_unseen_child(marker, *executable->path ? executable->path : "a program", reason);
	compare_with_marker(child, marker);
	if (child->has_shim && child->has_marker && !child->may_be_bare && !child->has_other_job &&
	    !child->has_own_variables)
		return 0;

	/* A marker is longer than all the lists of its GPUs that a child can get, taken together.
	 */
	child->marker_bytes = sg_round_up(sg_marker_room(marker), sizeof(void *));
	child->change_bytes = sg_round_up(child->change_bytes + 2 * strlen(marker) +
	                                          strlen(child->parent.library) +
	                                          strlen(last_value(child->env, PRELOAD, &count)) +
	                                          (size_t)MOST_CHANGES * NAME_BYTES,
	                                  sizeof(void *));
	return child->marker_bytes + child->change_bytes +
	       (sg_environment_count(child->env, &(struct sg_buffer){0}) + MOST_CHANGES) *
	               sizeof(char *);
}

static void note_variables(const struct sg_child *child, void *room, struct sg_buffer *changes)
{
	struct sg_marker marker;

	if (sg_marker_decode_in(&marker, child->parent.marker, room) &&
	    marker.policy.mode == SG_MODE_ENFORCE)
		sg_own_rewrite(&marker, child->env, child->may_be_bare, changes);
}

char **sg_child_environment(const struct sg_child *child, void *room)
{
	struct sg_buffer changes = {.data = (char *)room + child->marker_bytes,
	                            .capacity = child->change_bytes,
	                            .is_fixed = true};

	if (child->is_bare || !child->has_shim)
		note_preloads(child, &changes);
	if (child->leaves) {
		sg_environment_note(&changes, "", SG_MARKER_VARIABLE, NULL);
		sg_environment_note(&changes, "", SG_LEAVE_VARIABLE, NULL);
	} else if (!child->has_marker) {
		sg_environment_note(&changes, "", SG_MARKER_VARIABLE, child->parent.marker);
	}
	if (child->has_other_job && !child->leaves)
		sg_environment_note(&changes, "", SG_INSIDE_VARIABLE, "1");
	if (child->has_own_variables || child->may_be_bare)
		note_variables(child, room, &changes);
	if (!changes.length)
		return (char **)child->env;
	return sg_environment_merge(child->env, &changes,
	                            (void *)(changes.data + changes.capacity));
}
