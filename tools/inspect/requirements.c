/* HTCondor submit lines. Each keeps what the user has set, and names only advertised attributes. */
#include <stdlib.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/reports.h"
#include "inspect/targets.h"
#include "util/cli.h"

/* The flags that a startd advertises as has_FLAG. */
#define ADVERTISED                                                              \
	(SG_FEATURE(SG_SSSE3) | SG_FEATURE(SG_SSE4_1) | SG_FEATURE(SG_SSE4_2) | \
	 SG_FEATURE(SG_AVX) | SG_FEATURE(SG_AVX2) | SG_FEATURE(SG_AVX512F) |    \
	 SG_FEATURE(SG_AVX512DQ) | SG_FEATURE(SG_AVX512VNNI))

/* Without the full stop, a backslash at the end would join the next line to the comment. */
#define COMMENT(subject, format, ...) \
	sg_report_line("# %s: " format ".", (subject)->path, __VA_ARGS__)

static void add_to(const char *command, struct sg_buffer *terms)
{
	if (!terms->length)
		return;

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(terms));

	sg_report_line("%s = ($(%s:true))%s", command, command, text);
}

static void require_features(const struct sg_subject *subject, struct sg_buffer *terms)
{
	uint64_t required = subject->cpu.required;

	if (required & SG_FEATURE(SG_SSE3)) /* the nearest that is advertised */
		required = (required & ~SG_FEATURE(SG_SSE3)) | SG_FEATURE(SG_SSSE3);

	int level = sg_features_level(required & ~ADVERTISED);

	required &= ~sg_level_features(level);
	if (level > 1)
		sg_buffer_add(terms, " && TARGET.Microarch >= \"x86_64-v%d\"", level);
	for (enum sg_feature feature = 0; feature < SG_FEATURE_COUNT; feature++)
		if (required & ADVERTISED & SG_FEATURE(feature))
			sg_buffer_add(terms, " && TARGET.has_%s =?= true",
			              sg_feature_flag(feature));

	SG_AUTO_FREE char *others = sg_features_text(required & ~ADVERTISED);
	SG_AUTO_FREE char *unclear = sg_features_text(subject->cpu.unclear);

	if (*others)
		COMMENT(subject, "also needs %s, which HTCondor does not advertise", others);
	if (*unclear)
		COMMENT(subject, "not asked for, as it may be chosen at run time: %s", unclear);
}

static void require_machine(const struct sg_subject *subject)
{
	struct sg_buffer terms = {0};

	if (subject->machine == EM_X86_64)
		sg_buffer_add(&terms, " && TARGET.Arch == \"X86_64\"");
	else if (subject->machine == EM_AARCH64 || subject->machine == EM_PPC64)
		sg_buffer_add(&terms, " && TARGET.Arch == \"%s\"",
		              sg_elf_machine_name(subject->machine));
	require_features(subject, &terms);
	add_to("requirements", &terms);
}

/* The GPUs that run some of the deciding code. */
struct choice {
	struct {
		struct sg_reach *at;
		size_t count;
	} reaches;
	struct sg_strings processors;
	bool suits_any_amd;
};

static bool is_in_some_module(const struct sg_gpu_code *code, size_t target)
{
	for (size_t i = 0; i < code->groups.count; i++)
		if (sg_target_set_has(&code->groups.at[i].targets, target))
			return true;
	return false;
}

static void collect(const struct sg_gpu_code *code, int cuda, struct choice *choice)
{
	for (size_t i = 0; i < code->targets.count; i++) {
		const struct sg_target *target = &code->targets.at[i];
		struct sg_reach reach = sg_target_reach(target);

		reach.cuda = (int)sg_max(reach.cuda, cuda);
		if (!is_in_some_module(code, i))
			continue;
		if (target->kind == SG_AMD_CODE)
			choice->suits_any_amd |= !sg_target_processors(target, &choice->processors);
		else if (reach.first < reach.end)
			SG_APPEND(&choice->reaches, reach);
	}
}

static int by_driver_and_start(const void *a, const void *b)
{
	const struct sg_reach *left = a, *right = b;

	return left->cuda - right->cuda ?: left->first - right->first;
}

static void add_reach(struct sg_buffer *either, struct sg_reach reach)
{
	sg_buffer_add(either, "%s(Capability >= %d.%d", either->length ? " || " : "",
	              reach.first / 10, reach.first % 10);
	if (reach.end != SG_NO_END)
		sg_buffer_add(either, " && Capability < %d.%d", reach.end / 10, reach.end % 10);
	/* condor_gpu_discovery gives AMD cards a Capability too, but no MaxSupportedVersion. */
	sg_buffer_add(either, " && MaxSupportedVersion >= %d && Vendor =!= \"AMD\")", reach.cuda);
}

