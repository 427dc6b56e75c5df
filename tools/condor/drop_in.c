#include "condor/drop_in.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/scheduler/ad.h"
#include "util/amount.h"
#include "util/cli.h"
#include "util/preload.h"

#define WRAPPER "slotgpu-wrapper"
#define SSH_PRELOAD " -oSetEnv=LD_PRELOAD="
#define CHIRP_LINE \
	"CHIRP_DELAYED_UPDATE_PREFIX = $(CHIRP_DELAYED_UPDATE_PREFIX), GPUs*, ProvisionedResources\n"

struct paths {
	char tool[PATH_MAX], library[PATH_MAX], wrapper[PATH_MAX], installed[PATH_MAX];
};

static bool find_paths(struct paths *paths, struct sg_error *error)
{
	if (!realpath(sg_command_file, paths->tool))
		return SG_FAIL(error, "cannot find this program: %s", strerror(errno));
	return sg_preload_find(paths->library, error) &&
	       sg_preload_find_beside(WRAPPER, paths->wrapper, error) &&
	       sg_preload_find_beside("htcondor.conf", paths->installed, error);
}

/* A setting as HTCondor has it now; "" if it is not set, or HTCondor is not on PATH. */
static void ask_htcondor(const char *name, char value[PATH_MAX])
{
	SG_AUTO_FREE char *command = sg_text("condor_config_val %s 2>/dev/null", name);
	FILE *answer = popen(command, "re");
	size_t length = answer ? fread(value, 1, PATH_MAX - 1, answer) : 0;

	value[answer && pclose(answer) == 0 ? length : 0] = '\0';
	value[strcspn(value, "\n")] = '\0';
}

/* An earlier drop-in of ours may be in force, and then it knows the site's wrapper. */
static void find_site_wrapper(const struct sg_drop_in *drop_in, char path[PATH_MAX])
{
	if (drop_in->site_wrapper) {
		sg_copy(path, PATH_MAX, drop_in->site_wrapper);
		return;
	}
	ask_htcondor("USER_JOB_WRAPPER", path);
	if (strcmp(basename(path), WRAPPER) == 0)
		ask_htcondor("SLOTGPU_SITE_WRAPPER", path);
}

static void write_ssh(const struct paths *paths, struct sg_buffer *out)
{
	char value[PATH_MAX];

	ask_htcondor("SSH_TO_JOB_SSHD_ARGS", value);

	char *arguments = value + (*value == '"'), *ours = strstr(value, SSH_PRELOAD);
	size_t length = ours ? (size_t)(ours - arguments) : strcspn(arguments, "\"");

	sg_buffer_add(
		out,
		"# condor_ssh_to_job drops the preload.\nSSH_TO_JOB_SSHD_ARGS = \"%.*s%s" SSH_PRELOAD
		"%s\"\n",
		(int)length, arguments, length ? "" : "-i -e -f %f", paths->library);
}

static void publish(struct sg_buffer *out, const char *name, const char *quote, const char *value)
{
	sg_buffer_add(out, "%s = %s%s%s\nSTARTD_ATTRS = $(STARTD_ATTRS) %s\n", name, quote, value,
	              quote, name);
}

static void write_jobs(const struct sg_drop_in *drop_in, const struct paths *paths,
                       struct sg_buffer *out)
{
	char site_wrapper[PATH_MAX];

	find_site_wrapper(drop_in, site_wrapper);
	sg_buffer_add(out,
	              "\n# Every job starts under the preload, whatever its own environment says.\n"
	              "USER_JOB_WRAPPER = %s\n",
	              paths->wrapper);
	if (site_wrapper[0]) {
		sg_buffer_add(out,
		              "# The site's own wrapper comes next.\nSLOTGPU_SITE_WRAPPER = %s\n",
		              site_wrapper);
		publish(out, SG_AD_SITE_WRAPPER, "\"", "$(SLOTGPU_SITE_WRAPPER)");
	}
	write_ssh(paths, out);
	sg_buffer_add(
		out,
		"\n# Each job reports its own use. The stock monitor would give it the whole card's.\n" CHIRP_LINE
		"STARTD_CRON_GPUs_MONITOR_CONDITION = false\nSTARTD_CRON_GPUs_MONITOR_METRICS =\n");
}

/* In a pilot with a cap, a share is a part of that. */
static void format_share(const struct sg_condor_slots *slots, char text[SG_AMOUNT_SIZE])
{
	uint64_t least_mib = UINT64_MAX;

	SG_EACH_GPU(card, &slots->cards)
		least_mib = sg_min(least_mib, sg_condor_slots_mib(slots, card));
	if (slots->pilot_cap.memory_bytes && least_mib >= (uint64_t)slots->shares)
		sg_size_format(least_mib / slots->shares * SG_MIB, text);
	else
		sg_percent_format((slots->pilot_cap.memory_ppm ?: SG_WHOLE) / slots->shares, text);
}

