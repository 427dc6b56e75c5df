/* The site's own files: the policy, the map and the state directory. */
#include <errno.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "core/state/state.h"
#include "files.h"
#include "map/check.h"
#include "records/history.h"
#include "records/state_check.h"
#include "state.h"
#include "util/permissions.h"
#include "util/preload.h"

static void fix_by_editing(json_t *finding, const char *path)
{
	sg_fix(finding, "${EDITOR:-vi} %s", sg_phrase_quoted(path));
}

static void check_policy(struct sg_doctor_state *doctor)
{
	const char *path = sg_policy_path(environ);
	struct sg_policy policy = {0};
	struct sg_error error;
	bool exists;
	json_t *finding;

	if (!sg_policy_load(&policy, path,
	                    &(struct sg_policy_subject){.user = doctor->setup.assignment.user},
	                    &exists, &error)) {
		finding = sg_diagnose(
			doctor->out, SG_FAULT, "policy-invalid", "%s",
			policy.mode == SG_MODE_ENFORCE
				? "the policy cannot be used, so new jobs get no GPU"
				: "the policy has a mistake, which will stop jobs once it has mode = enforce");
		sg_evidence(finding, "%s", error.text);
		fix_by_editing(finding, path);
	} else if (!exists && !doctor->has_marker && sg_env_setting(environ, "SLOTGPU_CONFIG")) {
		finding =
			sg_diagnose(doctor->out, SG_FAULT, "policy-missing",
		                    "SLOTGPU_CONFIG names no file, so the default policy applies");
		sg_evidence(finding, "%s does not exist", path);
		sg_fix(finding, "unset SLOTGPU_CONFIG");
	} else if (policy.mode != SG_MODE_ENFORCE) {
		finding = sg_diagnose(doctor->out, SG_NOTE, "policy-not-enforcing",
		                      "the policy does not confine jobs to their slots");
		sg_evidence(finding, "%s has mode = %s", path, sg_mode_words[policy.mode]);
		sg_fix(finding, "# Set mode = enforce when you are ready.");
		fix_by_editing(finding, path);
	}
}

/* ---- The map ---- */

static void fix_by_mapping(json_t *finding, const char *path)
{
	sg_fix(finding, "# Edit the map, or write it anew with the options that it was made with.");
	sg_fix(finding, "slotgpu map | diff %s -", sg_phrase_quoted(path));
	fix_by_editing(finding, path);
}

static void note_new_cards(struct sg_doctor_state *doctor, const struct sg_map *map)
{
	json_t *note = NULL;

	SG_EACH_GPU(gpu, &doctor->node) {
		if (!map->inventory.count || sg_gpus_find(&map->inventory, gpu->id) ||
		    sg_container_lacks(gpu))
			continue;
		if (!note)
			note = sg_diagnose(
				doctor->out, SG_NOTE, "map-lacks-gpu",
				"this node has GPUs that it did not have when the map was written");
		sg_evidence(note, "%s is not in %s", gpu->id, map->path);
	}
	if (note)
		fix_by_mapping(note, map->path);
}

static void compare_map(struct sg_doctor_state *doctor, struct sg_site *site)
{
	const struct sg_query_status *nvml = &doctor->plain.statuses[SG_API_NVML];
	SG_AUTO_STRINGS struct sg_strings problems = {0};

	/* Only NVML knows the MIG instances, and only those of the cards that it can open. */
	sg_map_set_node(site, &doctor->node,
	                nvml->library[0] && nvml->end == SG_ANSWERED && !nvml->code &&
	                        doctor->open.count == doctor->node.count);
	sg_map_verify(site, &doctor->plain, &problems);
	if (!problems.count) {
		note_new_cards(doctor, &site->map);
		return;
	}

	json_t *finding = sg_diagnose(doctor->out, SG_FAULT, "map-mismatch",
	                              "the map does not match this node's GPUs");

	SG_EACH(problem, &problems)
		sg_evidence(finding, "%s", *problem);
	fix_by_mapping(finding, site->map.path);
}

static void check_map(struct sg_doctor_state *doctor)
{
	const char *path = sg_map_path(environ);
	struct sg_site site = {0};
	struct sg_error error;

	if (!sg_map_load(&site.map, path, &error)) {
		json_t *finding = sg_diagnose(doctor->out, SG_FAULT, "map-invalid",
		                              "the map cannot be read, so new jobs get no GPU");

		sg_evidence(finding, "%s", error.text);
		fix_by_editing(finding, path);
	} else if (!doctor->is_confined) {
		compare_map(doctor, &site);
	}
	sg_site_free(&site);
}

