/* Whether the members that matter have code for a card. docs/inspect.md has the rules. */
#include <stdlib.h>

#include "package/survey.h"

/* One card's verdict on each member's own code. */
struct card_survey {
	struct sg_survey *survey;
	const struct sg_judged_card *card;
	struct sg_verdict *own;
	bool *suits;
	size_t suiting;
};

static bool has_code(const struct sg_member *member)
{
	return member->part.gpu.groups.count;
}

static struct sg_subject alone(struct sg_member *member)
{
	return (struct sg_subject){.parts = {&member->part, 1}, .trusts_dispatch = true};
}

/* A plugin that only links a GPU API, as those of MPI do, does not make the whole need a GPU. */
static bool needs_gpu(const struct sg_survey *survey, struct sg_member *member)
{
	struct sg_subject subject = alone(member);

	return has_code(member) ||
	       (!member->is_optional && sg_verdicts_need_gpus(&subject) &&
	        (survey->kind != SG_ENVIRONMENT || sg_member_is_used(survey, member)));
}

/* An environment for the CPU may well have libraries with GPU code that no module links. */
bool sg_survey_needs_gpus(struct sg_survey *survey)
{
	SG_EACH(member, &survey->members) {
		if (!needs_gpu(survey, member))
			continue;
		if (survey->kind != SG_ENVIRONMENT || sg_member_is_used(survey, member) ||
		    !(member->is_outsider || sg_member_only_supports(survey, member)))
			return true;
	}
	return false;
}

static struct sg_verdict judge_own(struct sg_member *member, const struct sg_judged_card *card)
{
	struct sg_subject subject = alone(member);
	struct sg_verdict verdict = sg_verdict_on_gpu(&subject, card);

	if (!strstr(verdict.reason.text, member->name))
		sg_error_prefix(&verdict.reason, "for %s: ", member->name);
	if (!member->is_optional || verdict.answer == SG_NO)
		return verdict;
	verdict.answer = sg_member_is_sound(member) ? SG_UNCLEAR : SG_NO;
	sg_error_set(&verdict.reason, "its code is in a file that %s load: %s",
	             verdict.answer == SG_NO ? "does not" : "may not",
	             member->cpu.answer != SG_YES
	                     ? member->cpu.reason.text
	                     : sg_verdict_on_libraries(&member->problems, &member->expected)
	                               .reason.text);
	return verdict;
}

/* A file that has its own code for the card may link a library that it never calls. */
static bool is_covered(const struct card_survey *judging, const struct sg_member *entry,
                       const struct sg_member *member)
{
	const struct sg_survey *survey = judging->survey;

	SG_EACH(index, &entry->loads)
		if (judging->suits[*index] &&
		    sg_member_loads(survey, &survey->members.at[*index], member))
			return true;
	return judging->suits[entry - survey->members.at];
}

/* What a member's own answer means for the whole. SG_YES if the whole does without it. */
static enum sg_answer weigh(const struct card_survey *judging, struct sg_member *member,
                            enum sg_answer own)
{
	struct sg_survey *survey = judging->survey;
	enum sg_answer softened = own == SG_NO ? SG_PARTLY : own;
	bool is_linked = false;

	SG_EACH(user, &survey->members) {
		if (user->is_optional || !sg_member_loads(survey, user, member))
			continue;
		if (sg_member_is_entry(user) && !is_covered(judging, user, member))
			return own;
		is_linked |= sg_member_is_entry(user) || judging->suits[user - survey->members.at];
	}
	if (is_linked)
		return softened;
	if (member->is_outsider && judging->suiting)
		return SG_YES;
	if (sg_member_can_be_spared(survey, member, judging->suits))
		return SG_YES;
	return judging->suiting && sg_member_only_supports(survey, member) ? softened : own;
}

static void explain_yes(const struct card_survey *judging, struct sg_verdict *verdict)
{
	const struct sg_survey *survey = judging->survey;

	sg_error_set(&verdict->reason, "%zu %s code for it", judging->suiting,
	             judging->suiting == 1 ? "file has" : "files have");
	for (size_t i = 0; i < survey->members.count; i++) {
		if (judging->suits[i] && judging->own[i].condition.text[0] &&
		    (judging->suiting == 1 || !sg_is_vendor_library(survey->members.at[i].name))) {
			struct sg_error count = verdict->reason;

			sg_error_set(&verdict->reason, "%s; for %s, %s", count.text,
			             survey->members.at[i].name, judging->own[i].condition.text);
			return;
		}
	}
}

