/* What is particular to AMD and ROCm: the topology, mixed releases, targets, and its own variables.
 */
#include <string.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "core/gpu/amd.h"
#include "files.h"
#include "loading.h"
#include "query/amd_override.h"
#include "state.h"

#define MOST_UNITS 1024
#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology"

/* Returns whether ROCm can read the topology, or has no reason to. */
static bool check_topology(struct sg_doctor_state *doctor)
{
	static const char *const needed[] = {"nodes", "generation_id", "system_properties"};
	json_t *finding = NULL;

	if (!sg_gpus_have_vendor(&doctor->node, SG_AMD) && access("/dev/kfd", F_OK) != 0)
		return true;
	for (size_t i = 0; i < SG_COUNT(needed); i++) {
		const char *path = sg_phrase(TOPOLOGY "/%s", needed[i]);

		if (access(path, R_OK) == 0)
			continue;

		const char *cause = sg_phrase("%m");

		if (!finding)
			finding = sg_diagnose(
				doctor->out, SG_FAULT, "amd-topology-incomplete",
				"ROCm finds GPUs through files in /sys that cannot be read here");
		sg_evidence(finding, "%s: %s", path, cause);
	}
	if (!finding)
		return true;
	sg_fix(finding,
	       "# A container needs the node's /sys; with Apptainer, set this before it starts.");
	sg_fix(finding, "export APPTAINER_BIND=/sys${APPTAINER_BIND:+,$APPTAINER_BIND}");
	sg_fix(finding,
	       "# On the node itself, the driver did not finish starting, and its log says why.");
	sg_fix(finding, "sudo dmesg | grep -iE 'amdgpu|kfd' | tail -n 40");
	sg_doctor_explain(doctor, SG_AMD);
	return false;
}

static const char *target_of(const struct sg_gpu *gpu)
{
	char name[SG_ARCHITECTURE_SIZE];

	sg_amd_architecture(gpu, name);
	return sg_phrase("%s", name);
}

static bool come_together(const char *a, const char *b)
{
	return !*a || !*b ||
	       strcmp(sg_real_path(sg_phrase_directory(a)), sg_real_path(sg_phrase_directory(b))) ==
	               0;
}

static void check_origins(struct sg_doctor_state *doctor, bool has_failed)
{
	const struct sg_query_status *status = &doctor->plain.statuses[SG_API_HIP];
	const char *odd =
		come_together(status->library, status->rocr) ? status->comgr : status->rocr;

	if (come_together(status->library, odd) || doctor->is_explained[SG_API_HIP])
		return;

	json_t *finding = sg_diagnose(
		doctor->out, has_failed ? SG_FAULT : SG_NOTE, "rocm-mixed-libraries",
		"HIP, ROCr and comgr do not come from one place, and may be of different releases");

	sg_evidence_of_query(finding, status);
	sg_evidence(finding, "with it came %s",
	            sg_phrase_join(status->rocr, " and ", status->comgr));
	if (sg_skip_prefix(odd, SG_BOUND_LIBRARIES) ||
	    (!sg_fix_by_dropping_directory(finding, sg_loading_here(), odd) &&
	     !sg_fix_by_dropping_directory(finding, sg_loading_here(), status->library)))
		sg_fix_by_preferring(finding, sg_loading_here(),
		                     sg_phrase_directory(status->library));
	doctor->is_explained[SG_API_HIP] = has_failed;
}

/* Radeons of one generation run each other's code, which is what the variable is for. */
static bool can_pose_as(const struct sg_gpu *gpu, int target)
{
	bool is_instinct = gpu->amd_target == 90008 || gpu->amd_target == 90010 ||
	                   (gpu->amd_target >= 90400 && gpu->amd_target < 100000);

	return !gpu->amd_target || target == gpu->amd_target ||
	       (!is_instinct && target / 10000 == gpu->amd_target / 10000);
}

