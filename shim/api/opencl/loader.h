/* The ICD loader's hooks, and what its wrappers share. */
#pragma once

#include "abi/opencl.h"
#include "hook/library.h"

/* One list serves every enqueue: none takes more arguments, or a floating-point one. */
#define SG_ENQUEUE_PARAMETERS                                                                  \
	(uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5,   \
	 uintptr_t a6, uintptr_t a7, uintptr_t a8, uintptr_t a9, uintptr_t a10, uintptr_t a11, \
	 uintptr_t a12, uintptr_t a13)

#define SG_HOOKS "api/opencl/hooks.def"
#include "api/declare_hooks.h"

extern struct sg_library sg_libopencl;

/* The wrapper for one of the loader's own functions, or NULL. */
void *sg_opencl_wrapper(const char *name);

/* Answers a clGet*Info question in the usual way. */
cl_int sg_opencl_answer(const void *value, size_t value_size, size_t room, void *answer,
                        size_t *size);

/* Sets `*code` unless it is NULL. Returns NULL, for calls that make an object. */
void *sg_opencl_fail(cl_int error, cl_int *code);

typedef cl_command_queue sg_cl_create_queue_fn(cl_context context, cl_device_id device,
                                               const cl_ulong *properties, cl_int *code);

/* For clCreateCommandQueueWithProperties and the extension that came before it. */
cl_command_queue sg_cl_create_queue(const char *name, sg_cl_create_queue_fn *real,
                                    cl_context context, cl_device_id device,
                                    const cl_ulong *properties, cl_int *code);
