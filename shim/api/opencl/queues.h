/* Creates command queues with profiling on, and hides that from a program that did not ask. */
#ifndef SG_API_OPENCL_QUEUES_H
#define SG_API_OPENCL_QUEUES_H

#include "api/opencl/loader.h"

typedef cl_command_queue sg_cl_create_queue_fn(cl_context context, cl_device_id device,
                                               const cl_ulong *properties, cl_int *code);

/* For clCreateCommandQueueWithProperties and the extension that came before it. */
cl_command_queue sg_cl_create_queue(const char *name, sg_cl_create_queue_fn *real,
                                    cl_context context, cl_device_id device,
                                    const cl_ulong *properties, cl_int *code);

#endif
