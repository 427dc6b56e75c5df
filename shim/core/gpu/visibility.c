#include "core/gpu/visibility.h"

#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/names.h"

struct list_entry {
	enum { END, NUMBER, UUID, NONSENSE } kind;
	uint64_t number;
};

struct list_reader {
	const struct sg_gpus *slot;
	struct sg_pick among;
	enum sg_dialect dialect;
	bool fold;
};

void sg_pick_all(struct sg_pick *pick, int count)
{
	for (pick->count = 0; pick->count < count; pick->count++)
		pick->at[pick->count] = (uint8_t)pick->count;
}

int sg_pick_find(const struct sg_pick *pick, int position)
{
	for (int i = 0; i < pick->count; i++)
		if (pick->at[i] == position)
			return i;
	return SG_UNKNOWN;
}

/* Reading stops at a repeat, so only the last entry can be one. */
bool sg_pick_has_repeat(const struct sg_pick *pick)
{
	return pick->count && sg_pick_find(pick, pick->at[pick->count - 1]) != pick->count - 1;
}

static struct list_entry classify(enum sg_dialect dialect, char *text)
{
	struct list_entry entry = {NUMBER, 0};

	if (dialect == SG_LIKE_ROCR)
		text = sg_trim(text);
	if (sg_skip_prefix(text, "GPU-") ||
	    (dialect == SG_LIKE_LIBCUDA && sg_skip_prefix(text, "MIG-")))
		return (struct list_entry){UUID, 0};
	if (dialect != SG_LIKE_HIP)
		text += strspn(text, " \t+");
	if (!*text || *text == '-' || sg_names_mean_none(text))
		return (struct list_entry){END, 0};

	const char *rest = sg_scan_number(text, &entry.number);

	/* libcuda ignores what follows a number, and HIP wants it exactly as it would print it. */
	if (!rest || (*rest && dialect != SG_LIKE_LIBCUDA) ||
	    (dialect == SG_LIKE_HIP && text[0] == '0' && text[1]))
		entry.kind = NONSENSE;
	return entry;
}

static int find_uuid(const struct list_reader *reader, char *text)
{
	int found = SG_UNKNOWN;

	text = sg_trim(text);
	for (int i = 0; i < reader->among.count; i++) {
		const char *uuid = reader->slot->at[reader->among.at[i]].uuid;

		if (!sg_uuid_starts_with(uuid, text))
			continue;
		if (reader->dialect == SG_LIKE_HIP)
			return i;
		if (found != SG_UNKNOWN)
			return SG_UNKNOWN;
		found = i;
	}
	return found;
}

/* An index wraps around. A foreign UUID says nothing of a place, so it gets the first free one. */
static int folded(const struct list_reader *reader, struct list_entry entry,
                  const struct sg_pick *pick)
{
	if (entry.kind == NUMBER)
		return (int)(entry.number % (uint64_t)reader->among.count);
	for (int i = 0; i < reader->among.count; i++)
		if (sg_pick_find(pick, reader->among.at[i]) == SG_UNKNOWN)
			return i;
	return 0;
}

/* Returns whether the list goes on. */
static bool read_entry(const struct list_reader *reader, char *text, struct list_entry entry,
                       struct sg_pick *pick, struct sg_out_of_range *out_of_range)
{
	int choices = reader->among.count, index = SG_UNKNOWN;

	if (entry.kind == UUID)
		index = find_uuid(reader, text);
	else if (entry.kind == NUMBER && entry.number < (uint64_t)choices)
		index = (int)entry.number;

	if (index == SG_UNKNOWN) {
		if (!out_of_range->found) {
			*out_of_range = (struct sg_out_of_range){.found = true, .choices = choices};
			SG_COPY(out_of_range->entry, text);
		}
		if (!reader->fold || !choices || entry.kind == NONSENSE)
			return false;
		index = folded(reader, entry, pick);
	}

	bool repeats = sg_pick_find(pick, reader->among.at[index]) != SG_UNKNOWN;

	if (repeats && (reader->dialect == SG_LIKE_HIP || out_of_range->found))
		return true;
	if (!repeats || reader->dialect == SG_LIKE_LIBCUDA)
		pick->at[pick->count++] = reader->among.at[index];
	return !repeats;
}

