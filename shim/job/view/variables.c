#include "job/view/variables.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/own_variables.h"
#include "job/job.h"
#include "job/recorder.h"
#include "job/view/guard.h"

/* The last value that was replaced where it lies. Python still has a copy of what it `was`. */
static struct {
	const char *_Atomic value, *_Atomic was;
} rewritten;

char *sg_view_keep_for_ever(const char *given)
{
	static struct value {
		struct value *next;
		char text[];
	} * _Atomic values;

	if (!given)
		return NULL;
	for (struct value *value = values; value; value = value->next)
		if (strcmp(value->text, given) == 0)
			return value->text;

	size_t size = strlen(given) + 1;
	struct value *added = malloc(sizeof *added + size);

	if (!added)
		return NULL;
	memcpy(added->text, given, size);
	added->next = values;
	while (!atomic_compare_exchange_weak(&values, &added->next, added))
		continue;
	return added->text;
}

/* Copies through a pipe, which does not crash on read-only memory such as putenv may be given. */
static void overwrite(char *target, const char *text)
{
	size_t size = strlen(text) + 1;
	int ends[2];

	if (size > strlen(target) + 1 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
		return;
	if (write(ends[1], text, size) == (ssize_t)size)
		(void)!read(ends[0], target, size);
	close(ends[0]);
	close(ends[1]);
}

/*
 * HIP and AMD's OpenCL find their variable in `environ` before they start ROCr, keep a pointer to
 * its text, and parse that afterwards. So a list that is folded or copied has to be replaced where
 * it lies. The numbers are never longer, and mean the same to a child.
 */
static void rewrite_in_place(const struct sg_gpus *gpus, const struct sg_visible *visible,
                             enum sg_variable variable, const char *value)
{
	const struct sg_vendor_row *vendor = sg_vendor(gpus->at[0].vendor);
	struct sg_buffer list = {0};

	if (!vendor->runtime_library[0] || variable == vendor->driver_variable ||
	    (int)variable == visible->lower_variable)
		return;
	sg_own_add_numbers(&list, gpus, visible, variable);

	SG_AUTO_FREE char *text = sg_buffer_take(&list);

	if (!text || !*text || strcmp(text, value) == 0)
		return;
	rewritten.was = sg_view_keep_for_ever(value);
	rewritten.value = value;
	overwrite((char *)value, text);
}

/* A list that was folded for this process is reported for as long as the result stands. */
static void report_earlier_fold(const struct sg_gpus *gpus, enum sg_reader reader,
                                struct sg_variables own, const struct sg_pick *program)
{
	const char *folded = sg_env_get(environ, SG_FOLDED_VARIABLE);
	struct sg_visible was;

	for (int i = 0; folded && i < SG_VARIABLE_COUNT; i++) {
		const char *value = sg_skip_prefix(folded, sg_variable_names[i]);

		if (!value || *value++ != '=')
			continue;
		own.value[i] = value;
		sg_visibility_resolve(gpus, &own, reader, true, &was);
		if (was.out_of_range[i].found && was.program.count == program->count &&
		    memcmp(was.program.at, program->at, program->count) == 0)
			sg_guard_out_of_range_entry(sg_variable_names[i], value,
			                            &was.out_of_range[i]);
	}
}

void sg_view_resolve(const struct sg_gpus *gpus, enum sg_reader reader, struct sg_visible *visible)
{
	const struct sg_marker *job = sg_job();
	bool fold = job->policy.guard == SG_GUARD_FOLD;
	struct sg_variables own;

	sg_recorder_open();
	sg_own_variables(job, environ, &own);
	sg_visibility_resolve(gpus, &own, reader, fold, visible);
	if (fold)
		report_earlier_fold(gpus, reader, own, &visible->program);
	for (int i = 0; i < SG_VARIABLE_COUNT && gpus->count; i++) {
		const char *value = sg_env_get(environ, sg_variable_names[i]);
		bool is_out = visible->out_of_range[i].found;

		if (is_out)
			sg_guard_out_of_range_entry(sg_variable_names[i], value,
			                            &visible->out_of_range[i]);
		if ((fold && is_out) || sg_own_is_copied(job, i, value))
			rewrite_in_place(gpus, visible, i, value);
	}
}

/* The variable that frameworks read. On AMD they prefer HIP's own, as HIP does. */
static enum sg_variable frameworks_variable(const struct sg_gpus *gpus)
{
	bool is_hips = sg_env_get(environ, sg_variable_names[SG_HIP_VISIBLE]) &&
	               sg_visibility_is_read(gpus, SG_HIP_VISIBLE);

	return is_hips ? SG_HIP_VISIBLE : SG_CUDA_VISIBLE;
}

void sg_view_listing(enum sg_vendor vendor, int count, struct sg_pick *listing)
{
	const struct sg_marker *job = sg_job();
	const struct sg_gpus *gpus = sg_slot_gpus_of(&job->slot, vendor);

	sg_pick_all(listing, count);
	if (!count || count != gpus->count)
		return;

	enum sg_variable variable = frameworks_variable(gpus);
	const char *value = sg_env_get(environ, sg_variable_names[variable]);
	struct sg_variables own = {0};
	struct sg_visible visible;
	uint64_t number;

	value = value && value == rewritten.value ? rewritten.was : value;

	bool is_copied = sg_own_is_copied(job, variable, value);

	if (!is_copied && job->policy.guard != SG_GUARD_FOLD)
		return;
	own.value[variable] = sg_own_meaning(job, variable, value);
	sg_visibility_resolve(gpus, &own, SG_READ_RUNTIME, true, &visible);

	/* A framework counts up to the first number that is not listed. */
	for (int i = 0; value && i < visible.program.count &&
	                (value = sg_scan_number(value, &number)) && number < SG_MAX_GPUS;
	     i++, value += *value == ',') {
		for (; listing->count <= (int)number; listing->count++)
			listing->at[listing->count] = (uint8_t)(listing->count % count);
		if (is_copied)
			listing->at[number] = visible.program.at[i];
	}
}
