/* The last layer: what each runtime really showed, and any failure that no check has explained. */
#include <string.h>

#include "core/base/system.h"
#include "files.h"
#include "state.h"

static bool is_asked_about(const struct sg_exam *exam, enum sg_api api, enum sg_vendor vendor)
{
	if (api == SG_API_OPENCL)
		return exam->has_opencl_driver[vendor] &&
		       !exam->is_explained[sg_vendor_apis[vendor]];
	return vendor == (api == SG_API_HIP ? SG_AMD : SG_NVIDIA);
}

static void add_layer(struct sg_exam *exam, enum sg_api api)
{
	const struct sg_survey *survey = exam->own->probes[api].end ? exam->own : &exam->plain;
	const struct sg_probe *probe = &survey->probes[api];
	struct sg_gpus shown = sg_exam_shown(exam, survey, api);
	const char *detail = sg_real_path(probe->library);
	struct sg_error how;
	bool applies = probe->library[0] || probe->load_error[0];

	if (sg_probe_has_died(probe, api, &how))
		detail = probe->end == SG_HUNG ? "no answer" : "crashed";
	else if (!probe->library[0])
		detail = applies ? "cannot be loaded" : "not installed";
	else if (api == SG_API_OPENCL && !shown.count && !exam->has_opencl_driver[SG_NVIDIA] &&
	         !exam->has_opencl_driver[SG_AMD])
		detail = "no GPU driver is registered", applies = false;
	else if (probe->code)
		detail = sg_phrase("%s returned %d", probe->failed_call, probe->code);
	sg_diagnosis_add_layer(exam->out, sg_api_titles[api], applies ? &shown : NULL, detail);
	sg_gpus_free(&shown);
}

static void fix_by_reading_logs(json_t *finding, enum sg_api api)
{
	static const char *const commands[SG_API_COUNT] = {
		[SG_API_CUDA] = "nvidia-smi -q",
		[SG_API_NVML] = "nvidia-smi -q",
		[SG_API_HIP] = "HSAKMT_DEBUG_LEVEL=7 rocminfo",
		[SG_API_OPENCL] = "OCL_ICD_DEBUG=7 clinfo -l"};

	sg_fix(finding,
	       "# No known cause fits. The vendor's tool and the node's kernel log usually have it.");
	sg_fix(finding, "timeout 60 %s", commands[api]);
	sg_fix(finding, "sudo dmesg | grep -iE 'nvrm|amdgpu|kfd' | tail -n 40");
}

static json_t *check_losses(struct sg_exam *exam, enum sg_api api)
{
	for (enum sg_vendor vendor = SG_NVIDIA; vendor <= SG_AMD; vendor++) {
		struct sg_gpus lost = {0};
		json_t *finding = NULL;

		if (is_asked_about(exam, api, vendor))
			lost = sg_exam_lost(exam, api, vendor);
		if (lost.count) {
			finding =
				sg_diagnose(exam->out, SG_FAULT, "runtime-loses-gpu",
			                    "%s does not show %s that every layer below it offers",
			                    sg_api_titles[api], sg_phrase_count(lost.count, "GPU"));
			sg_evidence(finding, "missing: %s", sg_phrase_ids(&lost));
		}
		sg_gpus_free(&lost);
		if (finding)
			return finding;
	}
	return NULL;
}

static bool matters(const struct sg_exam *exam, enum sg_api api)
{
	if (api == SG_API_OPENCL)
		return exam->offered.count > 0;
	return sg_exam_wants_any(exam, &exam->offered, api == SG_API_HIP ? SG_AMD : SG_NVIDIA);
}

static void check_api(struct sg_exam *exam, enum sg_api api)
{
	const struct sg_probe *probe = &exam->plain.probes[api];
	json_t *finding = NULL;
	struct sg_error how;

	if (exam->is_explained[api] || !matters(exam, api))
		return;
	if (sg_probe_has_died(probe, api, &how) && probe->end == SG_HUNG)
		finding = sg_diagnose(exam->out, SG_FAULT, "runtime-hung", "%s", how.text);
	else if (probe->end != SG_ANSWERED)
		finding = sg_diagnose(exam->out, SG_FAULT, "runtime-crashed", "%s", how.text);
	else if (probe->library[0] && !sg_probe_blames_hooks(probe))
		finding = check_losses(exam, api);
	if (!finding)
		return;
	sg_evidence_of_probe(finding, probe);
	if (probe->end == SG_HUNG)
		sg_evidence(
			finding,
			"SLOTGPU_PROBE_TIMEOUT gives it longer; many cards without persistence mode start slowly");
	fix_by_reading_logs(finding, api);
}

void sg_check_runtimes(struct sg_exam *exam)
{
	for (enum sg_api api = 0; api < SG_API_COUNT; api++) {
		if (exam->plain.probes[api].end == SG_NOT_ASKED)
			continue;
		add_layer(exam, api);
		check_api(exam, api);
	}
}
