#include "condor/drop_in.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "condor/access_point.h"
#include "condor/backfill.h"
#include "condor/knobs.h"
#include "condor/slivers.h"
#include "core/base/system.h"
#include "util/amount.h"
#include "util/cli.h"
#include "util/preload.h"

#define SSH_PRELOAD " -oSetEnv=LD_PRELOAD="
#define LOST_FILE "$(LOCK)/slotgpu-lost"

struct paths {
	char tool[PATH_MAX], library[PATH_MAX], wrapper[PATH_MAX], installed[PATH_MAX];
};

static bool find_paths(struct paths *paths, struct sg_error *error)
{
	if (!realpath(sg_command_file, paths->tool))
		return SG_FAIL(error, "cannot find this program: %s", strerror(errno));
	return sg_preload_find(paths->library, error) &&
	       sg_preload_find_beside(SG_WRAPPER_NAME, paths->wrapper, error) &&
	       sg_preload_find_beside("htcondor.conf", paths->installed, error);
}

static void publish(struct sg_buffer *out, const char *name, const char *quote, const char *value)
{
	sg_buffer_add(out, "%s = %s%s%s\nSTARTD_ATTRS = $(STARTD_ATTRS) %s\n", name, quote, value,
	              quote, name);
}

static void write_default(struct sg_buffer *out, const char *name, const char *value)
{
	if (value)
		sg_buffer_add(out, "if ! defined %s\n    %s = %s\nendif\n", name, name, value);
}

/* ---- Jobs ---- */

static void write_files(const struct sg_drop_in *drop_in, struct sg_buffer *out)
{
	const struct sg_pilot *pilot = drop_in->pilot;
	struct sg_buffer variables = {0};

	sg_buffer_add(
		out,
		"\n# Where the site keeps slotgpu's files, if not in the usual places. No job can change that.\n");
	for (int i = 0; i < SG_SITE_FILE_COUNT; i++) {
		const char *name = sg_site_files[i].variable;
		const char *of_pilot = !pilot               ? NULL
		                       : i == SG_SITE_STATE ? pilot->state_directory
		                                            : sg_env_setting(environ, name);
		SG_AUTO_FREE char *knob = sg_text("$(%s)", name);

		write_default(out, name, drop_in->site->files[i] ?: of_pilot);
		publish(out, sg_site_files[i].attribute, "\"", knob);
		sg_buffer_add(&variables, " %s=%s", name, knob);
	}
	if (pilot) {
		write_default(out, "SLOTGPU_HISTORY",
		              sg_env_setting(environ, "SLOTGPU_HISTORY") ?: "$(LOG)/slotgpu.jsonl");
		sg_buffer_add(&variables, " SLOTGPU_HISTORY=$(SLOTGPU_HISTORY)");
	}

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&variables));

	sg_buffer_add(out, "SLOTGPU_VARIABLES =%s\n", text);
}

static void write_wrapper(const struct sg_drop_in *drop_in, const struct paths *paths,
                          struct sg_buffer *out)
{
	const struct sg_condor_site *site = drop_in->site;
	const char *next = drop_in->site_wrapper ?: site->wrapper;
	bool has_starters_own = sg_knobs_have(site->knobs, "STARTER.USER_JOB_WRAPPER");

	/*
	 * glideinWMS names its wrapper only after its custom scripts have run, so leave room for
	 * it.
	 */
	bool comes_later = drop_in->pilot && !drop_in->site_wrapper && !has_starters_own;

	sg_buffer_add(out,
	              "\n# Every job starts under the preload, whatever its own environment says.\n"
	              "%sUSER_JOB_WRAPPER = %s\n",
	              comes_later || has_starters_own ? "STARTER." : "", paths->wrapper);
	if (comes_later || *next) {
		sg_buffer_add(out,
		              "# The site's own wrapper comes next.\nSLOTGPU_SITE_WRAPPER = %s\n",
		              comes_later ? "$(USER_JOB_WRAPPER)" : next);
		publish(out, SG_AD_SITE_WRAPPER, "\"", "$(SLOTGPU_SITE_WRAPPER)");
	}
}

static void write_jobs(const struct sg_drop_in *drop_in, const struct paths *paths,
                       struct sg_buffer *out)
{
	SG_AUTO_FREE char *ssh =
		sg_knobs_get(drop_in->site->knobs, "STARTER", "SSH_TO_JOB_SSHD_ARGS");
	int length = (int)((strstr(ssh, SSH_PRELOAD) ?: strchr(ssh, '\0')) - ssh);

	write_wrapper(drop_in, paths, out);
	sg_buffer_add(
		out,
		"# condor_ssh_to_job drops the preload.\nSSH_TO_JOB_SSHD_ARGS = \"%.*s%s" SSH_PRELOAD
		"%s\"\n"
		"\n# Each job reports its own use. The stock monitor would give it the whole card's.\n" SG_CHIRP_LINE
		"STARTD_CRON_GPUs_MONITOR_CONDITION = false\nSTARTD_CRON_GPUs_MONITOR_METRICS =\n",
		length, ssh, length ? "" : "-i -e -f %f", paths->library);
	if (drop_in->pilot) {
		sg_buffer_add(
			out,
			"\n# Each payload is a job inside the pilot, and can only narrow its GPUs.\n");
		publish(out, SG_AD_PILOT, "\"", drop_in->pilot->marker);
	}
}

