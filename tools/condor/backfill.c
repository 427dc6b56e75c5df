#include "condor/backfill.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "condor/commands.h"
#include "records/state_scan.h"
#include "util/classad.h"

#define EVICTIONS "SlotgpuEvictions"

void sg_condor_backfill_write_start(struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"\n# A GPU job runs in a backfill slot if it asks to, and only while owners can come first.\n"
		"SLOTGPU_START = $(SLOTGPU_START) && (MY.BackfillSlot is true ? \\\n"
		"    TARGET.BackfillJob is true && (TARGET.RequestGPUs ?: 0) > 0 && MY.SlotgpuMode is \"enforce\" : \\\n"
		"    TARGET.BackfillJob isnt true || (TARGET.RequestGPUs ?: 0) == 0)\n");
}

/* If the negotiator saw the job's id in a slot's ad, each job would get an autocluster of its own.
 */
void sg_condor_backfill_write_evictions(const char *tool, struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"\n# Backfill that holds memory which an owner is waiting for is evicted.\n"
		"STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) SLOTGPUEVICT\n"
		"STARTD_CRON_SLOTGPUEVICT_EXECUTABLE = %s\n"
		"STARTD_CRON_SLOTGPUEVICT_ARGS = condor evictions\n"
		"STARTD_CRON_SLOTGPUEVICT_ENV = \"$(SLOTGPU_VARIABLES)\"\n"
		"STARTD_CRON_SLOTGPUEVICT_PERIOD = 5\n"
		"SLOTGPU_EVICTS = stringListMember(eval(\"TARGET.GlobalJobId\") ?: \"\", MY." EVICTIONS
		" ?: \"\")\n"
		"PREEMPT = $(SLOTGPU_EVICTS) || ($(PREEMPT:false))\n"
		"WANT_SUSPEND = !$(SLOTGPU_EVICTS) && ($(WANT_SUSPEND:false))\n"
		"MAXJOBRETIREMENTTIME = $(SLOTGPU_EVICTS) ? 0 : ($(MAXJOBRETIREMENTTIME:0))\n"
		"MachineMaxVacateTime = $(SLOTGPU_EVICTS) ? min({20, $(MachineMaxVacateTime:600)}) : ($(MachineMaxVacateTime:600))\n",
		tool);
}

/* Any user can give a job any id. So one is listed only if every job that has it asks. */
static void note_job(void *verdicts, const char *path, struct sg_ledger_copy *copy,
                     bool is_status_file)
{
	const struct sg_ledger_identity *identity = &copy->ledger->identity;
	const struct sg_control *control = sg_ledger_control(copy->ledger);
	bool asks = control && sg_control_wants_eviction(control, sg_ledger_now_ns(identity));

	(void)path, (void)is_status_file;
	if (!copy->has_ended && !strpbrk(identity->job, ", \t\r\n") &&
	    !json_is_false(json_object_get(verdicts, identity->job)))
		json_object_set_new(verdicts, identity->job, json_boolean(asks));
}

static int evictions(int argc, char **argv)
{
	json_auto_t *verdicts = sg_or_die(json_object());
	struct sg_buffer ids = {0};
	const char *id;
	json_t *asks;
	struct sg_scan scan = {.visit = note_job,
	                       .context = verdicts,
	                       .with_status_files = true,
	                       .is_quiet = true};

	sg_next_option(argc, argv, SG_NO_OPTIONS);
	sg_expect_no_argument(argc, argv);
	sg_scan_state(&scan);
	sg_key_set_free(&scan.seen);
	json_object_foreach(verdicts, id, asks)
		if (json_is_true(asks))
			sg_buffer_add(&ids, "%s%s", ids.length ? "," : "", id);

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&ids));

	sg_classad_print_string(EVICTIONS, text);
	return scan.has_failed ? SG_EXIT(SG_EXIT_FAILURE, "cannot read the node's state directory")
	                       : SG_EXIT_OK;
}

const struct sg_command sg_condor_evictions_command = {
	.name = "condor evictions",
	.help = "usage: slotgpu condor evictions\n"
		"Prints " EVICTIONS
		", for HTCondor's STARTD_CRON: the backfill jobs that cannot be parked,\n"
		"and that hold GPU memory which an owner is waiting for.\n"
		"\n"
		"Example: slotgpu condor evictions\n",
	.run = evictions,
};
