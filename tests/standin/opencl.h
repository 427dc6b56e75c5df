/* What the two files of the stand-in OpenCL driver share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include "gpus.h"

extern cl_icd_dispatch dispatch;

struct _cl_platform_id {
	const cl_icd_dispatch *dispatch;
};

struct _cl_device_id {
	const cl_icd_dispatch *dispatch;
	const struct gpu *gpu;
};

struct _cl_context {
	const cl_icd_dispatch *dispatch;
	cl_uint count;
	cl_device_id devices[MAX_GPUS];
};

struct _cl_command_queue {
	const cl_icd_dispatch *dispatch;
	cl_command_queue_properties flags;
	const struct gpu *gpu;
	cl_event last;
};

cl_int give(const void *value, size_t size, size_t room, void *answer, size_t *answer_size);

#define GIVE(type, ...) give(&(type){__VA_ARGS__}, sizeof(type), room, answer, size)
#define GIVE_TEXT(text) give(text, strlen(text) + 1, room, answer, size)

/* Sets a code of success, and returns the object. */
void *made(void *object, cl_int *code);

/* Fills in the functions of opencl_work.c. */
void dispatch_work(void);