/* ---- The GPUs ---- */

static int least_mib(const struct sg_condor_slots *slots)
{
	uint64_t least = INT_MAX;

	SG_EACH_GPU(card, &slots->cards)
		least = sg_min(least, sg_condor_slots_mib(slots, card));
	return (int)least;
}

/* In a pilot with a cap, a share is a part of that. */
static void format_share(const struct sg_condor_slots *slots, char text[SG_AMOUNT_SIZE])
{
	if (slots->pilot_cap.memory_bytes && least_mib(slots) >= slots->shares)
		sg_size_format(least_mib(slots) / slots->shares * SG_MIB, text);
	else
		sg_percent_format((slots->pilot_cap.memory_ppm ?: SG_WHOLE) / slots->shares, text);
}

/* Where the layout does not depend on them, the shares stay the site's to change. */
static char *inventory_flags(const struct sg_drop_in *drop_in)
{
	const struct sg_condor_slots *slots = &drop_in->slots;
	SG_AUTO_FREE char *shared = sg_condor_slots_ids(slots, &slots->shared, ",");
	bool names_cards = sg_condor_slots_name_cards(slots);
	struct sg_buffer flags = {0};

	sg_buffer_add(&flags, "%s $(GPU_DISCOVERY_EXTRA) -extra -both -%s",
	              sg_trim(drop_in->site->discovery_flags),
	              slots->style == SG_ID_LONG ? "uuid" : "short-uuid");
	if (names_cards || (slots->shares > 1 && !slots->has_shares_of_site))
		sg_buffer_add(&flags, " -%s %d", slots->divides ? "divide" : "repeat",
		              slots->shares);
	if (slots->shared.count)
		sg_buffer_add(&flags, " -share %s", shared);
	if (slots->shared.count && (slots->pilot_cap.memory_bytes || slots->pilot_cap.memory_ppm))
		sg_buffer_add(&flags, " -cap %d", least_mib(slots));
	sg_buffer_add(&flags, "%s%s%s%s", slots->is_packed ? " -packed" : "",
	              slots->has_backfill ? " -backfill" : "",
	              drop_in->pilot ? " -only $(SLOTGPU_CARDS)" : "",
	              names_cards || slots->has_backfill ? " -keep $(SLOTGPU_CARDS)" : "");
	return sg_or_die(sg_buffer_take(&flags));
}

/* The layout's name changes with all that a startd takes only when it starts. */
static void write_inventory(const struct sg_drop_in *drop_in, const struct paths *paths,
                            const char *slot_lines, struct sg_buffer *out)
{
	const struct sg_condor_slots *slots = &drop_in->slots;
	SG_AUTO_FREE char *ids = sg_condor_slots_ids(slots, &slots->cards, ",");
	SG_AUTO_FREE char *flags = inventory_flags(drop_in);
	char text[SG_AMOUNT_SIZE];

	sg_buffer_add(
		out,
		"\n# The GPUs.\nSLOTGPU_CARDS = %s\nSLOTGPU_LAYOUT = %08" PRIx32 "\n"
		"MACHINE_RESOURCE_INVENTORY_GPUs = /usr/bin/env $(SLOTGPU_VARIABLES) %s condor inventory %s -layout $(SLOTGPU_LAYOUT)\n"
		"if ! defined ENVIRONMENT_FOR_AssignedGPUs\n"
		"    ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES\n"
		"    ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = 10000\n"
		"endif\n",
		slots->cards.count ? ids : "none",
		(uint32_t)sg_mix(sg_hash(flags) ^ sg_hash(slot_lines)), paths->tool,
		sg_trim(flags));
	SG_FORMAT(text, "%d", slots->shared.count ? 1 : slots->shares);
	publish(out, SG_AD_SHARES, "", text);
	format_share(slots, text);
	if (slots->divides)
		publish(out, SG_AD_SHARE_MEMORY, "\"", text);
	if (slots->shared.count)
		sg_slivers_write_node(slots->node->all.count, out);
}

/* ---- Health ---- */

/*
 * Shares have no caps while slotgpu only observes, so each job then gets cards that nobody is on.
 */