static void add_cuda_alternatives(struct sg_buffer *either, struct choice *choice)
{
	struct sg_reach *reaches = choice->reaches.at;
	size_t count = choice->reaches.count;

	SG_SORT(&choice->reaches, by_driver_and_start);
	for (size_t i = 0; i < count;) {
		struct sg_reach merged = reaches[i];

		for (;
		     i < count && reaches[i].cuda == merged.cuda && reaches[i].first <= merged.end;
		     i++)
			merged.end = (int)sg_max(merged.end, reaches[i].end);
		add_reach(either, merged);
	}
}

/* A file with no GPU code may still link one vendor's API, which rules out the other's cards. */
static void add_api_alternative(struct sg_buffer *either, const struct sg_subject *subject)
{
	const enum sg_api_use *uses = subject->parts.at->apis.of;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the file itself is always a part. */
	bool cuda = uses[SG_USES_CUDA_RUNTIME] > SG_NAMED || uses[SG_USES_CUDA_DRIVER] > SG_NAMED;
	bool rocm = uses[SG_USES_HIP] > SG_NAMED || uses[SG_USES_HSA] > SG_NAMED;

	if (cuda == rocm || uses[SG_USES_OPENCL] > SG_NAMED)
		return;
	sg_buffer_add(either, "Vendor =!= \"%s\"", cuda ? "AMD" : "NVIDIA");
	if (cuda && sg_subject_cuda_version(subject))
		sg_buffer_add(either, " && MaxSupportedVersion >= %d",
		              sg_subject_cuda_version(subject));
}

/*
 * condor_submit leaves out the user's gpus_minimum_capability and the like once require_gpus names
 * the same property. It still puts their values in the job's ad.
 */
static void keep_users_bounds(struct sg_buffer *terms, const char *either)
{
	static const char *const bounds[][3] = {{"Capability", ">=", "GPUsMinCapability"},
	                                        {"Capability", "<=", "GPUsMaxCapability"},
	                                        {"MaxSupportedVersion", ">=", "GPUsMinRuntime"}};

	for (size_t i = 0; i < SG_COUNT(bounds); i++)
		if (sg_contains_word(either, bounds[i][0]))
			sg_buffer_add(terms, " && (%s =?= undefined || %s %s %s)", bounds[i][2],
			              bounds[i][0], bounds[i][1], bounds[i][2]);
}

static void require_gpus(const struct sg_subject *subject)
{
	struct sg_buffer either = {0}, terms = {0};
	struct choice choice = {0};

	SG_EACH(part, &subject->parts)
		if (sg_subject_is_decided_by(subject, part))
			collect(&part->gpu, sg_subject_cuda_version(subject), &choice);
	add_cuda_alternatives(&either, &choice);
	if (choice.suits_any_amd)
		sg_buffer_add(&either, "%sVendor =?= \"AMD\"", either.length ? " || " : "");
	for (size_t i = 0; i < choice.processors.count && !choice.suits_any_amd; i++)
		sg_buffer_add(&either, "%sArchitecture =?= \"%s\"", either.length ? " || " : "",
		              choice.processors.at[i]);
	if (choice.suits_any_amd || choice.processors.count)
		COMMENT(subject, "%s",
		        "AMD GPUs match only where `slotgpu condor inventory` describes them");
	if (!either.length)
		add_api_alternative(&either, subject);
	if (either.length) {
		SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&either));

		sg_buffer_add(&terms, " && (%s)", text);
		keep_users_bounds(&terms, text);
	}
	add_to("require_gpus", &terms);
	free(choice.reaches.at);
	sg_strings_free(&choice.processors);
}

void sg_report_requirements(const struct sg_subject *subject)
{
	if (subject->note.text[0])
		COMMENT(subject, "%s", subject->note.text);
	if (!subject->parts.count)
		return;
	for (size_t i = 0; i < subject->problems.count; i++)
		COMMENT(subject, "on this node, %s", subject->problems.at[i]);
	if (subject->parts.at->glibc[0])
		COMMENT(subject, "needs glibc %s, which HTCondor does not advertise",
		        subject->parts.at->glibc);
	require_machine(subject);
	require_gpus(subject);
}
