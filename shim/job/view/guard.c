#include "job/view/guard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "abi/cuda.h"
#include "abi/location.h"
#include "core/base/text.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/message.h"
#include "job/recorder.h"

/* A runtime passes an ordinal on to its driver or its own exports, which must not count again. */
static SG_THREAD_LOCAL bool is_inside_call;

static enum sg_guard policy(void)
{
	return sg_job_enforces() ? sg_job()->policy.guard : SG_GUARD_ERROR;
}

/* ---- Messages ---- */

static void describe_range(int count, int in_slot, char *text, size_t size)
{
	const char *title = sg_job_title();
	char numbers[40] = "numbered 0";

	if (count > 1)
		SG_FORMAT(numbers, "numbered 0 to %d", count - 1);
	if (count < in_slot && count)
		sg_format(text, size, "this process sees %d of %s's %d GPUs, %s", count, title,
		          in_slot, numbers);
	else if (count < in_slot)
		sg_format(text, size, "this process sees none of %s's GPUs", title);
	else if (count)
		sg_format(text, size, "%s has %d GPU%s, %s", title, count, count > 1 ? "s" : "",
		          numbers);
	else
		sg_format(text, size, "%s has no GPU%s", title,
		          sg_job()->slot.gpus.count ? " of this vendor" : "");
}

static const char *advice(int count, int in_slot)
{
	if (count < in_slot)
		return "check the *_VISIBLE_DEVICES variables that the job sets";
	return count ? "pick one of those or request more GPUs" : "request one";
}

/* The text is printed only if it `is_new`. */
static void count_catch(bool is_new, const char *text)
{
	sg_recorder_count_catch();
	if (is_new)
		sg_recorder_say(text);
	if (policy() == SG_GUARD_ABORT)
		abort();
}

/* `folded` is the index that is used instead, or SG_UNKNOWN. */
static void catch_index(const char *name, enum sg_vendor vendor, int64_t index, int count,
                        int folded)
{
	int in_slot = sg_slot_gpus_of(&sg_job()->slot, vendor)->count;
	char range[SG_MESSAGE_SIZE / 2], outcome[80], text[SG_MESSAGE_SIZE];

	if (!sg_job_enforces() && count > in_slot)
		count = in_slot;
	describe_range(count, in_slot, range, sizeof range);
	if (folded == SG_UNKNOWN)
		SG_COPY(outcome, advice(count, in_slot));
	else
		SG_FORMAT(outcome, "using GPU %d instead (guard = fold)", folded);
	SG_FORMAT(text, "%s(%" PRId64 "): %s; %s", name, index, range, outcome);
	count_catch(sg_message_is_new(name), text);
}

void sg_guard_out_of_range_index(const char *name, enum sg_vendor vendor, int64_t index, int count)
{
	catch_index(name, vendor, index, count, SG_UNKNOWN);
}

void sg_guard_out_of_range_entry(const char *variable, const char *value,
                                 const struct sg_out_of_range *out_of_range)
{
	char topic[64], setting[160], range[SG_MESSAGE_SIZE / 2], text[SG_MESSAGE_SIZE];
	bool can_fold = out_of_range->choices &&
	                (sg_is_digit(out_of_range->entry[0]) || strchr(out_of_range->entry, '-'));

	/* The message may cut a long value short, so the topic is a hash of all of it. */
	SG_FORMAT(topic, "%s %" PRIx64, variable, sg_hash(value));
	if (!sg_message_is_new(topic))
		return;
	SG_FORMAT(setting, "%s=%s", variable, value);
	describe_range(out_of_range->choices, sg_job()->slot.gpus.count, range, sizeof range);
	SG_FORMAT(text, "%s: %s, and '%s' is not among them; %s", setting, range,
	          out_of_range->entry,
	          policy() == SG_GUARD_FOLD && can_fold
	                  ? "it is mapped into the slot (guard = fold)"
	                  : "the list ends there, and its numbers count within the slot");
	count_catch(true, text);
}

void sg_guard_out_of_range_handle(const char *name)
{
	char text[SG_MESSAGE_SIZE];

	SG_FORMAT(text, "%s: that device is not one of %s's; use one that clGetDeviceIDs lists",
	          name, sg_job_title());
	count_catch(sg_message_is_new(name), text);
}

/* ---- Finding the ordinals among a call's arguments ---- */

#define LONGEST_ARRAY 65536 /* a longer one is a mistake for the vendor to refuse */

struct ordinal_search {
	int count, *out_of_range;
};

static bool is_out_of_range(const struct ordinal_search *search, int ordinal)
{
	*search->out_of_range = ordinal;
	return ordinal < 0 || ordinal >= search->count;
}

static bool is_out_of_range_location(const struct ordinal_search *search,
                                     const struct sg_location *location)
{
	return location->type == CU_MEM_LOCATION_TYPE_DEVICE &&
	       is_out_of_range(search, location->id);
}

static bool has_location_out_of_range(const struct ordinal_search *search, const char *array,
                                      size_t stride, size_t length)
{
	for (size_t i = 0; i < length && length <= LONGEST_ARRAY; i++)
		if (is_out_of_range_location(search, (const void *)(array + i * stride)))
			return true;
	return false;
}

static bool has_out_of_range_ordinal(const struct ordinal_search *search, const int *array,
                                     int length)
{
	for (int i = 0; i < length && length <= LONGEST_ARRAY; i++)
		if (is_out_of_range(search, array[i]))
			return true;
	return false;
}

