/* The facts that the checks of `doctor` share, and the checks, in the order in which they run. */
#ifndef SG_TOOLS_DOCTOR_STATE_H
#define SG_TOOLS_DOCTOR_STATE_H

#include "core/setup/job_setup.h"
#include "diagnosis.h"
#include "loading.h"
#include "query/runtime_query.h"
#include "util/cli.h"

/* By enum sg_vendor. The API is the one that programs compute with. */
extern const char *const sg_vendor_titles[];
extern const enum sg_api sg_vendor_apis[];

/* Starts as zeros, but for `out`. */
struct sg_doctor_state {
	struct sg_diagnosis *out;

	struct sg_job_setup setup; /* its marker is the job's, or what the job's would be */
	bool is_job, has_marker, is_refused;
	bool is_confined;    /* the shim is loaded, and enforces the slot */
	bool has_slot;       /* the job has GPUs, and we can be sure which */
	const char *shim;    /* the loaded one's path, or NULL */
	char **confined_env; /* a confined job's, without its record */

	struct sg_gpus node;    /* what the kernel's drivers have */
	struct sg_gpus open;    /* of those, the ones whose device files open */
	struct sg_gpus offered; /* of those, what a runtime should find when no variable is set */

	/* Without the visibility variables, and with them. The second may be the first. */
	struct sg_runtime_query plain, *own, with_variables;

	/* A finding has given a reason for the API to fail. */
	bool is_explained[SG_API_COUNT];
	bool has_opencl_driver[SG_AMD + 1]; /* registered with the loader */
};

/* Finds the job and the GPUs, and asks the runtimes. */
void sg_doctor_begin(struct sg_doctor_state *doctor);
void sg_doctor_free(struct sg_doctor_state *doctor);

/* The setting in which the runtimes see what this process's programs would. */
struct sg_runtime_query_setting sg_doctor_setting(const struct sg_doctor_state *doctor,
                                                  unsigned apis);

/* In a slot, OpenCL numbers its devices afresh. Gives them the numbers in their names again. */
void sg_runtime_query_restore_numbers(struct sg_runtime_query *query, const struct sg_gpus *slot);

/* Whether losing the GPU is a fault: not so for another job's, or a processor's own graphics. */
bool sg_doctor_wants(const struct sg_doctor_state *doctor, const struct sg_gpu *gpu);
bool sg_doctor_wants_any(const struct sg_doctor_state *doctor, const struct sg_gpus *gpus,
                         enum sg_vendor vendor);

/* Marks all of the vendor's APIs as explained. */
void sg_doctor_explain(struct sg_doctor_state *doctor, enum sg_vendor vendor);

/* The GPUs that an API showed, in its order. The caller frees the list. */
struct sg_gpus sg_doctor_shown(const struct sg_doctor_state *doctor,
                               const struct sg_runtime_query *query, enum sg_api api);

/* The vendor's wanted GPUs that the API was offered and did not show. The caller frees the list. */
struct sg_gpus sg_doctor_lost(const struct sg_doctor_state *doctor, enum sg_api api,
                              enum sg_vendor vendor);

/* Adds what the runtime returned and printed. */
void sg_evidence_of_query(json_t *finding, const struct sg_query_status *probe);

/* Adds how to ask a scheduler for a GPU. */
void sg_fix_by_requesting(json_t *finding);

bool sg_gpu_is_integrated(const struct sg_gpu *gpu);

/* Whether the bus has a GPU of that vendor, with or without a driver. */
bool sg_bus_has_vendor(enum sg_vendor vendor);

/* The version of NVIDIA's kernel module, or "". */
const char *sg_nvidia_module_version(void);

/* The version that one of the driver's files is named for, as libcuda.so.550.54.15 is; or "". */
const char *sg_nvidia_file_version(const char *path);

/* Whether a result of cuInit means that the wrong libcuda was loaded. */
bool sg_nvidia_blames_library(int code);

void sg_check_drivers(struct sg_doctor_state *doctor);
void sg_check_device_files(struct sg_doctor_state *doctor); /* fills `open` */
void sg_check_site(struct sg_doctor_state *doctor);
void sg_check_slot(struct sg_doctor_state *doctor); /* fills `offered` */
void sg_check_variables(struct sg_doctor_state *doctor);
void sg_check_libraries(struct sg_doctor_state *doctor);
void sg_check_nvidia(struct sg_doctor_state *doctor);
void sg_check_rocm(struct sg_doctor_state *doctor);
void sg_check_opencl(struct sg_doctor_state *doctor);
void sg_check_runtimes(struct sg_doctor_state *doctor);
void sg_check_hooks(struct sg_doctor_state *doctor);
void sg_check_htcondor(struct sg_doctor_state *doctor);

/* Whether the shim said, in the probe, that it could not confine the runtime. */
bool sg_query_blames_hooks(const struct sg_query_status *probe);

/* Notes a CUDA runtime that is too new for the libcuda in the query. */
void sg_check_cuda_runtime(struct sg_diagnosis *out, const struct sg_loading *loading,
                           const struct sg_runtime_query *query);

/* Returns whether it found GPUs whose target those files of HIP and ROCr do not know. */
bool sg_check_rocm_targets(struct sg_diagnosis *out, const struct sg_gpus *gpus, const char *hip,
                           const char *rocr);

/* These stand alone. False, after a message, if there is no such image or job. */
bool sg_check_image(struct sg_diagnosis *out, const char *directory);
bool sg_check_past_job(struct sg_diagnosis *out, const char *id);

#endif
