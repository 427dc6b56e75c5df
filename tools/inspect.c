/* slotgpu inspect: what a binary, a wheel or an environment needs, and whether it can run. */
#include <stdio.h>
#include <stdlib.h>

#include "inspect/reports.h"
#include "package/suppliers.h"
#include "package/survey.h"
#include "util/cli.h"
#include "util/json.h"

enum form { TEXT, JSON = 'j', REQUIREMENTS = 'r' };

struct inspection {
	enum form form;
	struct sg_judged_cards cards;
	struct sg_node node; /* loaded only if a file needs it, as that starts the runtimes */
	json_t *reports;
	bool has_printed;
};

static void find_cards(struct inspection *inspection)
{
	if (inspection->cards.are_named || inspection->node.scope.gpus)
		return;
	sg_node_load(&inspection->node);
	sg_cards_add_present(&inspection->cards, &inspection->node);
}

static void start_report(struct inspection *inspection)
{
	if (inspection->has_printed)
		putchar('\n');
	inspection->has_printed = true;
}

/* These return false for a failure, or for something that cannot run. */
static bool inspect_file(struct inspection *inspection, const char *path)
{
	struct sg_part_cache cache = {0};
	struct sg_verdicts verdicts = {0};
	struct sg_subject subject;

	sg_subject_read_alone(&subject, path, &cache, &inspection->cards);

	bool is_read = subject.kind != SG_FAILED;

	if (!is_read)
		sg_complain("%s", subject.note.text);
	if (inspection->form != REQUIREMENTS && subject.parts.count) {
		if (sg_verdicts_need_gpus(&subject))
			find_cards(inspection);
		verdicts = sg_verdicts_make(&subject, &inspection->cards);
	}
	if (inspection->form == JSON) {
		json_array_append_new(inspection->reports, sg_report_json(&subject, &verdicts));
	} else if (is_read) {
		start_report(inspection);
		if (inspection->form == TEXT)
			sg_report_text(&subject, &verdicts);
		else
			sg_report_requirements(&subject);
	}
	free(verdicts.at);
	sg_subject_free(&subject);
	sg_part_cache_free(&cache);
	return is_read && verdicts.overall != SG_NO;
}

static bool inspect_many(struct inspection *inspection, const char *path)
{
	struct sg_survey survey;

	sg_survey_read(&survey, path, &inspection->cards);

	bool is_read = survey.kind != SG_NOT_SURVEYED;

	if (!is_read)
		sg_complain("%s", survey.note.text);
	if (sg_survey_needs_gpus(&survey))
		find_cards(inspection);
	if (is_read)
		sg_survey_judge_gpus(&survey, &inspection->cards);
	if (inspection->form == JSON) {
		json_array_append_new(inspection->reports, sg_survey_report_json(&survey));
	} else if (is_read) {
		start_report(inspection);
		sg_survey_report_text(&survey);
	}

	bool runs = is_read && survey.verdicts.overall != SG_NO;

	sg_survey_free(&survey);
	return runs;
}

static int inspect_all(struct inspection *inspection, char **paths)
{
	json_auto_t *result = sg_or_die(json_pack("{si s[]}", "version", 1, "files"));
	int status = SG_EXIT_OK;

	inspection->reports = json_object_get(result, "files");
	for (; *paths; paths++) {
		bool is_many = inspection->form != REQUIREMENTS && sg_survey_takes(*paths);

		if (!(is_many ? inspect_many : inspect_file)(inspection, *paths))
			status = SG_EXIT_FAILURE;
	}
	if (inspection->form == JSON)
		sg_json_print(result);
	free(inspection->cards.at);
	sg_node_free(&inspection->node);
	return status;
}

static void add_cards(struct sg_judged_cards *cards, const char *names)
{
	struct sg_error error;

	SG_EACH_PART(name, names, ",")
		if (!sg_cards_add_named(cards, sg_trim(name), &error))
			sg_usage_error("--gpu: %s", error.text);
}

static int inspect(int argc, char **argv)
{
	static const struct sg_option options[] = {
		{"json", .key = JSON},
		{"requirements", .key = REQUIREMENTS},
		{"gpu", .key = 'g', .has_arg = required_argument, .repeats = true},
		{0}};
	struct inspection inspection = {.form = TEXT};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 'g')
			add_cards(&inspection.cards, optarg);
		else if (inspection.form != TEXT && (int)inspection.form != key)
			sg_usage_error("give --json or --requirements, not both");
		else
			inspection.form = key;
	}
	if (inspection.form == REQUIREMENTS && inspection.cards.are_named)
		sg_usage_error("--requirements are the same for every card; leave out --gpu");
	if (optind == argc)
		sg_usage_error(
			"inspect needs a file, a wheel or a directory; see `slotgpu inspect --help`");
	return inspect_all(&inspection, argv + optind);
}

SG_COMMAND(inspect_command) = {
	.name = "inspect",
	.summary = "say whether a binary, a wheel or an environment can run",
	.help = "usage: slotgpu inspect [--gpu ARCH]... [--json] PATH...\n"
		"       slotgpu inspect --requirements FILE...\n"
		"Reads a program, a library, a wheel, a directory, or a venv or conda environment, and\n"
		"runs none of it. Shows its GPU targets and what else it needs, and whether this CPU,\n"
		"these libraries and these GPUs (inside a job, the job's) can run it. Exits with 1 if one\n"
		"cannot run, or cannot be read. A wheel is unpacked in $TMPDIR meanwhile.\n"
		"\n"
		"  --gpu ARCH      judge for this card in place of those here; may be repeated\n"
		"  --json          print one JSON object\n"
		"  --requirements  print HTCondor submit lines for files, whatever this node has\n"
		"\n"
		"Examples; the last is the line before `queue` in a submit file:\n"
		"  slotgpu inspect --gpu sm_90 --gpu gfx90a:xnack+ dist/*.whl\n"
		"  slotgpu inspect .venv\n"
		"  include command : slotgpu inspect --requirements $(executable)\n"
		"\n"
		"Architectures, which may have features, as in sm_90a and gfx942:sramecc+:xnack-\n" SG_NVIDIA_ARCHITECTURES
			SG_AMD_ARCHITECTURES,
	.run = inspect,
};
