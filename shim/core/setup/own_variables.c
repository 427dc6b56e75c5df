#include "core/setup/own_variables.h"

#include "core/base/system.h"
#include "core/gpu/export.h"
#include "core/setup/environment.h"

static bool is_same(const char *a, const char *b)
{
	return a && b && strcmp(a, b) == 0;
}

/* Where no vendor's runtime may see a GPU, CUDA's variable says so to all of them. */
static enum sg_variable driver_variable(const struct sg_gpus *slot)
{
	bool has_cards = slot->count && slot->at[0].vendor != SG_OPENCL;

	return has_cards ? sg_vendor(slot->at[0].vendor)->driver_variable : SG_CUDA_VISIBLE;
}

bool sg_own_is_copied(const struct sg_marker *marker, enum sg_variable variable, const char *value)
{
	const struct sg_gpus *slot = &marker->slot.gpus;

	return slot->count && (is_same(value, marker->lists[SG_LIST_GIVEN]) ||
	                       (is_same(value, marker->lists[SG_LIST_WHOLE]) &&
	                        !sg_visibility_fits(slot, variable, value)));
}

const char *sg_own_meaning(const struct sg_marker *marker, enum sg_variable variable,
                           const char *value)
{
	bool is_tasks = variable == driver_variable(&marker->slot.gpus) &&
	                is_same(value, marker->lists[SG_LIST_GIVEN]);

	if (!sg_own_is_copied(marker, variable, value))
		return value;
	return is_tasks ? marker->lists[SG_LIST_RANK] : NULL;
}

void sg_own_variables(const struct sg_marker *marker, char *const *env, struct sg_variables *own)
{
	sg_visibility_own(env, &marker->exported, own);
	for (enum sg_variable i = 0; i < SG_VARIABLE_COUNT; i++)
		own->value[i] = sg_own_meaning(marker, i, own->value[i]);
}

/* ---- Numbers ---- */

void sg_own_add_numbers(struct sg_buffer *out, const struct sg_gpus *slot,
                        const struct sg_visible *visible, enum sg_variable variable)
{
	bool is_lower =
		variable == driver_variable(slot) || (int)variable == visible->lower_variable;
	const struct sg_pick *pick =
		(int)variable == visible->upper_variable ? &visible->program : &visible->driver;

	for (int i = 0; i < pick->count; i++)
		sg_buffer_add(out, "%s%d", i ? "," : "",
		              is_lower ? pick->at[i] : sg_pick_find(&visible->driver, pick->at[i]));
}

static void note_numbers(struct sg_buffer *changes, const struct sg_gpus *slot,
                         const struct sg_visible *visible, enum sg_variable variable)
{
	sg_buffer_add(changes, "%s=", sg_variable_names[variable]);
	sg_own_add_numbers(changes, slot, visible, variable);
	sg_buffer_add(changes, "%c", '\0');
}

/* ---- The names of GPUs in a process without the shim ---- */

/* The name ends at a comma. It is "" if it is not known. */
static const char *bare_name(const struct sg_marker *marker, int position)
{
	const char *name = marker->lists[SG_LIST_BARE];

	if (!name)
		return marker->slot.gpus.at[position].uuid;
	while (position && *name)
		position -= *name++ == ',';
	return name;
}

/* The position in the slot of the list's first GPU, or SG_UNKNOWN. */
static int find_bare_name(const struct sg_marker *marker, const char *list)
{
	size_t length = strcspn(list, ",");

	for (int i = 0; i < marker->slot.gpus.count && length; i++) {
		const char *name = bare_name(marker, i);

		if (strcspn(name, ",") == length && strncmp(name, list, length) == 0)
			return i;
	}
	return SG_UNKNOWN;
}

/* `value` is the job's own in the driver's variable. The others apply on top of it, as they are. */
static void note_bare_names(const struct sg_marker *marker, const char *value,
                            struct sg_buffer *changes)
{
	const struct sg_gpus *slot = &marker->slot.gpus;
	struct sg_variables only = {0};
	struct sg_visible visible;

	only.value[driver_variable(slot)] = value;
	sg_visibility_resolve(slot, &only, SG_READ_DRIVER, marker->policy.guard == SG_GUARD_FOLD,
	                      &visible);

	const struct sg_pick *pick = &visible.driver;
	bool has_cards = pick->count && slot->at[0].vendor != SG_OPENCL;

	sg_buffer_add(changes, "%s=%s", sg_variable_names[driver_variable(slot)],
	              has_cards ? "" : SG_NO_GPU);
	for (int i = 0; i < pick->count && has_cards; i++) {
		const char *name = bare_name(marker, pick->at[i]);

		sg_buffer_add(changes, "%s%.*s", i ? "," : "", (int)strcspn(name, ","), name);
	}
	sg_buffer_add(changes, "%c", '\0');
	if (has_cards)
		sg_environment_note(changes, "", SG_UUIDS_VARIABLE, "1");
}

void sg_own_rewrite(const struct sg_marker *marker, char *const *env, bool may_be_bare,
                    struct sg_buffer *changes)
{
	const struct sg_gpus *slot = &marker->slot.gpus;
	bool fold = marker->policy.guard == SG_GUARD_FOLD, has_folded = false;
	struct sg_variables own;
	struct sg_visible visible;

	sg_own_variables(marker, env, &own);
	sg_visibility_resolve(slot, &own, SG_READ_RUNTIME, fold, &visible);
	for (enum sg_variable i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *value = sg_env_get(env, sg_variable_names[i]);
		bool is_folded = fold && visible.out_of_range[i].found && visible.program.count;
		bool is_copied = sg_own_is_copied(marker, i, value) && visible.program.count &&
		                 !is_same(value, marker->exported.value[i]);
		bool holds_uuids = value && !is_copied && sg_is_uuid_list(value) &&
		                   sg_visibility_fits(slot, i, value);

		if (may_be_bare && i == driver_variable(slot) && !holds_uuids)
			note_bare_names(marker, own.value[i], changes);
		else if (is_folded || is_copied)
			note_numbers(changes, slot, &visible, i);
		if (is_folded && !has_folded)
			sg_buffer_add(changes, SG_FOLDED_VARIABLE "=%s=%s%c", sg_variable_names[i],
			              value, '\0');
		has_folded |= is_folded;
	}
}

void sg_own_restore(const struct sg_marker *marker, char *const *env, struct sg_buffer *changes)
{
	const struct sg_gpus *slot = &marker->slot.gpus;
	enum sg_variable variable = driver_variable(slot);
	const char *list = sg_env_get(env, sg_variable_names[variable]);
	struct sg_visible visible = {.lower_variable = (int)variable, .upper_variable = SG_UNKNOWN};
	struct sg_pick *pick = &visible.driver;
	bool is_in_order = true;

	sg_environment_note(changes, "", SG_UUIDS_VARIABLE, NULL);
	for (; list && *list; list += *list == ',') {
		int position = find_bare_name(marker, list);

		/* Something in between has made a choice of its own. */
		if (position == SG_UNKNOWN || pick->count > SG_MAX_GPUS)
			return;
		is_in_order &= position == pick->count;
		pick->at[pick->count++] = (uint8_t)position;
		list += strcspn(list, ",");
	}
	if (pick->count && is_in_order && pick->count == slot->count)
		sg_environment_note(changes, "", sg_variable_names[variable],
		                    marker->exported.value[variable]);
	else if (pick->count)
		note_numbers(changes, slot, &visible, variable);
}
