/* Whether one GPU can run a file's code. */
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "inspect/targets.h"
#include "inspect/verdict.h"

#define LARGE_LIBRARY 20 /* modules */
#define CUDA_VERSION(number) (number) / 1000, (number) % 1000 / 10

/* From the best to the worst. A near miss has a better reason to give than no match. */
enum grade { NATIVE, COMPILED, DEPENDS, NEAR_MISS, NO_MATCH };

struct fit {
	enum grade grade;
	struct sg_error reason;
};

#define GRADE(fit, value, ...) (sg_error_set(&(fit)->reason, __VA_ARGS__), (fit)->grade = (value))

static enum sg_vendor vendor_of(const struct sg_target *target)
{
	return target->kind == SG_AMD_CODE ? SG_AMD : SG_NVIDIA;
}

static void fit_cuda(const struct sg_target *target, const struct sg_judged_card *card,
                     struct fit *fit)
{
	struct sg_reach reach = sg_target_reach(target);
	int capability = card->properties.capability_major * 10 + card->properties.capability_minor;

	if (capability < reach.first || capability >= reach.end)
		return;
	if (target->kind == SG_CUBIN)
		GRADE(fit, NATIVE, "it runs the code for %s", target->name);
	else if (card->properties.api_version >= reach.cuda)
		GRADE(fit, COMPILED, "the driver compiles the PTX for %s at the first start",
		      target->name);
	else if (!card->gpu)
		GRADE(fit, COMPILED,
		      "a driver for CUDA %d.%d or later compiles the PTX for %s at the first start",
		      CUDA_VERSION(reach.cuda), target->name);
	else if (!card->properties.api_version)
		GRADE(fit, DEPENDS, "the PTX for %s needs a driver for CUDA %d.%d", target->name,
		      CUDA_VERSION(reach.cuda));
	else
		GRADE(fit, NEAR_MISS,
		      "the PTX for %s needs a driver for CUDA %d.%d, and this one is for %d.%d",
		      target->name, CUDA_VERSION(reach.cuda),
		      CUDA_VERSION(card->properties.api_version));
}

static void fit_amd_features(const char *name, const struct sg_judged_card *card, struct fit *fit)
{
	const char *xnack = strstr(name, ":xnack"), *ecc = strstr(name, ":sramecc");
	bool wants_xnack = strstr(name, ":xnack+"), wants_ecc = strstr(name, ":sramecc+");

	if ((xnack || ecc) && card->gpu && !card->properties.api_version)
		GRADE(fit, DEPENDS, "there is code for %s, and HIP did not tell the card's modes",
		      name);
	else if (xnack && wants_xnack != card->properties.has_xnack)
		GRADE(fit, NEAR_MISS, "the code for %s needs XNACK %s; try HSA_XNACK=%d", name,
		      wants_xnack ? "on" : "off", wants_xnack);
	else if (ecc && card->gpu && !card->properties.has_ecc) /* HIP may not know */
		GRADE(fit, DEPENDS,
		      "the code for %s needs SRAM ECC %s; rocminfo shows the card's mode", name,
		      wants_ecc ? "on" : "off");
	else if (ecc && wants_ecc != card->properties.has_ecc)
		GRADE(fit, NEAR_MISS, "the code for %s needs SRAM ECC %s", name,
		      wants_ecc ? "on" : "off");
	else if (strstr(name, "generic"))
		GRADE(fit, COMPILED, "HIP 6.4 or later runs the code for %s", name);
	else
		GRADE(fit, NATIVE, "it runs the code for %s", name);
}

static void fit_amd(const struct sg_target *target, const struct sg_judged_card *card,
                    struct fit *fit)
{
	SG_AUTO_STRINGS struct sg_strings processors = {0};

	if (!sg_target_processors(target, &processors))
		GRADE(fit, DEPENDS, "whether the code for %s suits it is up to the HIP runtime",
		      target->name);
	else if (sg_strings_have(&processors, card->properties.architecture))
		fit_amd_features(target->name, card, fit);
}

static struct fit fit_modules(const struct sg_gpu_code *code, const struct sg_modules *modules,
                              const struct sg_judged_card *card)
{
	struct fit best = {.grade = NO_MATCH};

	for (size_t i = 0; i < code->targets.count; i++) {
		const struct sg_target *target = &code->targets.at[i];
		struct fit fit = {.grade = NO_MATCH};

		if (!sg_target_set_has(&modules->targets, i) || card->vendor != vendor_of(target))
			continue;
		(target->kind == SG_AMD_CODE ? fit_amd : fit_cuda)(target, card, &fit);
		/* Of two that fit, the runtime takes the newer, which toolkits put later. */
		if (fit.grade <= best.grade)
			best = fit;
	}
	return best;
}

static void explain_no_match(const struct sg_subject *subject, const struct sg_judged_card *card,
                             struct sg_error *reason)
{
	bool has_own_code = false;

	SG_EACH(part, &subject->parts) {
		if (!sg_subject_is_decided_by(subject, part))
			continue;
		SG_EACH(target, &part->gpu.targets) {
			if (vendor_of(target) == card->vendor) {
				sg_error_set(reason, "%s has no code for %s; build it with %s=%s",
				             part->name, card->properties.architecture,
				             target->kind == SG_AMD_CODE ? "hipcc --offload-arch"
				                                         : "nvcc -arch",
				             card->properties.architecture);
				has_own_code = true;
			} else if (!has_own_code) {
				sg_error_set(reason, "the GPU code is for %s cards",
				             sg_vendor(vendor_of(target))->title);
			}
		}
	}
}

