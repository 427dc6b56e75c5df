/* A survey as a few lines of text, or in full as JSON. */
#include <stdlib.h>

#include "inspect/reports.h"
#include "package/survey.h"
#include "util/json.h"

#define MOST_ROWS 3
#define MOST_PROBLEMS 5

static const char *newest_glibc(const struct sg_survey *survey)
{
	const char *newest = "";

	SG_EACH(member, &survey->members)
		if (!member->is_optional && strverscmp(member->part.glibc, newest) > 0)
			newest = member->part.glibc;
	return newest;
}

/* Libraries that no module links may be builds for several toolkits, of which one is picked. */
static int needed_cuda(const struct sg_survey *survey)
{
	int newest_used = 0, oldest = 0;

	SG_EACH(member, &survey->members) {
		int version =
			sg_subject_cuda_version(&(struct sg_subject){.parts = {&member->part, 1}});

		if (!version || member->is_optional)
			continue;
		if (version > newest_used && sg_member_is_used(survey, member))
			newest_used = version;
		if (!oldest || version < oldest)
			oldest = version;
	}
	return newest_used ?: oldest;
}

static void print_notes(const struct sg_survey *survey)
{
	struct sg_strings hiding = {0};
	const char *label = "Note";

	SG_EACH(member, &survey->members)
		if (member->part.apis.hides_runtime && !member->is_optional)
			sg_strings_add(&hiding, "%s", member->name);
	sg_report_hidden_runtimes(&label, &hiding);
	if (survey->optional.count == 1)
		SG_ROW(label, "an optional file would not run: %s", survey->optional.at[0]);
	else if (survey->optional.count)
		SG_ROW(label,
		       "optional files would not run, for %zu reasons that --json lists, such as: %s",
		       survey->optional.count, survey->optional.at[0]);
}

/* The files that say most of the whole, so that an environment's many libraries take a few rows. */
static void print_gpu_code(const struct sg_survey *survey)
{
	const struct sg_member *shown[MOST_ROWS + 1] = {NULL};
	const char *label = "GPU code";
	size_t count = 0;

	SG_EACH(member, &survey->members) {
		if (!member->part.gpu.groups.count)
			continue;

		size_t at = sg_min(count++, MOST_ROWS);

		for (; at && sg_member_outranks(survey, member, shown[at - 1]); at--)
			shown[at] = shown[at - 1];
		shown[at] = member;
	}
	for (size_t i = 0; i < sg_min(count, MOST_ROWS); i++) {
		SG_AUTO_FREE char *targets = sg_report_targets(&shown[i]->part.gpu);

		SG_ROW(label, "%s: %s", shown[i]->name, targets);
	}
	if (count > MOST_ROWS)
		SG_ROW(label, "and %zu more, which --json lists", count - MOST_ROWS);
	if (!count)
		SG_ROW(label, "%s", "none");
}

void sg_survey_report_text(const struct sg_survey *survey)
{
	const char *driver = "Driver", *glibc = "glibc";
	size_t count = 0;

	SG_EACH(member, &survey->members)
		count += !member->is_outsider;
	sg_report_line("%s: %s with %zu %s", survey->path, sg_survey_kind_words[survey->kind],
	               count, count == 1 ? "program or library" : "programs and libraries");
	print_notes(survey);
	print_gpu_code(survey);
	if (needed_cuda(survey))
		SG_ROW(driver, "for CUDA %d or later", needed_cuda(survey) / 1000);
	if (*newest_glibc(survey))
		SG_ROW(glibc, "%s or later", newest_glibc(survey));
	sg_report_expected(&survey->expected);
	sg_report_verdicts(&survey->verdicts, &survey->problems, MOST_PROBLEMS);
}

static json_t *describe_member(const struct sg_member *member)
{
	return json_pack(
		"{so ss so so so sb}", "path", sg_json_text(member->name), "kind",
		member->part.is_extension ? "extension module" : sg_file_kind_words[member->kind],
		"package", sg_json_text(member->file.package ? member->file.package->name : NULL),
		"glibc", sg_json_text(member->part.glibc), "targets",
		sg_report_targets_json(&member->part.gpu), "stripped_cuda_runtime",
		member->part.apis.hides_runtime);
}

json_t *sg_survey_report_json(const struct sg_survey *survey)
{
	json_t *report = sg_or_die(json_pack("{so ss so}", "path", sg_json_text(survey->path),
	                                     "kind", sg_survey_kind_words[survey->kind], "note",
	                                     sg_json_text(survey->note.text)));

	if (survey->kind == SG_NOT_SURVEYED)
		return report;

	json_t *members = sg_or_die(json_array());
	int cuda = needed_cuda(survey);

	SG_EACH(member, &survey->members)
		json_array_append_new(members, describe_member(member));
	json_object_update_new(
		report, sg_or_die(json_pack(
				"{so so so so so}", "glibc", sg_json_text(newest_glibc(survey)),
				"cuda_version", cuda ? json_integer(cuda) : json_null(), "members",
				members, "optional", sg_report_strings_json(&survey->optional),
				"unread", sg_report_strings_json(&survey->unread))));
	sg_report_add_answers(report, &survey->verdicts, &survey->problems, &survey->expected);
	return report;
}
