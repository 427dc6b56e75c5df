/* What NVIDIA's libraries say of themselves, of the driver and of the cards. */
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "files.h"
#include "loading.h"
#include "query/runtime_devices.h"
#include "state.h"
#include "util/layout.h"

enum {
	CUDA_OUT_OF_MEMORY = 2,
	CUDA_STUB_LIBRARY = 34,
	CUDA_SYSTEM_NOT_READY = 802,
	CUDA_DRIVER_MISMATCH = 803,
	CUDA_COMPAT_NOT_SUPPORTED = 804,
	NVML_GPU_IS_LOST = 15,
	NVML_RESET_REQUIRED = 16,
	NVML_VERSION_MISMATCH = 18,
};

static bool blames_library(int code)
{
	return code == CUDA_STUB_LIBRARY || code == CUDA_DRIVER_MISMATCH ||
	       code == CUDA_COMPAT_NOT_SUPPORTED;
}

const char *sg_nvidia_module_version(void)
{
	const char *text = sg_read_line("/proc/driver/nvidia", "version");

	/* The words around it differ between the open module and the closed one. */
	for (; *text && *text != '\n'; text++) {
		size_t length = strspn(text + 1, "0123456789.");

		if (*text == ' ' && memchr(text + 1, '.', length))
			return sg_phrase("%.*s", (int)length, text + 1);
	}
	return "";
}

const char *sg_nvidia_file_version(const char *path)
{
	const char *version = strstr(basename(sg_real_path(path)), ".so.");

	return version && strchr(version + 4, '.') ? version + 4 : "";
}

/* A copy that the loader would reach later, and that is the kernel module's own; or NULL. */
static const char *find_matching_copy(const char *name)
{
	SG_AUTO_CLOSURE struct sg_closure closure = {.library_path =
	                                                     sg_loading_here()->library_path};
	SG_AUTO_CANDIDATES struct sg_candidates found = sg_closure_candidates(&closure, name);
	const char *module = sg_nvidia_module_version();

	for (size_t i = 1; i < found.count && *module; i++)
		if (found.at[i].fitness == SG_FIT &&
		    strcmp(sg_nvidia_file_version(found.at[i].path), module) == 0)
			return sg_phrase("%s", found.at[i].path);
	return NULL;
}

static void fix_by_unshadowing(json_t *finding, const char *library)
{
	if (sg_fix_by_dropping_directory(finding, sg_loading_here(), library))
		return;
	sg_fix(finding,
	       "# Take its directory out of the file that this names, or remove the library; then run ldconfig.");
	sg_fix(finding, "grep -rlF %s /etc/ld.so.conf /etc/ld.so.conf.d",
	       sg_phrase_quoted(sg_phrase_directory(library)));
}

static void report_mismatch(struct sg_doctor_state *doctor, enum sg_api api)
{
	const struct sg_query_status *status = &doctor->plain.statuses[api];
	const char *name = basename(status->library), *copy = find_matching_copy(name);
	const char *version = sg_nvidia_file_version(status->library);
	json_t *finding = sg_diagnose(doctor->out, SG_FAULT, "nvidia-version-mismatch",
	                              "%s is of version %s, and the kernel module of %s", name,
	                              *version ? version : "unknown", sg_nvidia_module_version());

	sg_evidence_of_query(finding, status);
	if (status->code == CUDA_COMPAT_NOT_SUPPORTED)
		sg_evidence(finding, "a libcuda from cuda-compat works only on data-centre cards");
	if (copy)
		sg_evidence(finding, "it hides %s, which matches", copy);
	if (copy || status->code == CUDA_COMPAT_NOT_SUPPORTED) {
		fix_by_unshadowing(finding, status->library);
		return;
	}
	sg_fix(finding,
	       "# After a driver upgrade the old module stays loaded. If this prints the library's version,");
	sg_fix(finding,
	       "# drain the node and reboot it. If not, install the module and the libraries of one version.");
	sg_fix(finding, "modinfo -F version nvidia");
}

