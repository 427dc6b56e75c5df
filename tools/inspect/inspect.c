/* slotgpu inspect: what a binary needs, and whether it can run here. */
#include <stdio.h>
#include <stdlib.h>

#include "inspect/reports.h"
#include "util/cli.h"
#include "util/json.h"

enum form { TEXT, JSON = 'j', REQUIREMENTS = 'r' };

struct inspection {
	enum form form;
	struct sg_node node; /* loaded only if a file needs it, as that starts the runtimes */
	json_t *reports;
	bool has_printed;
};

/* Returns false for a failure, or a file that cannot run here. */
static bool report(struct inspection *inspection, const struct sg_subject *subject)
{
	struct sg_verdicts verdicts = {0};

	if (subject->kind == SG_FAILED)
		sg_complain("%s", subject->note.text);
	if (inspection->form != REQUIREMENTS && subject->parts.count) {
		if (!inspection->node.scope.gpus && sg_verdicts_need_gpus(subject))
			sg_node_load(&inspection->node);
		verdicts = sg_verdicts_make(subject, &inspection->node);
	}
	if (inspection->form == JSON) {
		json_array_append_new(inspection->reports, sg_report_json(subject, &verdicts));
	} else if (subject->kind != SG_FAILED) {
		if (inspection->has_printed)
			putchar('\n');
		inspection->has_printed = true;
		if (inspection->form == TEXT)
			sg_report_text(subject, &verdicts);
		else
			sg_report_requirements(subject);
	}
	free(verdicts.at);
	return subject->kind != SG_FAILED && verdicts.overall != SG_NO;
}

static int inspect_files(enum form form, char **paths)
{
	struct inspection inspection = {.form = form, .reports = sg_or_die(json_array())};
	json_auto_t *result =
		sg_or_die(json_pack("{si so}", "version", 1, "files", inspection.reports));
	int status = SG_EXIT_OK;

	for (; *paths; paths++) {
		struct sg_subject subject;

		sg_subject_read(&subject, *paths);
		if (!report(&inspection, &subject))
			status = SG_EXIT_FAILURE;
		sg_subject_free(&subject);
	}
	if (form == JSON)
		sg_json_print(result);
	sg_node_free(&inspection.node);
	return status;
}

static int inspect(int argc, char **argv)
{
	static const struct sg_option options[] = {
		{"json", .key = JSON}, {"requirements", .key = REQUIREMENTS}, {0}};
	enum form form = TEXT;

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (form != TEXT && (int)form != key)
			sg_usage_error("give --json or --requirements, not both");
		form = key;
	}
	if (optind == argc)
		sg_usage_error("inspect needs a file; see `slotgpu inspect --help`");
	return inspect_files(form, argv + optind);
}

SG_COMMAND(inspect_command) = {
	.name = "inspect",
	.summary = "say what a binary needs, and whether it can run here",
	.help = "usage: slotgpu inspect [--json | --requirements] FILE...\n"
		"Reads programs and their libraries without running them. Shows their GPU APIs and\n"
		"targets, glibc version and CPU instruction sets, and whether this CPU and these GPUs\n"
		"(inside a job, the job's) can run them. Exits with 1 if one cannot, or cannot be read.\n"
		"\n"
		"  --json          print one JSON object\n"
		"  --requirements  print HTCondor submit lines, whatever this node has\n"
		"\n"
		"Example, as the last line before `queue` in a submit file:\n"
		"  include command : slotgpu inspect --requirements $(executable)\n",
	.run = inspect,
};
