#include "inspect/verdict.h"

#include "core/base/system.h"
#include "core/base/text.h"
#include "util/cli.h"

const char *const sg_answer_words[] = {"yes", "partly", "unclear", "no"};

char *sg_features_text(uint64_t features)
{
	struct sg_buffer text = {0};

	for (enum sg_feature feature = 0; feature < SG_FEATURE_COUNT; feature++)
		if (features & SG_FEATURE(feature))
			sg_buffer_add(&text, "%s%s", text.length ? " " : "",
			              sg_feature_flag(feature));
	return sg_or_die(sg_buffer_take(&text));
}

static struct sg_verdict judge_cpu(const struct sg_subject *subject)
{
	struct sg_verdict verdict = {.about = "cpu"};
	uint64_t lacking = ~sg_cpu_features(), required = subject->cpu.required & lacking;
	SG_AUTO_FREE char *flags = sg_features_text(required ?: subject->cpu.unclear & lacking);

	if (subject->machine == EM_386) {
		verdict.answer = SG_UNCLEAR;
		sg_error_set(&verdict.reason, "32-bit code is not decoded");
	} else if (subject->machine != EM_X86_64) {
		verdict.answer = SG_NO;
		sg_error_set(&verdict.reason, "it is x86_64, and the file is for %s",
		             sg_elf_machine_name(subject->machine) ?: "another machine");
	} else if (*flags) {
		verdict.answer = required ? SG_NO : SG_UNCLEAR;
		sg_error_set(&verdict.reason, "it lacks %s%s", flags,
		             required ? "" : ", which the code may well do without");
	}
	return verdict;
}

static struct sg_verdict judge_libraries(const struct sg_subject *subject)
{
	struct sg_verdict verdict = {.about = "libraries"};

	if (subject->problems.count) {
		verdict.answer = SG_NO;
		sg_error_set(&verdict.reason, "%s", subject->problems.at[0]);
	}
	return verdict;
}

bool sg_verdicts_need_gpus(const struct sg_subject *subject)
{
	static const enum sg_gpu_api computing[] = {SG_USES_CUDA_RUNTIME, SG_USES_CUDA_DRIVER,
	                                            SG_USES_HIP, SG_USES_HSA, SG_USES_OPENCL};

	for (size_t i = 0; i < SG_COUNT(computing) && subject->parts.count; i++)
		if (subject->parts.at->apis.of[computing[i]] > SG_NAMED)
			return true;
	return sg_subject_has_gpu_code(subject);
}

static enum sg_answer worse(enum sg_answer a, enum sg_answer b)
{
	return a > b ? a : b;
}

/* One GPU that works is enough for "partly". */
static enum sg_answer judge_gpus(struct sg_verdicts *verdicts, const struct sg_subject *subject,
                                 const struct sg_node *node)
{
	enum sg_answer best = SG_NO, worst = SG_YES;

	if (!node->scope.gpus->count) {
		struct sg_verdict none = {.about = "gpu",
		                          .answer = sg_subject_has_gpu_code(subject) ? SG_NO
		                                                                     : SG_UNCLEAR};

		sg_error_set(&none.reason, "this %s has no GPU",
		             node->scope.is_job ? "job" : "node");
		SG_APPEND(verdicts, none);
		return none.answer;
	}
	SG_EACH_GPU(gpu, node->scope.gpus) {
		struct sg_verdict verdict = {.about = "gpu", .gpu = gpu};

		sg_verdict_on_gpu(&verdict, subject, &node->query);
		best = verdict.answer < best ? verdict.answer : best;
		worst = worse(worst, verdict.answer);
		SG_APPEND(verdicts, verdict);
	}
	return best == SG_YES && worst != SG_YES ? SG_PARTLY : best;
}

struct sg_verdicts sg_verdicts_make(const struct sg_subject *subject, const struct sg_node *node)
{
	struct sg_verdict cpu = judge_cpu(subject), libraries = judge_libraries(subject);
	struct sg_verdicts verdicts = {0};
	enum sg_answer gpus = SG_YES;

	SG_APPEND(&verdicts, cpu);
	SG_APPEND(&verdicts, libraries);
	if (sg_verdicts_need_gpus(subject))
		gpus = judge_gpus(&verdicts, subject, node);
	verdicts.overall = worse(gpus, worse(cpu.answer, libraries.answer));
	return verdicts;
}
