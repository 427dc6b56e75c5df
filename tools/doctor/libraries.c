/* Whether each runtime's library is there, and can be loaded. */
#include <string.h>

#include "loading.h"
#include "state.h"

static void report_absent(struct sg_doctor_state *doctor, enum sg_api api)
{
	const char *const *names = sg_runtimes[api]->libraries;
	const struct sg_doctor_vendor *vendor = sg_doctor_vendors[sg_runtimes[api]->vendor];
	const char *elsewhere = NULL;

	for (const char *const *name = names; *name && !elsewhere; name++)
		elsewhere = sg_loading_find_elsewhere(sg_loading_here(), *name);

	/* Programs and images often bring their own ROCm, but never their own libcuda. */
	json_t *finding = sg_diagnose(
		doctor->out, api == SG_API_CUDA ? SG_FAULT : SG_NOTE, "library-missing",
		"the loader finds no %s",
		api == SG_API_HIP
			? "libamdhip64, so only programs that bring their own ROCm can run"
			: names[0]);

	sg_evidence(
		finding,
		"it is not in LD_LIBRARY_PATH (%s), in ld.so.cache or in the default directories",
		sg_loading_here()->library_path ?: "unset");
	if (elsewhere) {
		sg_evidence(finding, "there is one in %s", elsewhere);
		sg_fix_by_adding_directory(finding, sg_loading_here(), elsewhere);
	} else if (vendor->fix_by_installing) {
		vendor->fix_by_installing(finding);
	}
}

static void report_refused(struct sg_doctor_state *doctor, enum sg_api api)
{
	const char *error = doctor->plain.statuses[api].load_error;
	json_t *finding = sg_diagnose(doctor->out, SG_FAULT, "library-unusable",
	                              "%s cannot be loaded", sg_runtimes[api]->title);

	sg_evidence(finding, "the loader says: %s", error);
	if (strstr(error, "executable stack")) {
		sg_evidence(
			finding,
			"from 2.41 on, glibc refuses that to dlopen, and so to Python; linked programs still work");
		sg_fix(finding,
		       "export GLIBC_TUNABLES=glibc.rtld.execstack=2${GLIBC_TUNABLES:+:$GLIBC_TUNABLES}");
		return;
	}
	sg_fix(finding,
	       "# Libraries of different releases are usually the cause. This shows where each comes from.");
	sg_fix(finding, "ldd -r %s",
	       sg_phrase_quoted(sg_loading_pick_runtime(sg_loading_here(), api)
	                                ?: sg_runtimes[api]->libraries[0]));
}

static void check_api(struct sg_doctor_state *doctor, enum sg_api api)
{
	const struct sg_query_status *status = &doctor->plain.statuses[api];

	/* If the query loaded it, there is no need to simulate the loader. */
	if (status->library[0] && !status->load_error[0] && (api != SG_API_HIP || status->comgr[0]))
		return;
	if (sg_loading_check_runtime(doctor->out, sg_loading_here(), api)) {
		doctor->is_explained[api] = true;
	} else if (status->load_error[0]) {
		report_refused(doctor, api);
	} else if (!status->library[0] && status->end == SG_ANSWERED && api != SG_API_OPENCL &&
	           (api != SG_API_NVML || doctor->plain.statuses[SG_API_CUDA].library[0])) {
		report_absent(doctor, api);
	}
}

void sg_check_libraries(struct sg_doctor_state *doctor)
{
	bool wants_any = false;

	SG_EACH_VENDOR(vendor) {
		if (!sg_doctor_wants_any(doctor, &doctor->node, vendor))
			continue;
		wants_any = true;
		SG_EACH_API(api)
			if (sg_runtimes[api]->vendor == vendor)
				check_api(doctor, api);
	}
	if (wants_any)
		check_api(doctor, SG_API_OPENCL);
}
