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

struct sg_verdict sg_verdict_on_cpu(const struct sg_subject *subject)
{
	struct sg_verdict verdict = {.about = "cpu"};
	uint64_t lacking = ~sg_cpu_features(), required = subject->cpu.required & lacking;
	SG_AUTO_FREE char *flags =
		sg_features_text(required ?: sg_subject_doubtful_features(subject) & lacking);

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

struct sg_verdict sg_verdict_on_libraries(const struct sg_strings *problems,
                                          const struct sg_expected_libraries *expected)
{
	struct sg_verdict verdict = {.about = "libraries"};

	if (problems->count) {
		verdict.answer = SG_NO;
		sg_error_set(&verdict.reason, "%s", problems->at[0]);
	}
	SG_EACH(library, expected) {
		if (!library->is_sure && verdict.answer == SG_YES) {
			verdict.answer = SG_UNCLEAR;
			sg_error_set(&verdict.reason, "%s is not here, and must come from %s",
			             library->name, library->supplier);
		}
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

struct sg_verdict sg_verdict_on_no_gpu(const struct sg_judged_cards *cards, bool has_gpu_code)
{
	struct sg_verdict none = {.about = "gpu", .answer = has_gpu_code ? SG_NO : SG_UNCLEAR};

	sg_error_set(&none.reason, "this %s has no GPU", cards->are_a_jobs ? "job" : "node");
	return none;
}

/* Of the GPUs at hand, one that works is enough for "partly". Each that was named must work. */
void sg_verdicts_conclude(struct sg_verdicts *verdicts)
{
	enum sg_answer best = SG_NO, worst = SG_YES, others = SG_YES;

	SG_EACH(verdict, verdicts) {
		if (verdict->card && verdict->card->gpu) {
			best = verdict->answer < best ? verdict->answer : best;
			worst = worse(worst, verdict->answer);
		} else {
			others = worse(others, verdict->answer);
		}
	}
	verdicts->overall = worst == SG_YES ? others : worse(others, worse(best, SG_PARTLY));
}

struct sg_verdicts sg_verdicts_make(const struct sg_subject *subject,
                                    const struct sg_judged_cards *cards)
{
	struct sg_verdicts verdicts = {0};

	SG_APPEND(&verdicts, sg_verdict_on_cpu(subject));
	SG_APPEND(&verdicts, sg_verdict_on_libraries(&subject->problems, &subject->expected));
	if (sg_verdicts_need_gpus(subject)) {
		if (!cards->count)
			SG_APPEND(&verdicts,
			          sg_verdict_on_no_gpu(cards, sg_subject_has_gpu_code(subject)));
		SG_EACH(card, cards)
			SG_APPEND(&verdicts, sg_verdict_on_gpu(subject, card));
	}
	sg_verdicts_conclude(&verdicts);
	return verdicts;
}