/* Vendors' libraries and other large files have modules for single cards, and pick among them. */
static bool picks_modules(const struct sg_part *part, enum grade best, size_t lacking)
{
	size_t total = sg_gpu_code_modules(&part->gpu);

	return lacking < total &&
	       (sg_is_vendor_library(part->name) ||
	        (total >= LARGE_LIBRARY && (best == NATIVE || lacking < total / 2)));
}

static void judge_code(struct sg_verdict *verdict, const struct sg_subject *subject,
                       const struct sg_judged_card *card)
{
	struct fit best = {.grade = NO_MATCH};
	struct sg_error gap = {""};

	SG_EACH(part, &subject->parts) {
		struct fit own = {.grade = NO_MATCH};
		size_t lacking = 0;

		SG_EACH(modules, &part->gpu.groups) {
			struct fit fit = fit_modules(&part->gpu, modules, card);

			lacking += fit.grade >= NEAR_MISS ? modules->count : 0;
			if (fit.grade < own.grade)
				own = fit;
		}
		if (own.grade < best.grade && sg_subject_is_decided_by(subject, part))
			best = own;
		if (lacking && !gap.text[0] &&
		    !(subject->trusts_dispatch && picks_modules(part, own.grade, lacking)))
			sg_error_set(&gap, "%zu of the %zu GPU modules in %s have no code for it",
			             lacking, sg_gpu_code_modules(&part->gpu), part->name);
	}
	verdict->reason = best.reason;
	verdict->answer = best.grade >= NEAR_MISS ? SG_NO
	                  : best.grade == DEPENDS ? SG_UNCLEAR
	                                          : SG_YES;
	if (best.grade == COMPILED)
		verdict->condition = best.reason;
	if (best.grade == NO_MATCH)
		explain_no_match(subject, card, &verdict->reason);
	if (verdict->answer == SG_YES && gap.text[0]) {
		verdict->answer = SG_PARTLY;
		sg_error_set(&verdict->reason, "%s, but %s", best.reason.text, gap.text);
	}
}

static void judge_apis(struct sg_verdict *verdict, const struct sg_api_uses *apis,
                       enum sg_vendor vendor)
{
	bool is_served = apis->of[SG_USES_OPENCL] ||
	                 (vendor == SG_AMD && (apis->of[SG_USES_HIP] || apis->of[SG_USES_HSA])) ||
	                 (vendor == SG_NVIDIA &&
	                  (apis->of[SG_USES_CUDA_RUNTIME] || apis->of[SG_USES_CUDA_DRIVER]));

	verdict->answer = is_served ? SG_UNCLEAR : SG_NO;
	sg_error_set(&verdict->reason,
	             is_served ? "the file has no GPU code of its own; it may build or load some"
	                       : "the file uses another vendor's API");
}

static struct sg_verdict judge(const struct sg_subject *subject, const struct sg_judged_card *card)
{
	struct sg_verdict verdict = {.about = "gpu"};
	int cuda = sg_subject_cuda_version(subject), served = card->properties.api_version;

	if (card->vendor == SG_NVIDIA && served && served < cuda) {
		verdict.answer = SG_NO;
		sg_error_set(&verdict.reason,
		             "the file needs a driver for CUDA %d, and this one is for %d.%d",
		             cuda / 1000, CUDA_VERSION(served));
	} else if (!sg_subject_has_gpu_code(subject) || card->vendor == SG_OPENCL) {
		judge_apis(&verdict, &subject->parts.at->apis, card->vendor);
	} else if (!card->properties.architecture[0]) {
		verdict.answer = SG_UNCLEAR;
		sg_error_set(&verdict.reason,
		             "no runtime tells its architecture; see `slotgpu doctor`");
	} else {
		judge_code(&verdict, subject, card);
	}
	return verdict;
}

/* An AMD card that is only named may be in any mode that its name leaves open. */
static struct sg_verdict judge_in_each_mode(const struct sg_subject *subject,
                                            struct sg_judged_card card)
{
	struct sg_verdict best = {0}, worst = {0};

	for (int mode = 0; mode < 4; mode++) {
		if (!card.names_xnack)
			card.properties.has_xnack = mode & 1;
		if (!card.names_ecc)
			card.properties.has_ecc = mode & 2;

		struct sg_verdict verdict = judge(subject, &card);

		best = !mode || verdict.answer < best.answer ? verdict : best;
		worst = !mode || verdict.answer > worst.answer ? verdict : worst;
	}
	if (worst.answer == SG_NO && best.answer != SG_NO) {
		worst.answer = SG_UNCLEAR;
		sg_error_set(&worst.reason, "%s, in that mode alone; name the card's mode too",
		             best.reason.text);
	}
	return worst;
}

struct sg_verdict sg_verdict_on_gpu(const struct sg_subject *subject,
                                    const struct sg_judged_card *card)
{
	struct sg_verdict verdict = !card->gpu && card->vendor == SG_AMD
	                                    ? judge_in_each_mode(subject, *card)
	                                    : judge(subject, card);

	verdict.card = card;
	return verdict;
}
