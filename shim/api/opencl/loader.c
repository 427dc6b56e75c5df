#include "api/opencl/loader.h"

#include <string.h>

#define SG_BIND_HOOKS bind_hooks
#include "api/define_hooks.h"

/* Python packages bring loaders of their own. Any loader can serve the objects of another. */
SG_LIBRARY(sg_libopencl) = {.name = "libOpenCL", .copies = SG_COPIES_SHARE, .bind = bind_hooks};

void *sg_opencl_wrapper(const char *name)
{
	void *wrapper = NULL;

#define USE(function, type, parameters)
#define HOOK(function, type, parameters)                                 \
	if (!wrapper && real_##function && strcmp(name, #function) == 0) \
		wrapper = on_##function;
#include SG_HOOKS
#include "api/undefine_hooks.h"
	return wrapper;
}

cl_int sg_opencl_answer(const void *value, size_t value_size, size_t room, void *answer,
                        size_t *size)
{
	if (answer && room < value_size)
		return CL_INVALID_VALUE;
	if (answer && value_size)
		memcpy(answer, value, value_size);
	if (size)
		*size = value_size;
	return CL_SUCCESS;
}

void *sg_opencl_fail(cl_int error, cl_int *code)
{
	if (code)
		*code = error;
	return NULL;
}