static void check_start(struct sg_doctor_state *doctor, enum sg_api api)
{
	const struct sg_query_status *status = &doctor->plain.statuses[api];
	int cuda = api == SG_API_CUDA ? status->code : 0,
	    nvml = api == SG_API_NVML ? status->code : 0;
	json_t *finding = NULL;

	if (cuda == CUDA_STUB_LIBRARY ||
	    (status->code && strstr(sg_real_path(status->library), "/stubs/"))) {
		finding = sg_diagnose(
			doctor->out, SG_FAULT, "nvidia-stub-library",
			"the loader picks the toolkit's stub of %s, which is only for linking",
			basename(status->library));
		fix_by_unshadowing(finding, status->library);
	} else if (blames_library(cuda) || nvml == NVML_VERSION_MISMATCH) {
		report_mismatch(doctor, api);
	} else if (cuda == CUDA_SYSTEM_NOT_READY) {
		finding = sg_diagnose(
			doctor->out, SG_FAULT, "nvidia-fabric-manager",
			"CUDA waits for the fabric manager, which a node with NVSwitch needs");
		sg_fix(finding, "# On the node. Its version must be the driver's, %s.",
		       sg_nvidia_module_version());
		sg_fix(finding, "sudo systemctl enable --now nvidia-fabricmanager");
	} else if (nvml == NVML_GPU_IS_LOST || nvml == NVML_RESET_REQUIRED) {
		SG_AUTO_GPUS struct sg_gpus lost = sg_doctor_lost(doctor, api, SG_NVIDIA);

		finding = sg_diagnose(doctor->out, SG_FAULT, "nvidia-gpu-lost",
		                      "a GPU has fallen off the bus or needs a reset");
		sg_evidence(finding, "NVML does not reach: %s", sg_phrase_ids(&lost));
		sg_fix(finding,
		       "# Keep the Xid lines for the vendor, then drain the node and reboot it.");
		sg_fix(finding, "sudo dmesg | grep 'NVRM: Xid'");
		sg_doctor_explain(doctor, SG_NVIDIA);
	} else {
		return;
	}
	if (finding)
		sg_evidence_of_query(finding, status);
	doctor->is_explained[api] = true;
}

/* The file appears when CUDA first starts, so it is missed only after CUDA has failed. */
void sg_check_nvidia_uvm(struct sg_doctor_state *doctor)
{
	const struct sg_query_status *cuda = &doctor->plain.statuses[SG_API_CUDA];

	if (!cuda->code || blames_library(cuda->code) || access(SG_NVIDIA_UVM, F_OK) == 0)
		return;

	json_t *finding = sg_diagnose(doctor->out, SG_FAULT, "nvidia-uvm-missing",
	                              "CUDA needs " SG_NVIDIA_UVM
	                              " and could not make it, though nvidia-smi works without");

	sg_evidence_of_query(finding, cuda);
	sg_evidence(finding, "the module nvidia_uvm is %sloaded",
	            access("/sys/module/nvidia_uvm", F_OK) == 0 ? "" : "not ");
	sg_fix(finding,
	       "# On the node, at every boot. A container has to be started again afterwards.");
	sg_fix(finding, "sudo nvidia-modprobe -u -c 0");
	doctor->is_explained[SG_API_CUDA] = true;
}

static void check_modes(struct sg_doctor_state *doctor, const struct sg_gpu *gpu)
{
	const struct sg_runtime_device *seen =
		sg_runtime_devices_find(&doctor->plain, SG_API_NVML, gpu);
	json_t *finding;

	if (seen && seen->forbids_compute) {
		finding = sg_diagnose(doctor->out, SG_FAULT, "nvidia-compute-prohibited",
		                      "no program may compute on %s", gpu->id);
		sg_evidence(finding, "NVML gives its compute mode as Prohibited");
		sg_fix(finding, "sudo nvidia-smi -i %s -c DEFAULT", gpu->pci);
	} else if (seen && seen->is_split && !sg_gpu_is_mig(gpu) &&
	           !sg_layout_is_split(&doctor->node, gpu)) {
		finding = sg_diagnose(doctor->out, SG_FAULT, "nvidia-mig-empty",
		                      "%s is in MIG mode, and has no instance to compute on",
		                      gpu->id);
		sg_evidence(
			finding,
			"NVML lists none that this process may use; a reboot keeps the mode and drops the instances");
		sg_fix(finding,
		       "# This makes it a whole card again. To make instances instead, see `nvidia-smi mig -lgip`.");
		sg_fix(finding, "sudo nvidia-smi -i %s -mig 0", gpu->pci);
		doctor->is_explained[SG_API_CUDA] = true;
	}
}

