#include "condor/lost.h"

#include <unistd.h>

#include "condor/commands.h"
#include "condor/knobs.h"
#include "util/output_file.h"

#define ID_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-,"

/*
 * The file starts with the startd's pid, since a new startd would drop an offline card for good.
 * Root reads what HTCondor's own account wrote, so only ids are taken from it.
 */
static char *read_ids(const char *path)
{
	SG_AUTO_FREE char *text = sg_read_file(path, NULL);
	SG_AUTO_FREE char *startd = sg_text("%d ", getppid());
	const char *ids = sg_skip_prefix(text ?: "", startd) ?: "";

	return sg_text("%.*s", (int)strspn(ids, ID_LETTERS), ids);
}

static bool write_ids(const char *path, const char *ids, struct sg_error *error)
{
	SG_AUTO_FREE char *text = sg_text("%d %s\n", getppid(), ids);
	struct sg_output_file file;

	return sg_output_file_open(&file, path, error) &&
	       sg_output_file_write(&file, text, SG_EVERYONE_READS, error);
}

bool sg_lost_take_offline(const char *path, const char *ids, const char *reconfig,
                          struct sg_error *error)
{
	SG_AUTO_FREE char *before = read_ids(path), *applied = sg_text("%s.applied", path);
	SG_AUTO_FREE char *in_force = read_ids(applied);
	int status;

	if (strcmp(before, ids) == 0 && strcmp(in_force, ids) == 0)
		return true;
	if (!write_ids(path, ids, error))
		return false;

	SG_AUTO_FREE char *answer = sg_knobs_run_tool(reconfig, "-startd", &status);

	if (status != 0)
		return SG_FAIL(error, "run condor_reconfig, which failed here: %.100s",
		               sg_trim(answer));
	return write_ids(applied, ids, error);
}

static int lost(int argc, char **argv)
{
	sg_next_option(argc, argv, SG_NO_OPTIONS);
	if (optind + 1 != argc)
		sg_usage_error("condor lost takes one file");

	SG_AUTO_FREE char *ids = read_ids(argv[optind]);

	printf("OFFLINE_MACHINE_RESOURCE_GPUs = $(OFFLINE_MACHINE_RESOURCE_GPUs) %s\n", ids);
	return SG_EXIT_OK;
}

const struct sg_command sg_condor_lost_command = {
	.name = "condor lost",
	.help = "usage: slotgpu condor lost FILE\n"
		"HTCondor's startd runs this when it reads its configuration. It prints the line that takes\n"
		"offline the cards that `slotgpu condor cron --lost FILE` has found lost under that startd.\n"
		"\n"
		"Example: slotgpu condor lost /run/lock/condor/slotgpu-lost\n",
	.run = lost,
};
