/* The few programs that the shim treats specially, before their main function runs. */
#pragma once

#include "core/base/text.h"

/* Does whichever of the following applies to this program. Keeps errno. */
void sg_programs_prepare(void);

/* Carries the job into the container that Apptainer or Singularity is about to start. */
void sg_apptainer_prepare(void);

enum sg_apptainer_effect {
	SG_STARTS_CONTAINER = 1,
	SG_OWN_DEV = 2,
	SG_CLEANS_ENV = 4,
	SG_WRITABLE = 8,
	SG_PASSES_FILES = 16, /* shifted left by a vendor, whose device files Apptainer binds */
};

struct sg_apptainer_call {
	unsigned effects; /* 0 if no container is started */
	char **options, **options_end;
};

/* Reads a command line of Apptainer or Singularity. */
struct sg_apptainer_call sg_apptainer_call_read(char **arguments, char *const *env);

/* Puts the library in front of an LD_PRELOAD that --env or --env-file sets. */
void sg_apptainer_keep_preload(const struct sg_apptainer_call *call, const char *library,
                               struct sg_buffer *changes);

/* Keeps condor_gpu_discovery from crashing on an AMD node. Needs no job. */
void sg_discovery_repair(void);

/* Makes `nvidia-smi -i LIST` mean the slot, where that is the scheduler's own list. */
void sg_nvidia_smi_prepare(void);

#define SG_SPARE_ARGUMENTS 4

/*
 * This process's command line as the kernel has it, with room for that many more arguments. One
 * block for the caller to free, or NULL.
 */
char **sg_program_arguments(int *count);

/* Starts this program anew in this process. Returns only if that fails. */
void sg_program_restart(char *const *arguments, char *const *env);
