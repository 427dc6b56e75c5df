/* Tells the probe and the quota about contexts as they come and go. */
#include "api/cuda/driver.h"
#include "api/cuda/memory.h"
#include "api/cuda/tracking.h"

SG_BLOCKS(greens); /* green contexts; each has no charge, and its device as owner */

/*
 * Makes a call that may create a context on `device`, charges the context, and gives the result.
 * `owner` is the context's key in memory.h, and is evaluated after the call. `known` is the same
 * key if the context may exist already, and else 0.
 */
#define MAKE(known, owner, call)                                                  \
	({                                                                        \
		struct sg_charge charge = sg_cuda_context_charge(device, known);  \
                                                                                  \
		sg_cuda_overhead_begin(&charge);                                  \
                                                                                  \
		CUresult code = SG_UNDER_RESERVATION(&charge, call);              \
                                                                                  \
		sg_cuda_overhead_end();                                           \
		sg_cuda_owner_began(code == CUDA_SUCCESS ? (owner) : 0, &charge); \
		code &&charge.is_over_cap ? CUDA_ERROR_OUT_OF_MEMORY : code;      \
	})

/* `arguments` are those of the call, and the rest are its parameters after the first. */
#define CREATE(name, arguments, ...)                                                   \
	CUresult on_##name(CUcontext *context, __VA_ARGS__)                            \
	{                                                                              \
		CUresult result = MAKE(0, (uintptr_t)*context, real_##name arguments); \
                                                                                       \
		if (result == CUDA_SUCCESS)                                            \
			sg_cuda_context_add(*context, device, SG_CREATED_CONTEXT);     \
		return result;                                                         \
	}

CREATE(cuCtxCreate, (context, flags, device), unsigned flags, CUdevice device)
CREATE(cuCtxCreate_v2, (context, flags, device), unsigned flags, CUdevice device)
CREATE(cuCtxCreate_v3, (context, affinities, count, flags, device), void *affinities, int count,
       unsigned flags, CUdevice device)
CREATE(cuCtxCreate_v4, (context, options, flags, device), void *options, unsigned flags,
       CUdevice device)
CREATE(cuGLCtxCreate, (context, flags, device), unsigned flags, CUdevice device)
CREATE(cuGLCtxCreate_v2, (context, flags, device), unsigned flags, CUdevice device)
CREATE(cuVDPAUCtxCreate, (context, flags, device, decoder, lookup), unsigned flags, CUdevice device,
       uint32_t decoder, void *lookup)
CREATE(cuVDPAUCtxCreate_v2, (context, flags, device, decoder, lookup), unsigned flags,
       CUdevice device, uint32_t decoder, void *lookup)

/* For a call that starts the device's primary context if it is not running. */
#define WITH_PRIMARY(call) MAKE(SG_CUDA_PRIMARY(device), SG_CUDA_PRIMARY(device), call)

static CUcontext context_of(void *green)
{
	CUcontext context = NULL;

	if (green && real_cuCtxFromGreenCtx)
		real_cuCtxFromGreenCtx(&context, green);
	return context;
}

CUresult on_cuGreenCtxCreate(void **green, void *resources, CUdevice device, unsigned flags)
{
	CUresult result = WITH_PRIMARY(real_cuGreenCtxCreate(green, resources, device, flags));
	CUcontext context = result == CUDA_SUCCESS ? context_of(*green) : NULL;

	if (result == CUDA_SUCCESS)
		sg_blocks_add(&greens, (uintptr_t)*green,
		              &(struct sg_charge){.card = sg_cuda_card(device)}, (uintptr_t)device);
	if (context)
		sg_cuda_context_add(context, device, SG_GREEN_CONTEXT);
	return result;
}

CUresult on_cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	CUresult result = WITH_PRIMARY(real_cuDevicePrimaryCtxRetain(context, device));

	if (result == CUDA_SUCCESS)
		sg_cuda_context_add(*context, device, SG_PRIMARY_CONTEXT);
	return result;
}

static CUresult destroy(CUresult (*real)(CUcontext), CUcontext context)
{
	sg_cuda_context_hold(context);

	CUresult result = real(context);

	sg_cuda_context_release(context, result == CUDA_SUCCESS);
	if (result == CUDA_SUCCESS)
		sg_cuda_owner_ended((uintptr_t)context);
	return result;
}

CUresult on_cuCtxDestroy(CUcontext context)
{
	return destroy(real_cuCtxDestroy, context);
}

CUresult on_cuCtxDestroy_v2(CUcontext context)
{
	return destroy(real_cuCtxDestroy_v2, context);
}

/* It drops a reference to the current context, which stays current unless that was the last. */
CUresult on_cuCtxDetach(CUcontext context)
{
	CUcontext current = NULL;
	CUdevice device;

	sg_cuda_context_hold(context);

	CUresult result = real_cuCtxDetach(context);
	bool has_ended = result == CUDA_SUCCESS &&
	                 (real_cuCtxGetCurrent(&current) != CUDA_SUCCESS || current != context ||
	                  real_cuCtxGetDevice(&device) != CUDA_SUCCESS);

	sg_cuda_context_release(context, has_ended);
	if (has_ended)
		sg_cuda_owner_ended((uintptr_t)context);
	return result;
}

/* These two go around a call that may end the primary context, even one that is not tracked. */
static CUcontext hold_primary(CUdevice device)
{
	CUcontext context = sg_cuda_primary_context(device);

	if (context)
		sg_cuda_context_hold(context);
	return context;
}

static void release_primary(CUcontext context, CUdevice device, bool was_reset)
{
	unsigned flags;
	int is_active = 1;

	real_cuDevicePrimaryCtxGetState(device, &flags, &is_active);
	if (context)
		sg_cuda_context_release(context, was_reset || !is_active);
	if (was_reset || !is_active)
		sg_cuda_owner_ended(SG_CUDA_PRIMARY(device));
}

/* A green context holds a reference to its device's primary one, which may be the last. */
CUresult on_cuGreenCtxDestroy(void *green)
{
	CUcontext context = context_of(green);
	struct sg_freeing known;

	sg_blocks_take(&greens, (uintptr_t)green, &known);

	CUdevice device = (CUdevice)known.owner;
	CUcontext primary = known.card ? hold_primary(device) : NULL;

	sg_cuda_context_hold(context);

	CUresult result = real_cuGreenCtxDestroy(green);

	sg_cuda_context_release(context, result == CUDA_SUCCESS);
	if (known.card)
		release_primary(primary, device, false);
	if (known.card && result != CUDA_SUCCESS)
		sg_blocks_put_back(&greens, (uintptr_t)green, &known);
	return result;
}

#define END_PRIMARY(name, resets)                                                     \
	CUresult on_##name(CUdevice device)                                           \
	{                                                                             \
		CUcontext context = hold_primary(device);                             \
		CUresult result = real_##name(device);                                \
                                                                                      \
		release_primary(context, device, result == CUDA_SUCCESS && (resets)); \
		return result;                                                        \
	}

END_PRIMARY(cuDevicePrimaryCtxRelease, false)
END_PRIMARY(cuDevicePrimaryCtxRelease_v2, false)
END_PRIMARY(cuDevicePrimaryCtxReset, true)
END_PRIMARY(cuDevicePrimaryCtxReset_v2, true)
