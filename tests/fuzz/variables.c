/* What reaches a job in its environment and on its command line. */
#include "core/gpu/export.h"
#include "core/scheduler/slurm.h"
#include "core/setup/marker.h"
#include "fuzz.h"
#include "programs/programs.h"
#include "util/amount.h"

FUZZ(size)
{
	struct sg_limits limits = {0}, again = {0};
	struct sg_error error = {""};
	char text[SG_AMOUNT_SIZE];

	if (is_accepted(sg_limits_parse_memory(&limits, input, &error), &error)) {
		if (limits.memory_ppm)
			sg_percent_format(limits.memory_ppm, text);
		else
			sg_size_format(limits.memory_bytes, text);
		assert_true(sg_limits_parse_memory(&again, text, &error));
		assert_int_equal(again.memory_bytes, limits.memory_bytes);
		assert_int_equal(again.memory_ppm, limits.memory_ppm);
		assert_in_range(sg_limits_cap_bytes(&limits, 80000 * SG_MIB), 1, 80000 * SG_MIB);
	}
	if (sg_limits_parse_time(&limits, input, &error))
		assert_in_range(limits.time_ppm, 1, SG_WHOLE);
	if (sg_limits_parse_weight(&limits, input, &error))
		assert_in_range(limits.weight, 1, SG_HEAVIEST_WEIGHT);
}

/* Each GPU comes once, all are of one vendor, and a job gets only its own. Frees them. */
static void check_slot(const struct sg_scope *scope, struct sg_gpus *gpus)
{
	assert_in_range(gpus->count, 0, SG_MAX_GPUS);
	SG_EACH_GPU(gpu, gpus) {
		assert_ptr_equal(sg_gpus_find(gpus, gpu->id), gpu);
		assert_int_equal(gpu->vendor, gpus->at[0].vendor);
		assert_true(!scope->is_job || sg_gpus_find(scope->gpus, gpu->id));
	}
	sg_gpus_free(gpus);
}

FUZZ(names)
{
	const struct sg_gpus own = {mixed_node()->gpus->at + 1, 2}, recorded = four_gpus(SG_NVIDIA);
	const struct sg_scope scopes[] = {
		*mixed_node(),
		{.gpus = &own, .is_job = true},
		{.gpus = &own, .inventory = &recorded, .is_complete = true}};

	for (size_t i = 0; i < SG_COUNT(scopes); i++) {
		for (unsigned flags = 0; flags <= (SG_NAMES_SHARES | SG_NAMES_SLURM); flags++) {
			struct sg_gpus gpus = {0};
			struct sg_error error = {""};

			if (!is_accepted(
				    sg_names_resolve(&scopes[i], input, flags, &gpus, NULL, &error),
				    &error))
				assert_int_equal(gpus.count, 0);
			check_slot(&scopes[i], &gpus);
		}
	}
}

/* Slurm's numbers on the first line, and the prolog's list after it. */
FUZZ(gres_list)
{
	const char *numbers = sg_strsep(&input, "\n");
	struct sg_buffer text = {0};

	sg_buffer_add(&text, SG_GRES_VARIABLE "=%s", input ?: "");

	SG_AUTO_FREE char *gres = sg_buffer_take(&text);
	char *env[] = {gres, "SLURM_SHARDS_ON_NODE=2147483647", NULL};
	struct sg_assignment assignment = {.env = env, .gpus = numbers};
	struct sg_grant grant = {.shares = 1};
	struct sg_error error = {""};

	/* With that many shards, the weight is the most that one card has. */
	if (is_accepted(sg_slurm.resolve(&assignment, mixed_node(), &grant, &error), &error))
		assert_in_range(grant.share.weight, 0, SG_WHOLE);
	check_slot(mixed_node(), &grant.gpus);
}

/* A line for each variable, which is unset if its line is "unset" or missing. */
FUZZ(visibility)
{
	struct sg_variables own;
	struct sg_visible visible;

	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *value = sg_strsep(&input, "\n");

		own.value[i] = value && strcmp(value, "unset") != 0 ? value : NULL;
	}
	for (int round = 0; round < 2 * 2 * (SG_READ_OPENCL + 1); round++) {
		struct sg_gpus slot = {four_gpus(round & 1 ? SG_AMD : SG_NVIDIA).at, 3};

		sg_visibility_resolve(&slot, &own, (enum sg_reader)(round >> 2), round & 2,
		                      &visible);
		assert_in_range(visible.driver.count, 0, slot.count + 1);
		for (int i = 0; i < visible.driver.count; i++)
			assert_in_range(visible.driver.at[i], 0, slot.count - 1);
		for (int i = 0; i < visible.program.count; i++)
			assert_true(sg_pick_find(&visible.driver, visible.program.at[i]) >= 0);
	}
}

/* NULL if the marker is refused. */
static char *encode_again(const char *text)
{
	struct sg_marker marker;
	char *encoded = sg_marker_decode(&marker, text) ? sg_marker_encode(&marker, NULL) : NULL;
	struct sg_variables exported = {0};

	if (encoded)
		assert_true(sg_export_variables(&marker.slot.gpus, &marker.slot.gpus,
		                                marker.policy.export, &exported));
	sg_export_free(&exported);
	sg_marker_free(&marker);
	return encoded;
}

FUZZ(marker)
{
	SG_AUTO_FREE char *once = encode_again(input);
	SG_AUTO_FREE char *twice = once ? encode_again(strchr(once, '=') + 1) : NULL;

	sg_marker_has_first_pid(input, 1);
	if (once)
		assert_string_equal(twice ?: "refused", once);
}

/* A line for each variable. Once a marker is made for an environment, that holds no change. */
FUZZ(environment)
{
	char *env[MOST_LINES + 2];
	struct sg_env_changes changes;

	split_lines(input, env + 1);
	sg_marker_env_changes(env + 1, &changes);

	SG_AUTO_FREE char *marker = sg_marker_encode(&(struct sg_marker){0}, env + 1);

	env[0] = marker;
	sg_marker_env_changes(env, &changes);
	assert_false(changes.any);
}

/* The same lines are the arguments and the environment. */
FUZZ(apptainer)
{
	char *words[MOST_LINES + 1];

	split_lines(input, words);

	unsigned with = sg_apptainer_call_read(words, words).effects;
	unsigned without = sg_apptainer_call_read(words, NULL).effects;

	assert_int_equal(with & SG_STARTS_CONTAINER, without & SG_STARTS_CONTAINER);
	assert_int_equal(without & ~with, 0);
}