static void check_sharing(struct sg_doctor_state *doctor, const struct sg_gpu *gpu)
{
	struct sg_error unused;
	const char *why = sg_runtime_devices_check_sharing(&doctor->plain, gpu, &unused)
	                          ? NULL
	                          : sg_doctor_why_shared(doctor, gpu);

	if (!why)
		return;

	json_t *finding = sg_diagnose(
		doctor->out, SG_FAULT, "nvidia-exclusive-mode",
		"%s is shared, but takes one process at a time, so a second job fails", gpu->id);

	sg_evidence(finding,
	            "NVML gives its compute mode as Exclusive_Process, and MPS is not running");
	sg_evidence(finding, "%s", why);
	sg_fix(finding, "sudo nvidia-smi -i %s -c DEFAULT", gpu->pci);
}

/* The library never asks NVML, and HTCondor names cards by UUID. */
static void check_uuids(struct sg_doctor_state *doctor)
{
	const char *path = sg_map_path(environ);
	struct sg_site site = {0};
	struct sg_error unused;
	json_t *note = NULL;

	if (!doctor->is_job && sg_site_load(&site, path, NULL, &unused)) {
		SG_EACH_GPU(gpu, &site.gpus) {
			if (gpu->vendor != SG_NVIDIA || gpu->uuid[0] || sg_container_lacks(gpu))
				continue;
			if (!note)
				note = sg_diagnose(
					doctor->out, SG_NOTE, "nvidia-uuid-unknown",
					"under a bare preload, a job that is given its GPU by UUID gets none");
			sg_evidence(note, "neither /proc nor %s has the UUID of %s", path, gpu->id);
		}
	}
	if (note)
		sg_fix(note, "slotgpu map -o %s", sg_phrase_quoted(path));
	sg_site_free(&site);
}

static void check_order(struct sg_doctor_state *doctor)
{
	const char *order = sg_env_get(environ, "CUDA_DEVICE_ORDER");

	if (!order || !doctor->plain.statuses[SG_API_CUDA].code || doctor->is_confined ||
	    strcmp(order, "PCI_BUS_ID") == 0 || strcmp(order, "FASTEST_FIRST") == 0)
		return;

	json_t *finding = sg_diagnose(
		doctor->out, SG_FAULT, "nvidia-device-order",
		"CUDA_DEVICE_ORDER is neither PCI_BUS_ID nor FASTEST_FIRST, so CUDA refuses to start");

	sg_evidence(finding, "CUDA_DEVICE_ORDER=%s", order);
	sg_fix(finding, "export CUDA_DEVICE_ORDER=PCI_BUS_ID");
	doctor->is_explained[SG_API_CUDA] = true;
}

static void check_address_space(struct sg_doctor_state *doctor)
{
	const struct sg_query_status *status = &doctor->plain.statuses[SG_API_CUDA];
	struct rlimit limit;

	if (status->code != CUDA_OUT_OF_MEMORY || getrlimit(RLIMIT_AS, &limit) != 0 ||
	    limit.rlim_cur == RLIM_INFINITY)
		return;

	json_t *finding = sg_diagnose(
		doctor->out, SG_FAULT, "nvidia-address-limit",
		"CUDA reserves far more address space than it uses, and this process may have only %ju MiB",
		(uintmax_t)(limit.rlim_cur / SG_MIB));

	sg_evidence_of_query(finding, status);
	sg_fix(finding,
	       "# If this is refused, the scheduler set the limit, as Slurm's VSizeFactor does.");
	sg_fix(finding, "ulimit -v unlimited");
	doctor->is_explained[SG_API_CUDA] = true;
}