static void write_inventory(const struct sg_drop_in *drop_in, const struct paths *paths,
                            struct sg_buffer *out)
{
	const struct sg_condor_slots *slots = &drop_in->slots;
	SG_AUTO_FREE char *ids = sg_condor_slots_ids(slots, &slots->cards, ",");
	char text[SG_AMOUNT_SIZE];

	sg_buffer_add(
		out,
		"\n# The GPUs.\nSLOTGPU_CARDS = %s\n"
		"MACHINE_RESOURCE_INVENTORY_GPUs = %s condor inventory $(GPU_DISCOVERY_EXTRA) -extra -both -short-uuid -%s %d%s%s%s\n"
		"if ! defined ENVIRONMENT_FOR_AssignedGPUs\n"
		"    ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES\n"
		"    ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = 10000\n"
		"endif\n",
		slots->cards.count ? ids : "none", paths->tool,
		drop_in->divides ? "divide" : "repeat", slots->shares,
		drop_in->is_packed ? " -packed" : "",
		drop_in->pilot ? " -only $(SLOTGPU_CARDS)" : "",
		sg_condor_slots_name_cards(slots) ? " -keep $(SLOTGPU_CARDS)" : "");
	SG_FORMAT(text, "%d", slots->shares);
	publish(out, SG_AD_SHARES, "", text);
	format_share(slots, text);
	if (drop_in->divides)
		publish(out, SG_AD_SHARE_MEMORY, "\"", text);
	if (drop_in->pilot) {
		sg_buffer_add(
			out,
			"# Each payload is a job inside the pilot, and can only narrow its GPUs.\n");
		publish(out, SG_AD_PILOT, "\"", drop_in->pilot);
	}
}

static void write_health(const struct paths *paths, struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"\n# A node or a card that is broken takes no GPU job, and a job that meets one is requeued.\n"
		"STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) SLOTGPU\n"
		"STARTD_CRON_SLOTGPU_EXECUTABLE = %s\n"
		"STARTD_CRON_SLOTGPU_ARGS = condor cron --expect $(SLOTGPU_CARDS)\n"
		"STARTD_CRON_SLOTGPU_PERIOD = 60\n"
		"STARTD_CRON_SLOTGPU_KILL = true\n"
		"START = ($(START)) && ((TARGET.RequestGPUs ?: 0) == 0 || MY.SlotgpuHealthy =!= false && \\\n"
		"    !stringListsIntersect(MY.AssignedGPUs ?: \"\", MY.SlotgpuLostGPUs ?: \"\"))\n"
		"SLOTGPU_HOOK_PREPARE_JOB = %s\n"
		"SLOTGPU_HOOK_PREPARE_JOB_ARGS = condor prepare\n"
		"if ! defined STARTER_DEFAULT_JOB_HOOK_KEYWORD\n"
		"    STARTER_DEFAULT_JOB_HOOK_KEYWORD = SLOTGPU\n"
		"endif\n",
		paths->tool, paths->tool);
}

bool sg_drop_in_write(const struct sg_drop_in *drop_in, struct sg_buffer *out,
                      struct sg_error *error)
{
	struct paths paths;

	if (!find_paths(&paths, error))
		return false;
	sg_buffer_add(
		out,
		"# It must be read after the node's other settings, and fits only this node's cards.\n"
		"include ifexist : %s\nif defined SLOTGPU_INSTALLED\n",
		paths.installed);
	write_inventory(drop_in, &paths, out);
	write_jobs(drop_in, &paths, out);
	write_health(&paths, out);
	if (!sg_condor_slots_write(&drop_in->slots, out, error))
		return false;
	sg_buffer_add(out, "\nendif\n");
	return true;
}

void sg_drop_in_write_submit(struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"\n# Lets each job's GPU use into the standard attributes and the user log.\n" CHIRP_LINE
		"\n# On nodes with --by-memory, a job gets its gpus_minimum_memory, or else a whole card.\n"
		"JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) SlotgpuMemory\n"
		"JOB_TRANSFORM_SlotgpuMemory @=end\n"
		"    REQUIREMENTS RequestGPUs > 0\n"
		"    DEFAULT Request" SG_AD_MEMORY
		" MY.GPUsMinMemory ?: TARGET.GPUs_GlobalMemoryMb\n"
		"@end\n");
}
