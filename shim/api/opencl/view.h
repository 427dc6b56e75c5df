/* Every OpenCL device of the node, and what each is to this job. Built at the first call. */
#pragma once

#include <limits.h>

#include "api/opencl/loader.h"
#include "job/recorder.h"

#define SG_CL_HIDDEN (-1)
#define SG_CL_NOT_OURS INT_MAX /* visible, after the slot's devices */

struct sg_cl_device {
	cl_device_id id;
	cl_platform_id platform;
	int rank;             /* its index in the job's view, or one of the two above */
	struct sg_card *card; /* NULL if its use is not recorded */
	bool is_on_rocr;      /* AMD's OpenCL, whose use is counted in api/hsa */
};

/* The device, or the one that it is a part of. NULL if the handle is not known. */
const struct sg_cl_device *sg_cl_device(cl_device_id id);

/* A device's rank. An unknown handle is SG_CL_NOT_OURS, so it is never refused. */
int sg_cl_rank(void *id);

/* The lowest rank among the platform's visible devices. */
int sg_cl_platform_rank(void *platform);

/* The platform of the slot's first device, or NULL. */
cl_platform_id sg_cl_first_platform(void);

/* Whether the job may use the device. If not, the guard reports the call `name`. */
bool sg_cl_guard_device(const char *name, cl_device_id id);