/* ---- State ---- */

/* Somebody who only wants a diagnosis has set nothing up, and need not. */
static bool is_in_use(const struct sg_doctor_state *doctor, const char *path)
{
	return doctor->shim || sg_env_setting(environ, "SLOTGPU_STATE_DIR") ||
	       access(path, F_OK) == 0 || access(sg_map_path(environ), F_OK) == 0 ||
	       access(sg_policy_path(environ), F_OK) == 0;
}

static void fix_state(json_t *finding, const char *path, bool is_full)
{
	if (is_full) {
		sg_fix(finding,
		       "# On the node. Collect the ended jobs, then see what else fills it.");
		sg_fix(finding, "sudo slotgpu collect");
		sg_fix(finding, "df %s; df -i %s", sg_phrase_quoted(path), sg_phrase_quoted(path));
		return;
	}
	sg_fix(finding, "# On the node. The second line makes it again at every boot.");
	sg_fix(finding, "sudo install -d -m 1777 %s", sg_phrase_quoted(path));
	sg_fix(finding, "echo %s | sudo tee /etc/tmpfiles.d/slotgpu.conf",
	       sg_phrase_quoted(sg_phrase("d \"%s\" 1777 root root", path)));
}

static void check_state(struct sg_doctor_state *doctor)
{
	char path[PATH_MAX];
	struct sg_error cause;

	/* A job has its ledger by the time that its container starts. */
	if (!doctor->node.count || sg_container_prefix() ||
	    !sg_state_path(SG_STATE_NODE, environ, path) || sg_state_check(&cause))
		return;

	bool is_full = errno == ENOSPC;
	json_t *finding = sg_diagnose(
		doctor->out, is_in_use(doctor, path) ? SG_FAULT : SG_NOTE, "state-unwritable",
		"jobs cannot use the node's state directory, so their records may be lost, and they take no turns");

	sg_evidence(finding, "%s", cause.text);
	fix_state(finding, path, is_full);
}

/* ---- Files that root can read, and users cannot ---- */

/* The directories around somebody's own copy of a file may be private with good reason. */
static bool find_closed(const char *path, bool is_own_copy, char closed[PATH_MAX])
{
	const char *real = sg_real_path(path);

	return sg_find_closed(path, SG_EVERYONE, closed) &&
	       (!is_own_copy || strcmp(closed, real) == 0 ||
	        strcmp(closed, sg_phrase_directory(real)) == 0);
}

static void check_readable(struct sg_doctor_state *doctor, enum sg_weight weight, const char *path,
                           bool is_own_copy, const char *result)
{
	char closed[PATH_MAX];
	struct stat status;

	if (!find_closed(path, is_own_copy, closed) || stat(closed, &status) != 0)
		return;

	json_t *finding = sg_diagnose(doctor->out, weight, "file-closed",
	                              "users cannot read %s, so %s", path, result);

	sg_evidence(finding, "%s has mode %03o", closed, status.st_mode & 07777);
	sg_fix(finding, "sudo chmod go+rX %s", sg_phrase_quoted(closed));
}

static void check_as_user(struct sg_doctor_state *doctor)
{
	char library[PATH_MAX], state[PATH_MAX] = "";
	struct sg_error unused;

	check_readable(doctor, SG_FAULT, sg_policy_path(environ),
	               sg_env_setting(environ, "SLOTGPU_CONFIG"), "their jobs get no GPU");
	check_readable(doctor, SG_FAULT, sg_map_path(environ),
	               sg_env_setting(environ, "SLOTGPU_MAP"), "their jobs get no GPU");
	sg_state_path(SG_STATE_NODE, environ, state);
	if (sg_preload_find(library, &unused)) {
		const char *command = sg_real_path(sg_command_file);
		bool is_build_tree =
			strcmp(sg_phrase_directory(library), sg_phrase_directory(command)) == 0;

		check_readable(doctor, SG_FAULT, library,
		               is_build_tree || !is_in_use(doctor, state),
		               "their jobs are neither confined nor recorded");
	}
	check_readable(doctor, SG_NOTE, SG_NODE_HISTORY, false,
	               "`usage` cannot show them their past jobs");
}

void sg_check_site(struct sg_doctor_state *doctor)
{
	check_policy(doctor);
	check_map(doctor);
	check_state(doctor);
	if (geteuid() == 0 && !doctor->has_marker && !sg_container_prefix())
		check_as_user(doctor);
}
