/* The facts that the checks of `doctor` share, and the checks, in the order in which they run. */
#pragma once

#include "core/setup/job_setup.h"
#include "diagnosis.h"
#include "loading.h"
#include "query/runtime_query.h"
#include "slurm/conf_file.h"
#include "util/cli.h"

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
	unsigned opencl_vendors; /* a bit for each whose driver is registered with the loader */
};

/* What is particular to a vendor. Each of the vendor table has one, in a file of its own. */
struct sg_doctor_vendor {
	const char *module;        /* the kernel's */
	const char *log_pattern;   /* finds its lines in the kernel's log */
	const char *make_files;    /* a command that makes missing device files */
	const char *opencl_driver; /* the library */
	const char *opencl_mark;   /* a part of that name, and the name of its .icd file */

	/* The visibility variables that its runtimes read, in order, and then SG_UNKNOWN. */
	int variables[SG_VARIABLE_COUNT + 1];

	/* The rest may be NULL. */
	const char *container_flag; /* Apptainer's, without the dashes */

	/* The loaded module's version, or "". */
	const char *(*module_version)(void);

	/* Runs before its cards are looked at, and returns whether that is worth doing. */
	bool (*check_driver)(struct sg_doctor_state *doctor);

	/* Adds the lines that get a runtime's library which is nowhere on this system. */
	void (*fix_by_installing)(json_t *finding);

	/* Its own checks, which run once the libraries have been checked. */
	void (*check)(struct sg_doctor_state *doctor);
};

#define SG_DECLARE_DOCTOR(constant, name) extern const struct sg_doctor_vendor sg_##name##_doctor;
SG_VENDORS(SG_DECLARE_DOCTOR)

/* There is none for SG_OPENCL. */
extern const struct sg_doctor_vendor *const sg_doctor_vendors[SG_OPENCL];

/* Finds the job and the GPUs, and asks the runtimes. */
void sg_doctor_begin(struct sg_doctor_state *doctor);
void sg_doctor_free(struct sg_doctor_state *doctor);

/* In a slot, OpenCL numbers its devices afresh. Gives them the numbers in their names again. */
void sg_doctor_restore_numbers(struct sg_runtime_query *query, const struct sg_gpus *slot);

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
void sg_evidence_of_query(json_t *finding, const struct sg_query_status *status);

/* Adds how to ask a scheduler for a GPU. */
void sg_fix_by_requesting(json_t *finding);

bool sg_gpu_is_integrated(const struct sg_gpu *gpu);

/* Whether the bus has a GPU of that vendor, with or without a driver. */
bool sg_bus_has_vendor(enum sg_vendor vendor);

/* What lets several jobs have the card at once, or NULL. */
const char *sg_doctor_why_shared(const struct sg_doctor_state *doctor, const struct sg_gpu *gpu);

/* The command that HTCondor is set to find GPUs with, or "". */
const char *sg_htcondor_inventory_command(void);

/* The version of NVIDIA's kernel module, or "". */
const char *sg_nvidia_module_version(void);

/* The version that one of the driver's files is named for, as libcuda.so.550.54.15 is; or "". */
const char *sg_nvidia_file_version(const char *path);

#define SG_NVIDIA_UVM "/dev/nvidia-uvm"

/* For when NVIDIA's other device files open. */
void sg_check_nvidia_uvm(struct sg_doctor_state *doctor);

void sg_check_drivers(struct sg_doctor_state *doctor);
void sg_check_device_files(struct sg_doctor_state *doctor); /* fills `open` */
void sg_check_site(struct sg_doctor_state *doctor);
void sg_check_slot(struct sg_doctor_state *doctor); /* fills `offered` */
void sg_check_variables(struct sg_doctor_state *doctor);
void sg_check_libraries(struct sg_doctor_state *doctor);
void sg_check_opencl(struct sg_doctor_state *doctor);
void sg_check_runtimes(struct sg_doctor_state *doctor);
void sg_check_hooks(struct sg_doctor_state *doctor);
void sg_check_htcondor(struct sg_doctor_state *doctor);
void sg_check_slurm(struct sg_doctor_state *doctor);

/* Returns whether the TaskProlog is ours. */
bool sg_check_slurm_hooks(struct sg_diagnosis *out, const struct sg_slurm_file *slurm_conf);

/* Notes a CUDA runtime that is too new for the libcuda in the query. */
void sg_check_cuda_runtime(struct sg_diagnosis *out, const struct sg_loading *loading,
                           const struct sg_runtime_query *query);

/* Returns whether it found GPUs whose target those files of HIP and ROCr do not know. */
bool sg_check_rocm_targets(struct sg_diagnosis *out, const struct sg_gpus *gpus, const char *hip,
                           const char *rocr);

/* These stand alone. False, after a message, if there is no such image or job. */
bool sg_check_image(struct sg_diagnosis *out, const char *directory);
bool sg_check_past_job(struct sg_diagnosis *out, const char *id);