static void read_list(const struct list_reader *reader, const char *value, struct sg_pick *pick,
                      struct sg_out_of_range *out_of_range)
{
	char text[2 * SG_UUID_SIZE];
	int first_kind = SG_UNKNOWN;

	pick->count = 0;
	for (;; value++) {
		size_t length = strcspn(value, ",");

		sg_copy(text, length < sizeof text ? length + 1 : sizeof text, value);
		value += length;

		struct list_entry entry = classify(reader->dialect, text);

		if (first_kind == SG_UNKNOWN)
			first_kind = (int)entry.kind;
		if (entry.kind == END ||
		    (reader->dialect == SG_LIKE_LIBCUDA && (int)entry.kind != first_kind))
			return;
		if (!read_entry(reader, text, entry, pick, out_of_range) || !*value)
			return;
	}
}

static enum sg_dialect dialect_of(const struct sg_gpus *slot, enum sg_variable variable)
{
	const struct sg_vendor_row *vendor = sg_vendor(slot->at[0].vendor);

	return variable == vendor->driver_variable ? vendor->driver_dialect : SG_LIKE_HIP;
}

int sg_visibility_first_set(const struct sg_variables *own, const int *variables)
{
	while (*variables != SG_UNKNOWN && !own->value[*variables])
		variables++;
	return *variables;
}

static void apply(const struct sg_gpus *slot, const struct sg_variables *own, int variable,
                  bool fold, struct sg_visible *visible)
{
	if (variable == SG_UNKNOWN)
		return;

	struct list_reader reader = {slot, visible->program, dialect_of(slot, variable), fold};

	read_list(&reader, own->value[variable], &visible->program,
	          &visible->out_of_range[variable]);
}

void sg_visibility_resolve(const struct sg_gpus *slot, const struct sg_variables *own,
                           enum sg_reader reader, bool fold, struct sg_visible *visible)
{
	*visible = (struct sg_visible){.lower_variable = SG_UNKNOWN, .upper_variable = SG_UNKNOWN};
	if (!slot->count)
		return;

	const struct sg_vendor_row *vendor = sg_vendor(slot->at[0].vendor);

	visible->lower_variable = SG_FIRST_SET(own, (int)vendor->driver_variable);
	if (vendor->choose_variables)
		vendor->choose_variables(own, reader, visible);
	sg_pick_all(&visible->program, slot->count);
	apply(slot, own, visible->lower_variable, fold, visible);
	visible->driver = visible->program;
	apply(slot, own, visible->upper_variable, fold, visible);
}

/* How many GPUs the variable picks on its own. */
static int count_picked(const struct sg_gpus *slot, enum sg_variable variable, const char *value,
                        struct sg_out_of_range *out_of_range)
{
	if (!slot->count)
		return 0;

	struct list_reader reader = {.slot = slot, .dialect = dialect_of(slot, variable)};
	struct sg_pick pick;

	sg_pick_all(&reader.among, slot->count);
	read_list(&reader, value, &pick, out_of_range);
	return sg_pick_has_repeat(&pick) ? 0 : pick.count;
}

bool sg_visibility_fits(const struct sg_gpus *slot, enum sg_variable variable, const char *value)
{
	struct sg_out_of_range out_of_range = {0};

	return count_picked(slot, variable, value, &out_of_range) && !out_of_range.found;
}

bool sg_visibility_covers(const struct sg_gpus *slot, enum sg_variable variable, const char *value)
{
	return count_picked(slot, variable, value, &(struct sg_out_of_range){0}) == slot->count;
}

bool sg_visibility_is_read(const struct sg_gpus *slot, enum sg_variable variable)
{
	struct sg_variables only = {0};
	struct sg_visible visible;

	only.value[variable] = "";
	sg_visibility_resolve(slot, &only, SG_READ_RUNTIME, false, &visible);
	return !visible.program.count;
}

bool sg_is_uuid_list(const char *value)
{
	return sg_skip_prefix(value, "GPU-") || sg_skip_prefix(value, "MIG-");
}

void sg_visibility_own(char *const *env, const struct sg_variables *exported,
                       struct sg_variables *own)
{
	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *value = sg_env_get(env, sg_variable_names[i]);
		bool is_ours =
			value && exported->value[i] && strcmp(value, exported->value[i]) == 0;

		own->value[i] = is_ours ? NULL : value;
	}
}
