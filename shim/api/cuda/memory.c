/* Charges contexts and plain, pitched, managed and virtual memory, and reports the cap. */
#include "api/cuda/memory.h"

#include "job/memory/lender.h"
#include "job/memory/mappings.h"
#include "job/memory/overhead.h"

#define PITCH_BYTES 512

/* A context's memory is mostly a stack and some tables for each thread that can be resident. */
#define CONTEXT_BASE_BYTES (32 * SG_MIB)
#define CONTEXT_BYTES_PER_THREAD 2048

SG_BLOCKS(objects); /* contexts and arrays, by their handles */

static void reclaim(struct sg_card *card)
{
	(void)card;
	sg_cuda_pools_refresh(true);
	sg_cuda_graphs_refresh(true);
}

const struct sg_allocator sg_cuda_allocator = {CUDA_ERROR_OUT_OF_MEMORY, reclaim};

/* ---- Contexts ---- */

static atomic_uint changes = 1, owners_ever;
static SG_THREAD_LOCAL struct {
	CUcontext context;
	unsigned changes; /* contexts ended so far, as a new one may reuse an address */
	struct sg_cuda_current_context current;
} latest;

static __attribute__((noinline)) void describe_context(CUcontext context)
{
	CUdevice device;

	latest.context = context;
	latest.changes = changes;
	latest.current = (struct sg_cuda_current_context){0};
	if (!context || real_cuCtxGetDevice(&device) != CUDA_SUCCESS) {
		latest.changes = 0;
		return;
	}

	/* What a green context allocates belongs to the primary one. */
	bool is_own = sg_blocks_have(&objects, (uintptr_t)context);

	latest.current = (struct sg_cuda_current_context){
		sg_cuda_card(device), device, is_own ? (uintptr_t)context : SG_CUDA_PRIMARY(device),
		0};
	latest.current.chunk_owner = sg_chunks_owner(latest.current.card, latest.current.owner);
}

inline const struct sg_cuda_current_context *sg_cuda_current(void)
{
	/* Most processes have one context, and asking the driver would be a quarter of our cost. */
	if (owners_ever == 1 && changes == latest.changes)
		return &latest.current;

	CUcontext context = NULL;

	real_cuCtxGetCurrent(&context);
	if (context != latest.context || changes != latest.changes)
		describe_context(context);
	return &latest.current;
}

CUdevice sg_cuda_stream_device(CUstream stream)
{
	int status = CU_STREAM_CAPTURE_STATUS_NONE;
	CUcontext context, popped;
	CUdevice device = SG_UNKNOWN;

	if (real_cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
	    status != CU_STREAM_CAPTURE_STATUS_NONE)
		return SG_UNKNOWN;
	if (sg_cuda_device_count() == 1)
		return 0;
	if (real_cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
	    real_cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {
		real_cuCtxGetDevice(&device);
		real_cuCtxPopCurrent_v2(&popped);
	}
	return device;
}

/* A GH200's memory is a NUMA node of the host. */
static struct sg_card *card_at_node(int node)
{
	for (CUdevice device = 0; device < sg_cuda_device_count(); device++) {
		int kind = 0, id = SG_UNKNOWN;

		real_cuDeviceGetAttribute(&kind, CU_DEVICE_ATTRIBUTE_NUMA_CONFIG, device);
		real_cuDeviceGetAttribute(&id, CU_DEVICE_ATTRIBUTE_NUMA_ID, device);
		if (kind == CU_DEVICE_NUMA_CONFIG_NUMA_NODE && id == node)
			return sg_cuda_card(device);
	}
	return NULL;
}

struct sg_card *sg_cuda_card_at(const struct sg_location *location)
{
	if (location->type == CU_MEM_LOCATION_TYPE_HOST_NUMA)
		return card_at_node(location->id);
	return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? sg_cuda_card(location->id) : NULL;
}

struct sg_charge sg_cuda_context_charge(CUdevice device, uintptr_t owner)
{
	struct sg_charge charge = {.allocator = &sg_cuda_allocator};
	int processors = 0, threads = 0;

	if (sg_blocks_have(&objects, owner) || !(charge.card = sg_cuda_card(device)))
		return charge;
	real_cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
	real_cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
	                          device);
	charge.bytes = sg_quota_context_bytes(CONTEXT_BASE_BYTES +
	                                      (uint64_t)processors * (uint64_t)threads *
	                                              CONTEXT_BYTES_PER_THREAD);
	return charge;
}