static struct sg_verdict judge_all(const struct card_survey *judging)
{
	struct sg_survey *survey = judging->survey;
	struct sg_verdict worst = {.about = "gpu", .card = judging->card};
	const struct sg_member *named = NULL;

	SG_EACH(member, &survey->members) {
		struct sg_verdict own = judging->own[member - survey->members.at];

		/* One with no code of its own runs that of the others. */
		if (own.answer == SG_YES ||
		    (own.answer == SG_UNCLEAR && !has_code(member) && judging->suiting))
			continue;
		own.answer = weigh(judging, member, own.answer);
		if (own.answer == SG_YES && !member->is_optional && !member->is_outsider)
			sg_strings_add(&survey->optional, "%s", own.reason.text);
		if (own.answer > worst.answer || (named && own.answer == worst.answer &&
		                                  sg_member_outranks(survey, member, named))) {
			worst = own;
			named = member;
		}
	}
	if (worst.answer == SG_YES)
		explain_yes(judging, &worst);
	return worst;
}

static struct sg_verdict judge_card(struct sg_survey *survey, const struct sg_judged_card *card)
{
	SG_AUTO_FREE struct sg_verdict *own = sg_or_die(calloc(survey->members.count, sizeof *own));
	SG_AUTO_FREE bool *suits = sg_or_die(calloc(survey->members.count, sizeof *suits));
	struct card_survey judging = {survey, card, own, suits, 0};

	for (size_t i = 0; i < survey->members.count; i++) {
		if (!needs_gpu(survey, &survey->members.at[i]))
			continue;
		own[i] = judge_own(&survey->members.at[i], card);
		suits[i] = own[i].answer <= SG_PARTLY;
		judging.suiting += suits[i];
	}
	return judge_all(&judging);
}

/* A card was asked about, and nothing here has code for any or links its API. */
static struct sg_verdict judge_without_code(const struct sg_survey *survey,
                                            const struct sg_judged_card *card)
{
	struct sg_verdict verdict = {.about = "gpu", .card = card, .answer = SG_UNCLEAR};

	SG_EACH(member, &survey->members) {
		const enum sg_api_use *uses = member->part.apis.of;

		if (member->kind > SG_LIBRARY || member->part.lacks_sections) {
			sg_error_set(&verdict.reason, "%s was not read", member->name);
			return verdict;
		}
		if (uses[SG_USES_CUDA_RUNTIME] || uses[SG_USES_CUDA_DRIVER] || uses[SG_USES_HIP] ||
		    has_code(member)) {
			sg_error_set(&verdict.reason,
			             "nothing in it is known to need a GPU, but %s may use one",
			             member->name);
			return verdict;
		}
	}
	if (survey->expected.count || !survey->members.count) {
		sg_error_set(&verdict.reason, "it has no GPU code, but its dependencies may");
	} else {
		verdict.answer = SG_YES;
		sg_error_set(&verdict.reason, "but nothing in it uses a GPU");
	}
	return verdict;
}

void sg_survey_judge_gpus(struct sg_survey *survey, const struct sg_judged_cards *cards)
{
	bool needs_gpus = sg_survey_needs_gpus(survey), has_any_code = false;

	SG_EACH(member, &survey->members)
		has_any_code |= has_code(member);
	if (needs_gpus && !cards->count) {
		struct sg_verdict none = sg_verdict_on_no_gpu(cards, has_any_code);
		struct sg_error cause = none.reason;

		sg_error_set(&none.reason, "%s; name a card with --gpu", cause.text);
		SG_APPEND(&survey->verdicts, none);
	}
	SG_EACH(card, cards)
		if (needs_gpus || cards->are_named)
			SG_APPEND(&survey->verdicts, needs_gpus ? judge_card(survey, card)
			                                        : judge_without_code(survey, card));
	sg_verdicts_conclude(&survey->verdicts);
}
