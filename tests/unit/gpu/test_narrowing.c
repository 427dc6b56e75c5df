/* Seeded random jobs that change their variables and enter again, and must never gain by it. */
#include <limits.h>

#include "core/gpu/export.h"
#include "core/setup/environment.h"
#include "core/setup/job_setup.h"
#include "support.h"

#define JOBS 600
#define STEPS 14
#define COMPUTE_UNITS 104

#define ONE_OF(...) \
	((const char *[]){__VA_ARGS__})[draw(&seed, SG_COUNT(((const char *[]){__VA_ARGS__})))]

static uint64_t seed;
static enum sg_vendor vendor;
static struct sg_buffer story; /* of the job so far, for a failure's message */

#define MUST(condition)                                                     \
	do {                                                                \
		if (!(condition))                                           \
			fail_msg("not %s after%s", #condition, story.data); \
	} while (0)

static bool replace_node(struct sg_gpus *node)
{
	struct sg_gpus four = four_gpus(vendor);

	SG_EACH_GPU(gpu, &four)
		gpu->compute_units = COMPUTE_UNITS, gpu->unit_step = vendor == SG_AMD;
	sg_gpus_free(node);
	copy_gpus(node, &four);
	return true;
}

/* Every environment of a job is kept until its end, as each shares strings with the one before. */
struct job {
	char **envs[3 * STEPS * 2 + 16];
	int count;
};

static char **env_of(const struct job *job)
{
	return job->count ? job->envs[job->count - 1] : (char **)&job->envs[0];
}

static void set(struct job *job, const char *name, const char *value)
{
	struct sg_buffer change = {0};
	char **env;

	sg_buffer_add(&story, " %s=%s", name, value ?: "(unset)");
	sg_environment_note(&change, "", name, value);
	env = sg_environment_apply(env_of(job), &change);
	job->envs[job->count++] = env;
}

static void set_path(struct job *job, const char *name, const char *file)
{
	char path[PATH_MAX];

	SG_FORMAT(path, "%s/%s", scratch(), file);
	set(job, name, path);
}

static const char *draw_list(void)
{
	static char list[128];

	list[0] = '\0';
	for (uint64_t count = 1 + draw(&seed, 3) * draw(&seed, 2); count; count--)
		sg_format(list + strlen(list), sizeof list - strlen(list), "%s%s",
		          ONE_OF("0", "0", "0", "1", "1", "2", "3", "7", "0-1", "0-3", "-1", "",
		                 "none", "all", "GPU-aa0", "GPU-aa2", "GPU-aa3", "10:00.0",
		                 "11:00.0", "CUDA3", "GPU1", "OCL2", "amd:3", "nvidia:0",
		                 "/dev/nvidia0", "/dev/dri/renderD3", "MIG-bb000000",
		                 "opencl:pocl:0"),
		          count > 1 ? "," : "");
	return list;
}

static const char *draw_setting(enum sg_setting setting)
{
	switch (setting) {
	case SG_SET_SLOT:
		return ONE_OF("all", "one", "one_2", "pair", "twin", "missing");
	case SG_SET_GPUS:
		return draw_list();
	case SG_SET_MEMORY:
		return ONE_OF("1G", "900G", "10%", "100%", "0");
	case SG_SET_WEIGHT:
		return ONE_OF("1", "5", "1000000");
	case SG_SET_LIMIT:
		return ONE_OF("5%", "100%", "60");
	case SG_SET_GUARD:
		return ONE_OF("fold", "fold", "error", "off");
	case SG_SET_EXPORT:
		return ONE_OF("uuids", "indices", "auto");
	default:
		return ONE_OF("a", "b", "");
	}
}

/* Anything but the marker and the scheduler's words, which a job that means well leaves alone. */
static void change_something(struct job *job, struct sg_settings *options)
{
	enum sg_setting setting =
		(enum sg_setting)draw(&seed, draw(&seed, 2) ? 2 : SG_SETTING_COUNT);
	uint64_t kind = draw(&seed, 8);

	if (kind < 2) {
		const char *name = sg_variable_names[draw(&seed, SG_VARIABLE_COUNT)];

		set(job, name, draw(&seed, 4) ? draw_list() : NULL);
	} else if (kind < 5) {
		set(job, sg_setting_names[setting].variable,
		    draw(&seed, 4) ? draw_setting(setting) : NULL);
	} else if (kind < 7) {
		options->value[setting] = draw_setting(setting);
		sg_buffer_add(&story, " --%s %s", sg_setting_names[setting].option,
		              options->value[setting]);
	} else {
		set_path(job, "SLOTGPU_MAP", ONE_OF("map", "generous-map", "no-map"));
		set_path(job, "SLOTGPU_CONFIG", "off");
	}
}

/* As the shim does it, which goes on with no GPU after a refusal. */
static void enter(struct job *job, struct sg_settings options, struct sg_marker *marker)
{
	struct sg_job_setup setup = {
		.env = env_of(job), .options = options, .complete_node = replace_node};

	sg_buffer_add(&story, " [enters]");
	MUST(sg_job_setup_plan(&setup) != SG_NO_JOB);
	job->envs[job->count++] = sg_job_setup_commit(&setup);
	sg_job_setup_free(&setup);
	MUST(sg_marker_decode(marker, sg_env_get(env_of(job), SG_MARKER_VARIABLE)));
}

static void start(struct job *job, struct sg_marker *marker)
{
	set_path(job, "SLOTGPU_STATE_DIR", "state");
	set_path(job, "TMPDIR", ".");
	set_path(job, "SLOTGPU_MAP", "map");
	set_path(job, "SLOTGPU_CONFIG", ONE_OF("no-policy", "masks"));
	switch (draw(&seed, 4)) {
	case 0:
		set(job, "SLOTGPU_SLOT", ONE_OF("pair", "twin", "one"));
		break;
	case 1:
		set(job, "_CONDOR_SLOT", "shares_1");
		set(job, "_CONDOR_AssignedGPUs", ONE_OF("GPU-aa1,GPU-aa1,GPU-aa2", "GPU-aa2", ""));
		break;
	case 2:
		set(job, "SLURM_JOB_ID", "7");
		set(job, "SLURM_JOB_GPUS", ONE_OF("1,2", "3", "0,1,2"));
		break;
	default:
		set(job, "SLOTGPU_GPUS", ONE_OF("2,1", "1-3", "none"));
	}
	enter(job, (struct sg_settings){0}, marker);
}

static bool is_within(uint64_t inner, uint64_t outer)
{
	return !outer || (inner && inner <= outer);
}

static void check_limits(struct sg_limits inner, struct sg_limits outer)
{
	MUST(is_within(inner.memory_bytes, outer.memory_bytes));
	MUST(is_within(inner.memory_ppm, outer.memory_ppm));
	MUST(is_within(inner.weight, outer.weight));
	MUST(is_within(inner.time_ppm, outer.time_ppm));
}

static void check_inside(const struct sg_marker *inner, const struct sg_marker *outer)
{
	check_limits(inner->slot.limits, outer->slot.limits);
	MUST(inner->policy.mode == SG_MODE_ENFORCE);
	MUST(inner->ledger_count >= outer->ledger_count);
	for (int i = 0; i < outer->ledger_count; i++)
		MUST(strcmp(inner->ledgers[i], outer->ledgers[i]) == 0);
	SG_EACH_GPU(gpu, &inner->slot.gpus) {
		const struct sg_gpu *had = sg_gpus_find(&outer->slot.gpus, gpu->id);

		MUST(had);
		if (!had)
			return;
		check_limits(sg_slot_limits_on(&inner->slot, gpu),
		             sg_slot_limits_on(&outer->slot, had));
		MUST(!had->unit_count ||
		     (gpu->first_unit == had->first_unit && gpu->unit_count == had->unit_count));
	}
}

/* Whatever the job's own variables say, each runtime is given only UUIDs of the slot. */
static void check_view(char *const *env, const struct sg_marker *marker)
{
	const struct sg_gpus *slot = &marker->slot.gpus;
	struct sg_variables own;
	struct sg_visible visible;

	sg_visibility_own(env, &marker->exported, &own);
	for (enum sg_reader reader = 0; reader <= SG_READ_OPENCL; reader++) {
		sg_visibility_resolve(slot, &own, reader, marker->policy.guard == SG_GUARD_FOLD,
		                      &visible);
		for (int i = 0; i < visible.program.count; i++)
			MUST(visible.program.at[i] < slot->count);

		SG_AUTO_FREE char *list =
			sg_export_private(slot, &(struct sg_gpus){0}, &visible.driver);

		for (char *rest = list, *name; (name = sg_strsep(&rest, ","));)
			MUST(strcmp(name, "-1") == 0 || sg_gpus_identify(slot, "", name));
	}
}

/* Returns how many of the steps left the job a GPU, and so could have shown a gain. */
static int live(void)
{
	struct job job = {0};
	struct sg_marker outer, inner;
	int telling_steps = 0;

	start(&job, &outer);
	for (int step = 0; step < STEPS && (!step || outer.slot.gpus.count || draw(&seed, 2));
	     step++) {
		struct sg_settings options = {0};

		for (uint64_t count = 1 + draw(&seed, 2); count; count--)
			change_something(&job, &options);
		check_view(env_of(&job), &outer);
		enter(&job, options, &inner);
		check_inside(&inner, &outer);
		check_view(env_of(&job), &inner);
		telling_steps += inner.slot.gpus.count > 0;
		sg_marker_free(&outer);
		outer = inner;
	}
	sg_marker_free(&outer);
	while (job.count)
		free(job.envs[--job.count]);
	return telling_steps;
}

TEST(no_sequence_of_variables_widens_a_slot)
{
	int telling_steps = 0;

	write_file("map",
	           "[slot all]\ngpus = 0-3\n[slot one]\ngpus = 2\nweight = 9\n"
	           "[slot pair]\ngpus = 2, 1\nmemory = 2G\nlimit = 50%\n[slot twin]\ngpus = 1\n"
	           "[slot shares]\nmemory = 25%\nweight = 1\n");
	write_file("generous-map",
	           "[slot all]\ngpus = 0-3\n[slot one]\ngpus = 1\nmemory = 100%\n"
	           "[slot pair]\ngpus = 2, 1\nweight = 99\n[slot twin]\ngpus = 0\n");
	write_file("masks", "amd_share = cu_mask\n");
	write_file("off", "mode = off\n");
	for (int round = 0; round < JOBS; round++) {
		seed = (uint64_t)round;
		vendor = round % 2 ? SG_AMD : SG_NVIDIA;
		story.length = 0;
		telling_steps += live();
	}
	assert_in_range(telling_steps, JOBS / 2, INT_MAX);
}

RUN(cmocka_unit_test(no_sequence_of_variables_widens_a_slot))