static bool points_to_out_of_range(const struct ordinal_search *search, char letter,
                                   const uintptr_t *word)
{
	const void *pointer = (const void *)word[0];
	const struct sg_allocation_properties *properties = pointer;
	const struct sg_peer_copy *copy = pointer;

	switch (pointer ? letter : '.') {
	case 'L':
		return is_out_of_range_location(search, pointer);
	case 'P':
		return is_out_of_range_location(search, &properties->location);
	case 'M':
		return is_out_of_range(search, copy->ends[0].device) ||
		       is_out_of_range(search, copy->ends[1].device);
	case 'N':
		return has_out_of_range_ordinal(search, pointer, (int)word[1]);
	case 'A':
		return has_location_out_of_range(search, pointer, sizeof(struct sg_access),
		                                 word[1]);
	case 'B':
		return has_location_out_of_range(search, pointer, sizeof(struct sg_location),
		                                 word[2]);
	default:
		return false;
	}
}

/* Whether the argument at `word` holds an ordinal that is not below `count`, and which. */
static bool find_out_of_range(char letter, const uintptr_t *word, int count, int *out_of_range)
{
	const struct ordinal_search search = {count, out_of_range};
	struct sg_location location;

	switch (letter) {
	case 'd':
	case 's':
	case 'h':
		return is_out_of_range(&search, (int)*word);
	case 'c':
		return (int)*word >= 0 && is_out_of_range(&search, (int)*word);
	case 'l':
		memcpy(&location, word, sizeof location);
		return is_out_of_range_location(&search, &location);
	default:
		return points_to_out_of_range(&search, letter, word);
	}
}

/* ---- Calls ---- */

/* A program that tries 0, 1, 2 and so on is enumerating, and waits for the error that ends it. */
static bool is_enumerating(struct sg_guard_site *site, int ordinal)
{
	bool enumerates = ordinal == 0 || ordinal == site->next_ordinal;

	site->next_ordinal = enumerates && ordinal < INT32_MAX ? ordinal + 1 : 0;
	return enumerates;
}

/* A call that selects a GPU is folded. Later calls that only ask about that index are too. */
static bool should_fold(const struct sg_guarded_call *call, char letter, int ordinal, int count)
{
	/* One copy of a runtime may select the GPU, and another ask about it. */
	static _Atomic uint64_t folded[SG_VENDOR_COUNT][SG_MAX_GPUS / 64];
	bool enumerates = is_enumerating(call->site, ordinal);

	if (ordinal < count || !count)
		return false;

	_Atomic uint64_t *selected = &folded[call->api->vendor][ordinal % SG_MAX_GPUS / 64];
	uint64_t bit = UINT64_C(1) << ordinal % 64;

	if (letter == 's' || (letter == 'h' && !enumerates)) {
		*selected |= bit;
		return true;
	}
	return !enumerates && *selected & bit;
}

/* In observe mode a program sees every GPU and may ask about each, but should select only ours. */
static int valid_count(const struct sg_guarded_call *call, char letter, int count)
{
	int in_slot = sg_slot_gpus_of(&sg_job()->slot, call->api->vendor)->count;

	return letter == 's' && !sg_job_enforces() && in_slot < count ? in_slot : count;
}

struct finding {
	bool found, may_be_ignored;
	int ordinal, folded;
};

static struct finding check(struct sg_guarded_call *call, int count)
{
	struct finding first = {0};

	for (size_t i = 0; call->shape[i]; i++) {
		char letter = call->shape[i];
		struct finding finding = {.folded = SG_UNKNOWN};

		if (letter == '.')
			continue;
		if (letter == 'v')
			letter = call->api->takes_locations ? 'l' : 'c';
		finding.may_be_ignored = letter == 'c' || letter == 'l';
		finding.found =
			find_out_of_range(letter, &call->words[i], valid_count(call, letter, count),
		                          &finding.ordinal);
		if (policy() == SG_GUARD_FOLD && strchr("dshc", letter) &&
		    should_fold(call, letter, (int)call->words[i], count)) {
			finding.folded = finding.ordinal % count;
			finding.may_be_ignored = false;
			call->words[i] = (uintptr_t)finding.folded;
		}
		if (finding.found && (!first.found || first.folded != SG_UNKNOWN))
			first = finding;
	}
	return first;
}

static int pass_on(const struct sg_guarded_call *call)
{
	const uintptr_t *w = call->words;

	return call->function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
}

/* The guarded call would start the runtime as well, and fail in the same way. */
static int ask_for_count(struct sg_guarded_api *api)
{
	int count = api->known_count;

	if (count || !api->get_count)
		return count ?: SG_UNKNOWN;

	int code = api->get_count(&count);

	if (code == CUDA_SUCCESS) {
		api->known_count = count;
		return count;
	}

	/* A runtime that is unloading, or too new for the driver, fails whatever the index. */
	return code == CUDA_ERROR_NO_DEVICE || !sg_slot_gpus_of(&sg_job()->slot, api->vendor)->count
	               ? 0
	               : SG_UNKNOWN;
}

static int call_checked(struct sg_guarded_call *call)
{
	int count = call->api->count ? call->api->count() : ask_for_count(call->api);
	struct finding finding = {0};

	if (call->api->refusal)
		return call->api->refusal;
	if (count != SG_UNKNOWN)
		finding = check(call, count);
	if (finding.found && !finding.may_be_ignored)
		catch_index(call->name, call->api->vendor, finding.ordinal, count, finding.folded);

	int code = pass_on(call);

	if (finding.found && finding.may_be_ignored && code)
		catch_index(call->name, call->api->vendor, finding.ordinal, count, SG_UNKNOWN);
	return code;
}

int sg_guard_call(struct sg_guarded_call *call)
{
	if (is_inside_call)
		return call->api->refusal ?: pass_on(call);
	is_inside_call = true;

	int code = call_checked(call);

	is_inside_call = false;
	return code;
}