static void check_override(struct sg_doctor_state *doctor)
{
	const char *value = sg_env_setting(environ, SG_AMD_OVERRIDE);

	SG_EACH_GPU(gpu, &doctor->offered) {
		if (!value || gpu->vendor != SG_AMD || !sg_doctor_wants(doctor, gpu) ||
		    can_pose_as(gpu, sg_parse_amd_target(value)))
			continue;

		json_t *finding = sg_diagnose(
			doctor->out, SG_FAULT, "rocm-target-override", SG_AMD_OVERRIDE " %s",
			sg_parse_amd_target(value)
				? "makes programs load code that the card cannot run"
				: "is not of the form 10.3.0");

		sg_evidence(finding, SG_AMD_OVERRIDE "=%s, and %s is a %s", value, gpu->id,
		            target_of(gpu));
		sg_fix(finding, "unset " SG_AMD_OVERRIDE);
		doctor->is_explained[SG_API_HIP] = true;
		return;
	}
}

/* A runtime silently drops cards whose target it does not know. Its file names those it does. */
bool sg_check_rocm_targets(struct sg_diagnosis *out, const struct sg_gpus *gpus, const char *hip,
                           const char *rocr)
{
	json_t *finding = NULL;

	SG_EACH_GPU(gpu, gpus) {
		const char *target = target_of(gpu);
		const char *file = sg_file_contains(hip, target) ? rocr : hip;

		if (!*target || !*file || sg_file_contains(file, target))
			continue;
		if (!finding)
			finding = sg_diagnose(
				out, SG_FAULT, "rocm-target-unknown",
				"this release of ROCm does not know %s, so it drops those GPUs and later ones move up",
				target);
		sg_evidence(finding, "%s is a %s, which %s does not name", gpu->id, target,
		            sg_real_path(file));
	}
	if (!finding)
		return false;
	sg_fix(finding,
	       "# Install a newer ROCm, or put one that is installed first on LD_LIBRARY_PATH. This lists them.");
	sg_fix(finding, "ls -d /opt/rocm*/lib; module avail rocm");
	return true;
}

/* ---- Masks of compute units ---- */

/* Reads "0,2-5" or "0x3d" into a set. */
static bool parse_set(char *text, bool set[MOST_UNITS])
{
	const char *hex = sg_skip_prefix_any_case(text, "0x");
	size_t digits = hex ? strlen(hex) : 0;

	for (size_t bit = 0; bit < 4 * digits; bit++) {
		int digit = sg_hex_digit(hex[digits - 1 - bit / 4]);

		if (digit < 0)
			return false;
		if (bit < MOST_UNITS)
			set[bit] = digit >> bit % 4 & 1;
	}
	for (const char *range; !hex && (range = sg_strsep(&text, ","));) {
		uint64_t first, last;

		if (!(range = sg_scan_number(sg_trim((char *)range), &first)))
			return false;
		last = first;
		if ((*range == '-' && !(range = sg_scan_number(range + 1, &last))) || *range ||
		    last < first)
			return false;
		for (; first <= last && first < MOST_UNITS; first++)
			set[first] = true;
	}
	return !hex || digits;
}

/* Returns what is wrong with one "GPUS:UNITS" of HSA_CU_MASK, or NULL. */
static const char *judge_mask(char *text, const struct sg_gpus *gpus, const bool *global)
{
	bool picked[MOST_UNITS] = {0}, units[MOST_UNITS] = {0}, picks_any = false;
	char *numbers = sg_strsep(&text, ":");

	if (!text || !parse_set(numbers, picked) || !parse_set(sg_trim(text), units))
		return "is not of the form 0:0-25;1:0xff, so ROCr ignores it";
	for (int i = 0; i < gpus->count && i < MOST_UNITS; i++) {
		int count = gpus->at[i].compute_units ?: MOST_UNITS;
		bool has_unit = false;

		for (int unit = 0; unit < count && unit < MOST_UNITS; unit++)
			has_unit |= units[unit] && (!global || global[unit]);
		if (picked[i] && !has_unit)
			return global ? "has no compute unit in common with ROC_GLOBAL_CU_MASK"
			              : "names none of the GPU's compute units";
		picks_any |= picked[i];
	}
	return picks_any ? NULL : "names a GPU that is not here, so ROCr ignores that part";
}

