/* Whether HTCondor runs with our whole drop-in, and whether its own discovery finds AMD GPUs. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "condor/knobs.h"
#include "condor/overrides.h"
#include "core/scheduler/ad.h"
#include "core/scheduler/discovery_fault.h"
#include "files.h"
#include "loading.h"
#include "state.h"

#define TOOL SG_DISCOVERY_PROGRAM

static const char *find_tool(void)
{
	static const char *const places[] = {"libexec/condor", "lib/condor/libexec", "libexec"};
	const char *prefix = sg_installation_prefix("condor_config_val");
	const char *path = sg_find_program(TOOL);

	for (size_t i = 0; i < SG_COUNT(places) && prefix && !path; i++) {
		path = sg_phrase("%s/%s/" TOOL, prefix, places[i]);
		path = access(path, X_OK) == 0 ? path : NULL;
	}
	return path;
}

static bool is_faulty(const char *tool)
{
	SG_AUTO_UNMAP struct sg_mapping file = sg_mapping_open(tool);

	return sg_discovery_is_faulty(file.bytes, file.size);
}

const char *sg_htcondor_inventory_command(void)
{
	int status;
	SG_AUTO_FREE char *answer =
		sg_knobs_run_tool("condor_config_val", "MACHINE_RESOURCE_INVENTORY_GPUs", &status);

	return sg_phrase("%s", status == 0 ? sg_trim(answer) : "");
}

/* Whether the command gets by without the tool's own HIP code. */
static bool is_bypass(const char *command)
{
	return *command && (!strstr(command, TOOL) || strstr(command, " -opencl") ||
	                    strstr(command, "slotgpu"));
}

static void fix_by_replacing(json_t *finding)
{
	sg_fix(finding, "# This has HTCondor run `slotgpu condor inventory` in its place.");
	sg_fix(finding, "sudo slotgpu condor config -o /etc/condor/config.d/90-slotgpu");
	sg_fix(finding, "sudo systemctl restart condor");
}

/* The tool names each release of HIP that it tries. Returns whether the loader finds one. */
static bool finds_hip(const char *tool, const char **tried)
{
	bool is_found = false;

	for (int release = 5; release <= 9; release++) {
		const char *name = sg_phrase("libamdhip64.so.%d", release);

		if (sg_file_contains(tool, name)) {
			*tried = sg_phrase_join(*tried, " and ", name);
			is_found |= sg_loading_pick(sg_loading_here(), name) != NULL;
		}
	}
	return is_found;
}

static void check_discovery(struct sg_doctor_state *doctor)
{
	const char *tool = find_tool(), *tried = "";
	json_t *finding;

	/* It turns to HIP only where CUDA finds nothing. */
	if (!tool || doctor->is_job || !sg_doctor_wants_any(doctor, &doctor->offered, SG_AMD) ||
	    sg_gpus_have_vendor(&doctor->offered, SG_NVIDIA))
		return;

	const char *command = sg_htcondor_inventory_command();
	bool has_hip = finds_hip(tool, &tried);
	SG_AUTO_GPUS struct sg_gpus lost = sg_doctor_lost(doctor, SG_API_OPENCL, SG_AMD);

	if (has_hip && is_faulty(tool) && !is_bypass(command)) {
		finding = sg_diagnose(doctor->out, SG_FAULT, "condor-discovery-crash",
		                      TOOL " aborts on this node, so HTCondor advertises no GPU");
		sg_evidence(
			finding,
			"%s is a release that counts GPUs with HIP, and then reads their properties from an empty list",
			tool);
		sg_evidence(finding, "HTCondor mended that in 24.12.18, 25.0.8 and 25.7.2");
		fix_by_replacing(finding);
		sg_fix(finding, "# The tool itself works under slotgpu's library:");
		sg_fix(finding, "slotgpu run -- %s -extra", sg_phrase_quoted(tool));
	} else if (!has_hip && lost.count && !is_bypass(command)) {
		finding = sg_diagnose(
			doctor->out, *command ? SG_FAULT : SG_NOTE, "condor-discovery-no-hip",
			TOOL " finds no HIP that it knows, so HTCondor advertises no GPU");
		sg_evidence(finding, "%s tries %s; this node has %s", tool,
		            *tried ? tried : "no release of HIP",
		            doctor->plain.statuses[SG_API_HIP].library[0]
		                    ? doctor->plain.statuses[SG_API_HIP].library
		                    : "none");
		fix_by_replacing(finding);
	}
}

/* The collector knows what the startd has started with. A startd that is not there has no fault. */
static void check_restart(struct sg_doctor_state *doctor, const char *knobs)
{
	SG_AUTO_FREE char *host = sg_knobs_get(knobs, "STARTD", "FULL_HOSTNAME");
	SG_AUTO_FREE char *layout = sg_knobs_get(knobs, "STARTD", "SLOTGPU_LAYOUT");
	const char *constraint = sg_phrase("Machine == \"%s\" && " SG_AD_PILOT
	                                   " is undefined && " SG_AD_LAYOUT " isnt \"%s\"",
	                                   host, layout);
	int status = 1;
	SG_AUTO_FREE char *names =
		*layout ? sg_knobs_run_tool("condor_status",
	                                    sg_phrase("-af Name -constraint %s",
	                                              sg_phrase_quoted(constraint)),
	                                    &status)
			: NULL;

	if (status != 0 || !*names)
		return;

	json_t *finding =
		sg_diagnose(doctor->out, SG_FAULT, "condor-needs-restart", SG_RESTART_NEEDED);

	sg_evidence(finding, "%.*s has not started with the drop-in's layout, %s",
	            (int)strcspn(names, "\n"), names, layout);
	sg_fix(finding, "sudo condor_restart -peaceful -startd");
}

static void check_drop_in(struct sg_doctor_state *doctor)
{
	struct sg_error problem;
	SG_AUTO_FREE char *knobs = sg_knobs_read(SG_KNOBS_IN_FORCE, &problem);

	if (!sg_overrides_have_drop_in(knobs))
		return;
	if (sg_overrides_find(knobs, &problem)) {
		json_t *finding =
			sg_diagnose(doctor->out, SG_FAULT, "condor-drop-in-overridden",
		                    "a later setting overrides slotgpu's drop-in for HTCondor");

		sg_evidence(finding, "%s", problem.text);
		sg_fix(finding,
		       "# Move that setting to a file that is read earlier, and write the drop-in again");
		sg_fix(finding, "# with the command in its first line.");
	}
	check_restart(doctor, knobs);
}

void sg_check_htcondor(struct sg_doctor_state *doctor)
{
	check_discovery(doctor);
	if (!doctor->is_job)
		check_drop_in(doctor);
}