static void write_while_observing(const struct sg_condor_slots *slots, struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"# While slotgpu only observes, nothing caps a share, so a card takes one job.\n"
		"SLOTGPU_HELD = (size(MY.ChildGPUs) == 0 ? 0 : sum(MY.ChildGPUs))\n"
		"SLOTGPU_START = $(SLOTGPU_START) && ((TARGET.RequestGPUs ?: 0) == 0 || \\\n"
		"    MY.SlotgpuMode is \"enforce\" || MY.SlotgpuMode is \"off\" || MY." SG_AD_LAYOUT
		" isnt \"$(SLOTGPU_LAYOUT)\" || \\\n    ");
	if (slots->layout == SG_STATIC)
		sg_buffer_add(out, "(MY.SlotID - 1) %% %d == 0)\n", slots->shares);
	else if (slots->is_packed)
		sg_buffer_add(
			out,
			"MY.PartitionableSlot isnt true || $(SLOTGPU_HELD) + TARGET.RequestGPUs == 1)\n");
	else
		sg_buffer_add(
			out,
			"MY.PartitionableSlot isnt true || $(SLOTGPU_HELD) + TARGET.RequestGPUs <= (MY.GPUs + $(SLOTGPU_HELD)) / %d)\n",
			slots->shares);
}

static void write_start(const struct sg_drop_in *drop_in, struct sg_buffer *out)
{
	const struct sg_condor_slots *slots = &drop_in->slots;
	SG_AUTO_FREE char *names = sg_knobs_start_names(drop_in->site->knobs);

	sg_buffer_add(
		out,
		"\n# A node or a card that is broken takes no GPU job. A static slot gives its card to any job.\n"
		"SLOTGPU_START = ((TARGET.RequestGPUs ?: 0) == 0 && (MY.SlotType isnt \"Static\" || (MY.AssignedGPUs ?: \"\") == \"\") || \\\n"
		"    MY.SlotgpuHealthy isnt false && ((MY.SlotgpuLostGPUs ?: \"\") == \"\" || (MY.PartitionableSlot is true ? \\\n"
		"    countMatches(stringListMember(Id, SlotgpuLostGPUs), MY.AvailableGPUs) == 0 : \\\n"
		"    !stringListsIntersect(MY.AssignedGPUs ?: \"\", MY.SlotgpuLostGPUs)))) && \\\n"
		"    (MY." SG_AD_SHARED " is undefined || MY.SlotgpuFits)\n");
	if (slots->shares > 1 && !slots->has_shares_of_site && !slots->shared.count)
		write_while_observing(slots, out);
	if (slots->has_backfill)
		sg_condor_backfill_write_start(out);
	SG_EACH_PART(name, names, " ")
		sg_buffer_add(out, "%s = ($(%s:true)) && $(SLOTGPU_START)\n", name, name);
}

static void write_health(const struct sg_drop_in *drop_in, const struct paths *paths,
                         struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"\n# Every minute: the node's health. A lost card goes offline, and its slot goes on without it.\n"
		"STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) SLOTGPU\n"
		"STARTD_CRON_SLOTGPU_EXECUTABLE = %s\n"
		"STARTD_CRON_SLOTGPU_ARGS = condor cron --expect $(SLOTGPU_CARDS) --lost " LOST_FILE
		"%s\n"
		"STARTD_CRON_SLOTGPU_ENV = \"$(SLOTGPU_VARIABLES) _CONDOR_BIN=$(BIN)\"\n"
		"STARTD_CRON_SLOTGPU_PERIOD = 60\n"
		"STARTD_CRON_SLOTGPU_KILL = true\n"
		"if $(IsStartd)\n"
		"    include ifexist command : %s condor lost " LOST_FILE "\n"
		"endif\n"
		"\n# A job that meets a fault is requeued.\n"
		"SLOTGPU_HOOK_PREPARE_JOB = %s\n"
		"SLOTGPU_HOOK_PREPARE_JOB_ARGS = condor prepare\n"
		"if ! defined STARTER_DEFAULT_JOB_HOOK_KEYWORD\n"
		"    STARTER_DEFAULT_JOB_HOOK_KEYWORD = SLOTGPU\n"
		"endif\n",
		paths->tool, drop_in->pilot ? " --collect" : "", paths->tool, paths->tool);
	write_start(drop_in, out);
}

bool sg_drop_in_write(const struct sg_drop_in *drop_in, struct sg_buffer *out,
                      struct sg_error *error)
{
	struct sg_buffer slots = {0};
	struct paths paths;
	bool has_slots = sg_condor_slots_write(&drop_in->slots, &slots, error);
	SG_AUTO_FREE char *slot_lines = sg_or_die(sg_buffer_take(&slots));

	if (!has_slots || !find_paths(&paths, error))
		return false;
	sg_buffer_add(
		out,
		"# It must be read after the node's other settings, and fits only this node's cards.\n"
		"include ifexist : %s\nif defined SLOTGPU_INSTALLED\n",
		paths.installed);
	write_files(drop_in, out);
	write_inventory(drop_in, &paths, slot_lines, out);
	write_jobs(drop_in, &paths, out);
	write_health(drop_in, &paths, out);
	if (drop_in->slots.shares > 1 || drop_in->slots.has_backfill ||
	    drop_in->slots.has_backfill_of_site)
		sg_condor_backfill_write_evictions(paths.tool, out);
	sg_buffer_add(out, "%s\nendif\n", slot_lines);
	return true;
}
