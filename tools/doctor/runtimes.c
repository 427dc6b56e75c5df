/* The last layer: what each runtime really showed, and any failure that no check has explained. */

#include "files.h"
#include "state.h"

static bool is_asked_about(const struct sg_doctor_state *doctor, enum sg_api api,
                           enum sg_vendor vendor)
{
	if (api == SG_API_OPENCL)
		return doctor->opencl_vendors & 1u << vendor &&
		       !doctor->is_explained[sg_vendor_api(vendor)];
	return vendor == sg_runtimes[api]->vendor;
}

static void add_layer(struct sg_doctor_state *doctor, enum sg_api api)
{
	const struct sg_runtime_query *query =
		doctor->own->statuses[api].end ? doctor->own : &doctor->plain;
	const struct sg_query_status *status = &query->statuses[api];
	SG_AUTO_GPUS struct sg_gpus shown = sg_doctor_shown(doctor, query, api);
	const char *detail = sg_real_path(status->library);
	struct sg_error how;
	bool applies = status->library[0] || status->load_error[0];

	if (sg_query_has_died(status, api, &how))
		detail = status->end == SG_HUNG ? "no answer" : "crashed";
	else if (!status->library[0])
		detail = applies ? "cannot be loaded" : "not installed";
	else if (api == SG_API_OPENCL && !shown.count && !doctor->opencl_vendors)
		detail = "no GPU driver is registered", applies = false;
	else if (status->code)
		detail = sg_phrase("%s returned %d", status->failed_call, status->code);
	sg_diagnosis_add_layer(doctor->out, sg_runtimes[api]->title, applies ? &shown : NULL,
	                       detail);
}

static json_t *check_losses(struct sg_doctor_state *doctor, enum sg_api api)
{
	SG_EACH_VENDOR(vendor) {
		SG_AUTO_GPUS struct sg_gpus lost = sg_doctor_lost(doctor, api, vendor);

		if (!lost.count || !is_asked_about(doctor, api, vendor))
			continue;

		json_t *finding =
			sg_diagnose(doctor->out, SG_FAULT, "runtime-loses-gpu",
		                    "%s does not show %s that every layer below it offers",
		                    sg_runtimes[api]->title, sg_phrase_count(lost.count, "GPU"));

		sg_evidence(finding, "missing: %s", sg_phrase_ids(&lost));
		return finding;
	}
	return NULL;
}

static bool matters(const struct sg_doctor_state *doctor, enum sg_api api)
{
	if (api == SG_API_OPENCL)
		return doctor->offered.count > 0;
	return sg_doctor_wants_any(doctor, &doctor->offered, sg_runtimes[api]->vendor);
}

static void check_api(struct sg_doctor_state *doctor, enum sg_api api)
{
	const struct sg_query_status *status = &doctor->plain.statuses[api];
	json_t *finding = NULL;
	struct sg_error how;

	if (doctor->is_explained[api] || !matters(doctor, api))
		return;
	if (sg_query_has_died(status, api, &how) && status->end == SG_HUNG)
		finding = sg_diagnose(doctor->out, SG_FAULT, "runtime-hung", "%s", how.text);
	else if (status->end != SG_ANSWERED)
		finding = sg_diagnose(doctor->out, SG_FAULT, "runtime-crashed", "%s", how.text);
	else if (status->library[0] && !status->hooks_failed)
		finding = check_losses(doctor, api);
	if (!finding)
		return;
	sg_evidence_of_query(finding, status);
	if (status->end == SG_HUNG)
		sg_evidence(
			finding,
			"SLOTGPU_PROBE_TIMEOUT gives it longer; many cards without persistence mode start slowly");
	sg_fix(finding,
	       "# No known cause fits. The vendor's tool and the node's kernel log usually have it.");
	sg_fix(finding, "timeout 60 %s", sg_runtimes[api]->debug_command);
	sg_fix(finding, "sudo dmesg | grep -iE 'nvrm|amdgpu|kfd' | tail -n 40");
}

void sg_check_runtimes(struct sg_doctor_state *doctor)
{
	SG_EACH_API(api) {
		if (doctor->plain.statuses[api].end == SG_NOT_ASKED)
			continue;
		add_layer(doctor, api);
		check_api(doctor, api);
	}
}