void sg_check_cuda_runtime(struct sg_diagnosis *out, const struct sg_loading *loading,
                           const struct sg_runtime_query *query)
{
	enum { MAJORS_AHEAD = 4 };
	int version = 0;

	for (size_t i = 0; i < query->count; i++)
		if (query->at[i].api == SG_API_CUDA)
			version = query->at[i].properties.api_version;
	for (int major = version / 1000 + 1; version && major <= version / 1000 + MAJORS_AHEAD;
	     major++) {
		const char *path = sg_loading_pick(loading, sg_phrase("libcudart.so.%d", major));

		if (!path)
			continue;

		json_t *note = sg_diagnose(
			out, SG_NOTE, "nvidia-driver-too-old",
			"programs built with CUDA %d will fail with error 35: the driver serves up to %d.%d",
			major, version / 1000, version % 1000 / 10);

		sg_evidence(note, "the loader offers them %s", path);
		sg_fix(note,
		       "# Upgrade the driver, or build with CUDA %d. On data-centre cards, this package also serves:",
		       version / 1000);
		sg_fix(note,
		       "sudo dnf install cuda-compat-%d-0 || sudo apt-get install cuda-compat-%d-0",
		       major, major);
		return;
	}
}

static void check_compiler(struct sg_doctor_state *doctor)
{
	static const char name[] = "libnvidia-ptxjitcompiler.so.1";
	const struct sg_query_status *status = &doctor->plain.statuses[SG_API_CUDA];

	if (!status->library[0] || status->code ||
	    !sg_file_contains(status->library, "libnvidia-ptxjitcompiler") ||
	    sg_loading_pick(sg_loading_here(), name))
		return;

	json_t *note = sg_diagnose(
		doctor->out, SG_NOTE, "nvidia-jit-missing",
		"the loader finds no %s, so programs with only PTX for this card will fail", name);

	sg_evidence(note, "%s loads it when it has to compile", status->library);
	sg_fix(note, "# It comes with the driver. Install it or bind it beside libcuda, and then:");
	sg_fix(note, "sudo ldconfig");
}

static void check(struct sg_doctor_state *doctor)
{
	if (!sg_doctor_wants_any(doctor, &doctor->node, SG_NVIDIA))
		return;
	check_start(doctor, SG_API_CUDA);
	check_start(doctor, SG_API_NVML);
	SG_EACH_GPU(gpu, &doctor->offered) {
		if (gpu->vendor == SG_NVIDIA && sg_doctor_wants(doctor, gpu)) {
			check_modes(doctor, gpu);
			check_sharing(doctor, gpu);
		}
	}
	check_uuids(doctor);
	check_order(doctor);
	check_address_space(doctor);
	check_compiler(doctor);
	sg_check_cuda_runtime(doctor->out, sg_loading_here(), &doctor->plain);
}

static void fix_by_installing(json_t *finding)
{
	if (sg_container_has_own_dev()) {
		sg_fix_by_passing_nvidia(finding);
		return;
	}
	sg_fix(finding,
	       "# It comes with the driver, not with the CUDA toolkit. Install the driver's libraries");
	sg_fix(finding, "# in version %s, and then:", sg_nvidia_module_version());
	sg_fix(finding, "sudo ldconfig");
}

const struct sg_doctor_vendor sg_nvidia_doctor = {
	.module = "nvidia",
	.log_pattern = "nvrm|nvidia",
	.make_files = "sudo nvidia-smi -L  # as root, it makes the files",
	.opencl_driver = "libnvidia-opencl.so.1",
	.opencl_mark = "nvidia",
	.variables = {SG_CUDA_VISIBLE, SG_UNKNOWN},
	.container_flag = "nv",
	.module_version = sg_nvidia_module_version,
	.fix_by_installing = fix_by_installing,
	.check = check,
};