static void check_masks(struct sg_doctor_state *doctor)
{
	const char *mask = sg_env_setting(environ, "HSA_CU_MASK");
	const char *global = sg_env_setting(environ, "ROC_GLOBAL_CU_MASK"), *flaw = NULL;
	bool global_units[MOST_UNITS] = {0};
	bool has_global =
		global && parse_set((char *)sg_phrase("0x%s", sg_skip_prefix_any_case(global, "0x")
	                                                              ?: global),
	                            global_units);
	char *rest = mask ? (char *)sg_phrase("%s", mask) : NULL;
	SG_AUTO_GPUS struct sg_gpus gpus = {0};

	SG_EACH_GPU(gpu, &doctor->offered)
		if (gpu->vendor == SG_AMD)
			sg_gpus_append(&gpus, gpu);
	for (char *part; !flaw && (part = sg_strsep(&rest, ";"));)
		flaw = *sg_trim(part) ? judge_mask(part, &gpus, has_global ? global_units : NULL)
		                      : NULL;
	if (mask && !flaw && strcmp(sg_env_get(environ, "HSA_CU_MASK_SKIP_INIT") ?: "", "1") == 0)
		flaw = "is undone by HSA_CU_MASK_SKIP_INIT=1";
	if (flaw) {
		json_t *finding =
			sg_diagnose(doctor->out, SG_FAULT, "rocm-cu-mask", "HSA_CU_MASK %s", flaw);

		sg_evidence(finding, "HSA_CU_MASK=%s, for %s", mask,
		            sg_phrase_count(gpus.count, "GPU"));
		sg_fix(finding,
		       "# `amd_share = cu_mask` in the policy sets masks that fit each slot.");
		sg_fix(finding, "unset HSA_CU_MASK HSA_CU_MASK_SKIP_INIT ROC_GLOBAL_CU_MASK");
	}
}

static void check_apptainer_list(struct sg_doctor_state *doctor)
{
	const char *path = sg_container_library_list(sg_amd_doctor.container_flag), *names = "";
	SG_AUTO_STRINGS struct sg_strings listed = sg_container_listed_libraries(path);

	SG_EACH(name, &listed)
		if (sg_skip_prefix(*name, "libamd_comgr.") ||
		    sg_skip_prefix(*name, "libhsa-runtime64.") ||
		    sg_skip_prefix(*name, "libhsakmt."))
			names = sg_phrase_join(names, ", ", *name);
	if (!*names)
		return;

	json_t *note = sg_diagnose(
		doctor->out, SG_NOTE, "apptainer-old-rocm-list",
		"Apptainer's --rocm puts parts of this node's ROCm over an image's own, which breaks many images");

	sg_evidence(note, "%s lists %s, as it did before Apptainer 1.4", path, names);
	sg_fix(note, "sudo sed -i -E 's/^lib(amd_comgr|hsa-runtime64|hsakmt|elf)\\./#&/' %s",
	       sg_phrase_quoted(path));
}

static void check(struct sg_doctor_state *doctor)
{
	const struct sg_query_status *status = &doctor->plain.statuses[SG_API_HIP];

	if (!sg_doctor_wants_any(doctor, &doctor->offered, SG_AMD))
		return;

	SG_AUTO_GPUS struct sg_gpus lost = sg_doctor_lost(doctor, SG_API_HIP, SG_AMD);

	check_override(doctor);
	if (status->library[0])
		check_origins(doctor, lost.count > 0);
	if (status->library[0] && !doctor->is_explained[SG_API_HIP] &&
	    !sg_env_setting(environ, SG_AMD_OVERRIDE))
		doctor->is_explained[SG_API_HIP] =
			sg_check_rocm_targets(doctor->out, &lost, status->library, status->rocr);
	check_masks(doctor);
	check_apptainer_list(doctor);
}

static void fix_by_installing(json_t *finding)
{
	if (sg_container_prefix())
		sg_fix_by_lending_rocm(finding, sg_loading_here()->library_path);
	else
		sg_fix(finding,
		       "sudo dnf install rocm-hip-runtime || sudo apt-get install rocm-hip-runtime");
}

const struct sg_doctor_vendor sg_amd_doctor = {
	.module = "amdgpu",
	.log_pattern = "amdgpu|kfd",
	.make_files =
		"sudo udevadm trigger --action=add --subsystem-match=kfd --subsystem-match=drm",
	.opencl_driver = "libamdocl64.so",
	.opencl_mark = "amdocl",
	.variables = {SG_ROCR_VISIBLE, SG_HIP_VISIBLE, SG_CUDA_VISIBLE, SG_ORDINAL, SG_UNKNOWN},
	.container_flag = "rocm",
	.check_driver = check_topology,
	.fix_by_installing = fix_by_installing,
	.check = check,
};
