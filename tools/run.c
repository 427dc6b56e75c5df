/* slotgpu run: starts a command as a job. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/base/trace.h"
#include "core/setup/job_setup.h"
#include "launch/launch.h"
#include "launch/supervisor.h"
#include "launch/watcher.h"
#include "util/cli.h"
#include "util/json.h"
#include "util/output_file.h"
#include "util/preload.h"

/* The keys after these are the settings'. */
enum { OPTION_TRACE = 1, FIRST_SETTING_OPTION };

struct run_request {
	struct sg_settings settings;
	const char *report;
	char **command;
};

/* The variable reaches every process of the job, wherever it works. */
static void start_trace(const char *file)
{
	SG_AUTO_CLOSE int fd =
		file ? open(file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
	char path[PATH_MAX] = "1";

	if (file &&
	    (fd < 0 || (*file == '/' ? !SG_FORMAT(path, "%s", file) : !realpath(file, path))))
		sg_usage_error("cannot write the trace to %s: %s", file, strerror(errno));
	if (setenv(SG_TRACE_VARIABLE, path, 1) != 0)
		sg_or_die(NULL);
}

static void parse(struct run_request *request, int argc, char **argv)
{
	struct sg_option options[SG_SETTING_COUNT + 3] = {
		{"report", .text = &request->report},
		{"trace", .key = OPTION_TRACE, .has_arg = optional_argument}};

	for (int i = 0; i < SG_SETTING_COUNT; i++)
		options[i + 2] = (struct sg_option){sg_setting_names[i].option,
		                                    .text = &request->settings.value[i],
		                                    .key = FIRST_SETTING_OPTION + i};
	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == OPTION_TRACE)
			start_trace(optarg);
		else if (!*optarg)
			sg_usage_error("--%s needs a value, but got an empty one",
			               sg_setting_names[key - FIRST_SETTING_OPTION].option);
	}
	if (optind == argc)
		sg_usage_error("run needs a command, as in: slotgpu run --gpus 0 -- nvidia-smi");
	request->command = argv + optind;
}

/* An option that would do nothing is a mistake worth stopping for. */
static void check_without_slot(const struct run_request *request)
{
	const char *option = request->report ? "report" : NULL;

	for (int i = 0; i < SG_SETTING_COUNT && !option; i++)
		if (request->settings.value[i])
			option = sg_setting_names[i].option;
	if (option)
		sg_usage_error("--%s needs a slot, and no scheduler gives one here; add "
		               "--slot NAME or --gpus LIST",
		               option);
}

static bool write_report(const json_t *record, struct sg_output_file *file, struct sg_error *error)
{
	if (!record)
		return SG_FAIL_IN(error, "cannot write %s: ", file->name);

	SG_AUTO_FREE char *line = sg_json_line(record);

	return sg_output_file_write(file, line, sg_output_file_usual_mode(), error);
}

/* `report` may be NULL. */
static int run_as_parent(char **command, const struct sg_job_setup *setup, const char *ledger_path,
                         struct sg_output_file *report)
{
	int status = sg_supervise(
		command, &(struct sg_supervision){.kept_fd = report ? report->stream : -1});
	struct sg_error error;

	if (status == -1)
		return SG_EXIT(SG_EXIT_OWN_FAILURE, "cannot start a process: %s", strerror(errno));

	json_t *record = sg_launch_finish(setup, ledger_path, &error);

	/* The job's own status matters more than its report. */
	if (report && !write_report(record, report, &error))
		sg_complain("%s", error.text);
	json_decref(record);
	sg_end_like(status);
}

static int run(int argc, char **argv)
{
	static struct sg_job_setup setup;
	struct run_request request = {0};
	struct sg_output_file report;
	struct sg_error error;
	char library[PATH_MAX];

	parse(&request, argc, argv);

	enum sg_job_setup_outcome outcome = sg_launch_plan(&request.settings, &setup);

	if (outcome == SG_REFUSED)
		return SG_EXIT(SG_EXIT_OWN_FAILURE, "%s", setup.marker.note);
	if (outcome == SG_NO_JOB)
		check_without_slot(&request);
	if (!sg_preload_find(library, &error) ||
	    (request.report && !sg_output_file_open(&report, request.report, &error)))
		return SG_EXIT(SG_EXIT_OWN_FAILURE, "%s", error.text);

	const char *ledger = sg_launch_commit(&setup, outcome, library);

	if (ledger)
		sg_watcher_start(&setup, getpid(), NULL);
	if (ledger && (request.report || sg_launch_wants_summary(&setup)))
		return run_as_parent(request.command, &setup, ledger,
		                     request.report ? &report : NULL);
	if (request.report)
		sg_complain("%s will not be written: %s", request.report,
		            setup.marker.note[0] ? setup.marker.note : "the policy's mode is off");

	/* Becoming the command is the surest way to behave as it would without us. */
	sg_execute(request.command);
}

SG_COMMAND(run_command) = {
	.name = "run",
	.summary = "run a command with only its slot's GPUs",
	.help = "usage: slotgpu run [--slot NAME | --gpus LIST] [OPTION]... -- COMMAND...\n"
		"Runs COMMAND as a job. Without --slot or --gpus, HTCondor or Slurm gives the slot.\n"
		"Inside a job, these options can narrow its GPUs but never widen them.\n"
		"\n"
		"  --slot NAME    a slot of the map\n"
		"  --gpus LIST    these GPUs, in this order, by any name in `slotgpu list`; or 'none'\n"
		"  --memory SIZE  the most memory on each GPU, such as 4G or 25%\n"
		"  --weight N     its share of a GPU's time while jobs compete\n"
		"  --limit PCT    the most of a GPU's time, even when it is alone, such as 30%\n"
		"  --class CLASS  backfill runs only while the card's owners are idle; owner is the default\n"
		"  --guard WHAT   on a bad GPU index: error (the default), fold or abort\n"
		"  --export HOW   what the visibility variables hold: auto, uuids or indices\n"
		"  --job ID       the job's name in its record\n"
		"  --report FILE  write the job's record to FILE when it ends\n"
		"  --trace        log how the job finds its GPUs, even with no slot; --trace=FILE appends there\n"
		"\n"
		"Exits as COMMAND does; 125 if slotgpu fails, 126 or 127 if COMMAND cannot be run.\n"
		"\n"
		"Example: slotgpu run --gpus 3,1 --report usage.json -- python3 train.py\n",
	.run = run,
	.letters = "+:h",
	.usage_status = SG_EXIT_OWN_FAILURE,
};
