#include "core/gpu/visibility.h"

#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/names.h"

const char sg_variable_names[SG_VARIABLE_COUNT][24] = {
	[SG_CUDA_VISIBLE] = "CUDA_VISIBLE_DEVICES",
	[SG_HIP_VISIBLE] = "HIP_VISIBLE_DEVICES",
	[SG_ROCR_VISIBLE] = "ROCR_VISIBLE_DEVICES",
	[SG_ORDINAL] = "GPU_DEVICE_ORDINAL",
};

/* The runtimes agree that a bad entry ends the list, and differ in what is bad. */
enum dialect { LIBCUDA, ROCR, HIP };

struct entry {
	enum { END, NUMBER, UUID, NONSENSE } kind;
	uint64_t number;
};

struct list_reader {
	const struct sg_gpus *slot;
	struct sg_pick among;
	enum dialect dialect;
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

static struct entry classify(enum dialect dialect, char *text)
{
	struct entry entry = {NUMBER, 0};

	if (dialect == ROCR)
		text = sg_trim(text);
	if (sg_skip_prefix(text, "GPU-") || (dialect == LIBCUDA && sg_skip_prefix(text, "MIG-")))
		return (struct entry){UUID, 0};
	if (dialect != HIP)
		text += strspn(text, " \t+");
	if (!*text || *text == '-' || sg_names_mean_none(text))
		return (struct entry){END, 0};

	const char *rest = sg_scan_number(text, &entry.number);

	/* libcuda ignores what follows a number, and HIP wants it exactly as it would print it. */
	if (!rest || (*rest && dialect != LIBCUDA) || (dialect == HIP && text[0] == '0' && text[1]))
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
		if (reader->dialect == HIP)
			return i;
		if (found != SG_UNKNOWN)
			return SG_UNKNOWN;
		found = i;
	}
	return found;
}

/* An index wraps around. A foreign UUID says nothing of a place, so it gets the first free one. */
static int folded(const struct list_reader *reader, struct entry entry, const struct sg_pick *pick)
{
	if (entry.kind == NUMBER)
		return (int)(entry.number % (uint64_t)reader->among.count);
	for (int i = 0; i < reader->among.count; i++)
		if (sg_pick_find(pick, reader->among.at[i]) == SG_UNKNOWN)
			return i;
	return 0;
}

/* Returns whether the list goes on. */
static bool read_entry(const struct list_reader *reader, char *text, struct entry entry,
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

	if (repeats && (reader->dialect == HIP || out_of_range->found))
		return true;
	if (!repeats || reader->dialect == LIBCUDA)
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

		struct entry entry = classify(reader->dialect, text);

		if (first_kind == SG_UNKNOWN)
			first_kind = (int)entry.kind;
		if (entry.kind == END ||
		    (reader->dialect == LIBCUDA && (int)entry.kind != first_kind))
			return;
		if (!read_entry(reader, text, entry, pick, out_of_range) || !*value)
			return;
	}
}

static enum dialect dialect_of(const struct sg_gpus *slot, int variable)
{
	if (variable == SG_CUDA_VISIBLE && sg_gpus_have_vendor(slot, SG_NVIDIA))
		return LIBCUDA;
	return variable == SG_ROCR_VISIBLE ? ROCR : HIP;
}

/* The first of them that the job set. The list ends with SG_UNKNOWN. */
static int first_set(const struct sg_variables *own, const int *variables)
{
	while (*variables != SG_UNKNOWN && !own->value[*variables])
		variables++;
	return *variables;
}

#define FIRST_SET(own, ...) first_set(own, (const int[]){__VA_ARGS__, SG_UNKNOWN})

/* Which variable narrows the driver's list, and which one narrows the result once more. */
static void choose_variables(const struct sg_gpus *slot, const struct sg_variables *own,
                             enum sg_reader reader, int *lower, int *upper)
{
	*lower = *upper = SG_UNKNOWN;
	if (!slot->count)
		return;
	if (slot->at[0].vendor == SG_NVIDIA) {
		*lower = FIRST_SET(own, SG_CUDA_VISIBLE);
		if (reader == SG_READ_OPENCL && *lower == SG_UNKNOWN)
			*upper = FIRST_SET(own, SG_ORDINAL);
		return;
	}
	*lower = FIRST_SET(own, SG_ROCR_VISIBLE);
	if (reader == SG_READ_OPENCL)
		*upper = FIRST_SET(own, SG_ORDINAL, SG_HIP_VISIBLE, SG_CUDA_VISIBLE);
	if (reader == SG_READ_HIP)
		*upper = FIRST_SET(own, SG_HIP_VISIBLE, SG_CUDA_VISIBLE);

	/* HIP ignores GPU_DEVICE_ORDINAL, so a job that sets nothing else gets it through ROCr. */
	if (reader != SG_READ_OPENCL && *lower == SG_UNKNOWN && *upper == SG_UNKNOWN)
		*lower = FIRST_SET(own, SG_ORDINAL);
}

static void apply(const struct sg_gpus *slot, const struct sg_variables *own, int variable,
                  bool fold, struct sg_visible *visible)
{
	if (variable == SG_UNKNOWN)
		return;

	struct list_reader reader = {slot, visible->program, dialect_of(slot, variable), fold};

	read_list(&reader, own->value[variable], &visible->program,
	          &visible->out_of_range_count[variable]);
}

void sg_visibility_resolve(const struct sg_gpus *slot, const struct sg_variables *own,
                           enum sg_reader reader, bool fold, struct sg_visible *visible)
{
	int lower;

	memset(visible, 0, sizeof *visible);
	choose_variables(slot, own, reader, &lower, &visible->upper_variable);
	sg_pick_all(&visible->program, slot->count);
	apply(slot, own, lower, fold, visible);
	visible->driver = visible->program;
	apply(slot, own, visible->upper_variable, fold, visible);
}

bool sg_visibility_fits(const struct sg_gpus *slot, enum sg_variable variable, const char *value)
{
	struct list_reader reader = {.slot = slot, .dialect = dialect_of(slot, (int)variable)};
	struct sg_out_of_range out_of_range = {0};
	struct sg_pick pick;

	sg_pick_all(&reader.among, slot->count);
	read_list(&reader, value, &pick, &out_of_range);
	if (!pick.count || out_of_range.found)
		return false;
	return sg_pick_find(&pick, pick.at[pick.count - 1]) == pick.count - 1;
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