void sg_cuda_owner_began(uintptr_t owner, const struct sg_charge *charge)
{
	if (!charge->card)
		return;
	owners_ever += owner != 0;
	if (!owner || !sg_blocks_add(&objects, owner, charge, owner))
		sg_overhead_allow(charge->card, -(int64_t)charge->bytes);
	else
		sg_lender_start();
}

/* Virtual memory and pools outlive their context. */
void sg_cuda_owner_ended(uintptr_t owner)
{
	struct sg_freeing context;

	changes++;
	sg_blocks_take(&objects, owner, &context);
	if (context.card) {
		sg_quota_refund(context.card, context.bytes);
		sg_overhead_allow(context.card, -(int64_t)context.bytes);
	}
	sg_chunks_drop(owner);
	sg_blocks_drop(&objects, owner);
	sg_cuda_pools_refresh(false);
	sg_cuda_graphs_refresh(false);
}

void sg_cuda_object_add(const void *object, const struct sg_charge *charge)
{
	sg_blocks_add(&objects, (uintptr_t)object, charge, sg_cuda_current()->owner);
}

CUresult sg_cuda_object_destroy(CUresult (*real)(void *), void *object)
{
	return SG_FREED(&objects, (uintptr_t)object, real(object));
}

/* ---- Blocks. The names without _v2 take 32-bit sizes and addresses. ---- */

/* Makes the call under a reservation, and gives its result. Uses `address`. */
#define ALLOCATE(size, call)                                                            \
	({                                                                              \
		const struct sg_cuda_current_context *current = sg_cuda_current();      \
		struct sg_charge charge = {.allocator = &sg_cuda_allocator,             \
		                           .card = current->card,                       \
		                           .bytes = sg_round_up(size, SG_CHUNK_BYTES)}; \
		CUresult result = SG_RESERVED(&charge, call);                           \
                                                                                        \
		if (result == CUDA_SUCCESS)                                             \
			sg_chunks_add(*address, &charge, current->chunk_owner);         \
		result;                                                                 \
	})

static uint64_t pitched_bytes(uint64_t width, uint64_t height)
{
	return sg_times(sg_round_up(width, PITCH_BYTES), height);
}

CUresult on_cuMemAlloc(unsigned *address, unsigned bytes)
{
	return ALLOCATE(bytes, real_cuMemAlloc(address, bytes));
}

CUresult on_cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
	return ALLOCATE(bytes, real_cuMemAlloc_v2(address, bytes));
}

CUresult on_cuMemAllocPitch(unsigned *address, unsigned *pitch, unsigned width, unsigned height,
                            unsigned element)
{
	return ALLOCATE(pitched_bytes(width, height),
	                real_cuMemAllocPitch(address, pitch, width, height, element));
}

CUresult on_cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                               unsigned element)
{
	return ALLOCATE(pitched_bytes(width, height),
	                real_cuMemAllocPitch_v2(address, pitch, width, height, element));
}

/* It is charged in full, since nothing tells us when its pages move to the card. */
CUresult on_cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
	return ALLOCATE(bytes, real_cuMemAllocManaged(address, bytes, flags));
}

CUresult on_cuMemFree(unsigned address)
{
	return SG_CHUNK_FREED(address, real_cuMemFree(address));
}

/* cuMemFree and cuMemFreeAsync each take both plain memory and a pool's. */
static inline CUresult freed(CUresult result, CUdeviceptr address, bool is_async, CUstream stream)
{
	if (sg_cuda_has_pools && result == CUDA_SUCCESS)
		sg_cuda_pools_freed(address, is_async, stream);
	return result;
}

CUresult on_cuMemFree_v2(CUdeviceptr address)
{
	return freed(SG_CHUNK_FREED(address, real_cuMemFree_v2(address)), address, false, NULL);
}

CUresult on_cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
	return freed(SG_CHUNK_FREED(address, real_cuMemFreeAsync(address, stream)), address, true,
	             stream);
}

CUresult on_cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream)
{
	return freed(SG_CHUNK_FREED(address, real_cuMemFreeAsync_ptsz(address, stream)), address,
	             true, SG_PER_THREAD(stream));
}

/* ---- Virtual memory ---- */

CUresult on_cuMemCreate(uint64_t *handle, size_t bytes,
                        const struct sg_allocation_properties *properties, uint64_t flags)
{
	struct sg_charge charge = {.allocator = &sg_cuda_allocator,
	                           .card = properties ? sg_cuda_card_at(&properties->location)
	                                              : NULL,
	                           .bytes = bytes};
	CUresult result = SG_RESERVED(&charge, real_cuMemCreate(handle, bytes, properties, flags));

	return sg_mappings_created(result, handle, &charge);
}

CUresult on_cuMemRetainAllocationHandle(uint64_t *handle, void *address)
{
	return SG_MAPPINGS(real_cuMemRetainAllocationHandle(handle, address),
	                   sg_mappings_retained(*handle, (uintptr_t)address));
}

CUresult on_cuMemRelease(uint64_t handle)
{
	return SG_MAPPINGS(real_cuMemRelease(handle), sg_mappings_released(handle));
}

CUresult on_cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, uint64_t handle,
                     uint64_t flags)
{
	return SG_MAPPINGS(real_cuMemMap(address, bytes, offset, handle, flags),
	                   sg_mappings_mapped(address, bytes, handle));
}

CUresult on_cuMemUnmap(CUdeviceptr address, size_t bytes)
{
	return SG_MAPPINGS(real_cuMemUnmap(address, bytes), sg_mappings_unmapped(address, bytes));
}

/* ---- Reports ---- */

static void report_current(size_t *free_bytes, size_t *total_bytes)
{
	sg_cuda_pools_refresh(false);
	sg_room_report(sg_cuda_current()->card, free_bytes);
	sg_quota_report(sg_cuda_current()->card, total_bytes, free_bytes);
}

CUresult on_cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
	CUresult result = real_cuMemGetInfo_v2(free_bytes, total_bytes);

	if (result == CUDA_SUCCESS)
		report_current(free_bytes, total_bytes);
	return result;
}

CUresult on_cuMemGetInfo(unsigned *free_bytes, unsigned *total_bytes)
{
	CUresult result = real_cuMemGetInfo(free_bytes, total_bytes);

	if (result != CUDA_SUCCESS || !free_bytes || !total_bytes)
		return result;

	size_t wide_free = *free_bytes, wide_total = *total_bytes;

	report_current(&wide_free, &wide_total);
	*free_bytes = (unsigned)wide_free;
	*total_bytes = (unsigned)wide_total;
	return result;
}

/* The runtime's device properties come from here. */
CUresult on_cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
	CUresult result = real_cuDeviceTotalMem_v2(bytes, device);

	if (result == CUDA_SUCCESS)
		sg_quota_report(sg_cuda_card(device), bytes, NULL);
	return result;
}

CUresult on_cuDeviceTotalMem(unsigned *bytes, CUdevice device)
{
	CUresult result = real_cuDeviceTotalMem(bytes, device);
	size_t wide = result == CUDA_SUCCESS ? *bytes : 0;

	if (wide && sg_quota_report(sg_cuda_card(device), &wide, NULL))
		*bytes = (unsigned)wide;
	return result;
}
