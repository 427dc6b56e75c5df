/*
 * Charges stream-ordered pools for what they hold from the card, as the driver reports it. That
 * grows in an allocation, and falls at a later synchronisation or trim.
 */
#include <stdlib.h>

#include "api/cuda/memory.h"
#include "api/cuda/tracking.h"
#include "core/base/hash.h"

#define TRIM_POLL_NS (100 * SG_US)

struct pool {
	void *handle; /* NULL once destroyed; it keeps its memory until its last block is freed */
	struct sg_card *card; /* of a managed pool that names no device, NULL until its first use */
	uint64_t charged_bytes;
	uint64_t users; /* its blocks, and the calls that are using it without the lock */
	atomic_uint trims;
	struct pool *next;
};

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct pool *pools;
atomic_bool sg_cuda_has_pools;
SG_BLOCKS(blocks); /* each has no charge of its own, and its pool as owner */

/* A stream can reuse its own frees at once, and another's only when they have happened. */
static enum { NO_FREES, FREES_ON_ONE_STREAM, FREES_ON_SEVERAL } frees;
static CUstream freeing_stream;

static void forget_in_child(void)
{
	pools = NULL;
	sg_cuda_has_pools = false;
}

/* ---- With the lock held ---- */

static uint64_t ask(const struct pool *pool, int attribute)
{
	uint64_t bytes = 0;

	SG_CUDA_RELAXED(real_cuMemPoolGetAttribute(pool->handle, attribute, &bytes));
	return bytes;
}

static void settle(struct pool *pool)
{
	if (pool->handle && pool->card)
		sg_quota_settle(pool->card, &pool->charged_bytes,
		                ask(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
}

static struct pool *find(const void *handle)
{
	struct pool *pool = NULL;

	if (handle)
		LL_SEARCH_SCALAR(pools, pool, handle, handle);
	return pool;
}

static struct pool *add(void *handle, struct sg_card *card)
{
	struct pool *pool = malloc(sizeof *pool);

	if (pool) {
		*pool = (struct pool){.handle = handle, .card = card, .next = pools};
		pools = pool;
		sg_cuda_has_pools = true;
	}
	return pool;
}

static void remove_if_gone(struct pool *pool)
{
	if (pool->handle || pool->users)
		return;
	sg_quota_settle(pool->card, &pool->charged_bytes, 0);
	LL_DELETE(pools, pool);
	free(pool);
}

/* ---- Allocating ---- */

/* NULL for pinned memory on the host, or an imported pool. */
static struct pool *pool_for(void *handle, CUdevice device)
{
	void *default_handle;

	if (!handle && real_cuDeviceGetMemPool(&handle, device) != CUDA_SUCCESS)
		return NULL;

	SG_LOCKED(&lock);
	struct pool *pool = find(handle);

	for (int i = 0, count = sg_cuda_device_count(); !pool && i < count; i++) {
		CUdevice owner = (device + i) % count;

		if (real_cuDeviceGetDefaultMemPool(&default_handle, owner) == CUDA_SUCCESS &&
		    default_handle == handle)
			pool = add(handle, sg_cuda_card(owner));
	}
	if (pool && !pool->card)
		pool->card = sg_cuda_card(device);
	return pool && pool->card ? pool : NULL;
}

/* How much the pool will grow, which is 0 if the request fits in its unused memory. */
static uint64_t growth_near_cap(struct pool *pool, uint64_t bytes, CUstream stream)
{
	sg_mutex_lock(&lock);

	bool must_wait = frees == FREES_ON_SEVERAL || (frees && freeing_stream != stream);

	if (must_wait)
		frees = NO_FREES;
	sg_mutex_unlock(&lock);
	if (must_wait)
		sg_cuda_drain();

	SG_LOCKED(&lock);
	settle(pool);

	uint64_t idle = pool->charged_bytes -
	                sg_min(pool->charged_bytes, ask(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));

	return bytes <= idle ? 0 : sg_round_up(bytes, SG_CUDA_POOL_STEP);
}

/* Returns whether the job is still within its cap. */
static bool note_block(struct pool *pool, CUdeviceptr address, const struct sg_charge *charge)
{
	SG_LOCKED(&lock);
	uint64_t before = pool->charged_bytes;

	sg_quota_adopt(charge, &pool->charged_bytes,
	               ask(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
	if (address) {
		pool->users++;
		sg_blocks_add(&blocks, address, &(struct sg_charge){.card = pool->card},
		              (uintptr_t)pool);
	}
	return pool->charged_bytes <= before + charge->bytes || sg_quota_fits(pool->card, 0);
}

/* With no `handle`, the device's current pool is used. A _ptsz caller has replaced stream 0. */
static CUresult call(CUdeviceptr *address, size_t bytes, void *handle, CUstream stream)
{
	return handle ? real_cuMemAllocFromPoolAsync(address, bytes, handle, stream)
	              : real_cuMemAllocAsync(address, bytes, stream);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, void *handle, CUstream stream)
{
	CUdevice device = sg_cuda_stream_device(stream);
	struct pool *pool = device == SG_UNKNOWN ? NULL : pool_for(handle, device);

	if (!pool)
		return call(address, bytes, handle, stream);
	for (bool may_reuse = true;; may_reuse = false) {
		struct sg_charge charge = {.allocator = &sg_cuda_allocator,
		                           .card = pool->card,
		                           .bytes = sg_round_up(bytes, SG_CUDA_POOL_STEP)};

		if (may_reuse && !sg_quota_fits(pool->card, charge.bytes))
			charge.bytes = growth_near_cap(pool, bytes, stream);

		CUresult result = SG_RESERVED(&charge, call(address, bytes, handle, stream));

		if (result != CUDA_SUCCESS || note_block(pool, *address, &charge) || !may_reuse)
			return result;

		/* The unused memory was fragmented, so the pool grew. Trim it and try again. */
		on_cuMemFreeAsync(*address, stream);
		sg_cuda_drain();
		sg_cuda_pools_refresh(true);
	}
}

CUresult on_cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
	return allocate(address, bytes, NULL, stream);
}

CUresult on_cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t bytes, CUstream stream)
{
	return allocate(address, bytes, NULL, SG_PER_THREAD(stream));
}

CUresult on_cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, void *pool, CUstream stream)
{
	return pool ? allocate(address, bytes, pool, stream)
	            : real_cuMemAllocFromPoolAsync(address, bytes, pool, stream);
}

CUresult on_cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t bytes, void *pool,
                                         CUstream stream)
{
	return on_cuMemAllocFromPoolAsync(address, bytes, pool, SG_PER_THREAD(stream));
}

/* ---- Giving back ---- */

void sg_cuda_pools_freed(CUdeviceptr address, bool is_async, CUstream stream)
{
	struct sg_freeing freeing;

	SG_LOCKED(&lock);
	sg_blocks_take(&blocks, address, &freeing);
	if (!freeing.card)
		return;

	struct pool *pool = (struct pool *)freeing.owner;

	if (is_async) {
		bool is_same = !frees || (frees == FREES_ON_ONE_STREAM && freeing_stream == stream);

		frees = is_same && stream != CU_STREAM_PER_THREAD ? FREES_ON_ONE_STREAM
		                                                  : FREES_ON_SEVERAL;
		freeing_stream = stream;
	} else {
		settle(pool);
	}
	pool->users--;
	remove_if_gone(pool);
}

/* Drops the lock, since a trim can wait for the card and every synchronisation needs the lock. */
static void trim_unlocked(struct pool *pool)
{
	void *handle = pool->handle;

	pool->users++;
	pool->trims++;
	sg_mutex_unlock(&lock);
	SG_CUDA_RELAXED(real_cuMemPoolTrimTo(handle, 0));
	sg_mutex_lock(&lock);
	pool->trims--;
	pool->users--;
}

void sg_cuda_pools_refresh(bool trim)
{
	if (!sg_cuda_has_pools)
		return;
	if (trim)
		sg_cuda_drain();

	SG_LOCKED(&lock);
	for (struct pool *pool = pools, *next; pool; pool = next) {
		if (trim && pool->handle)
			trim_unlocked(pool);
		settle(pool);
		next = pool->next;
		remove_if_gone(pool);
	}
}

/* A managed pool is tracked even if it prefers the host, since its memory can move to a card. */
static CUresult remember(CUresult result, void *const *handle, const struct sg_location *location,
                         int type)
{
	struct sg_card *card = result == CUDA_SUCCESS ? sg_cuda_card_at(location) : NULL;
	SG_LOCKED(&lock);

	if (result == CUDA_SUCCESS && (card || type == CU_MEM_ALLOCATION_TYPE_MANAGED) &&
	    !find(*handle))
		add(*handle, card);
	return result;
}

CUresult on_cuMemPoolCreate(void **handle, const struct sg_allocation_properties *properties)
{
	CUresult result = real_cuMemPoolCreate(handle, properties);

	return properties ? remember(result, handle, &properties->location, properties->type)
	                  : result;
}

CUresult on_cuMemGetDefaultMemPool(void **handle, const struct sg_location *location, int type)
{
	return remember(real_cuMemGetDefaultMemPool(handle, location, type), handle, location,
	                type);
}

CUresult on_cuMemGetMemPool(void **handle, const struct sg_location *location, int type)
{
	return remember(real_cuMemGetMemPool(handle, location, type), handle, location, type);
}

/* From here on, no other thread starts to ask about the pool. */
static struct pool *withdraw(const void *handle)
{
	SG_LOCKED(&lock);
	struct pool *pool = find(handle);

	if (pool) {
		pool->handle = NULL;
		pool->users++;
	}
	return pool;
}

CUresult on_cuMemPoolDestroy(void *handle)
{
	struct pool *pool = withdraw(handle);

	while (pool && pool->trims)
		sg_thread_sleep(TRIM_POLL_NS);

	CUresult result = real_cuMemPoolDestroy(handle);
	SG_LOCKED(&lock);

	if (pool) {
		pool->handle = result == CUDA_SUCCESS ? NULL : handle;
		pool->users--;
		remove_if_gone(pool);
	}
	return result;
}

#define THEN_REFRESH(name, parameters, arguments)        \
	CUresult on_##name parameters                    \
	{                                                \
		CUresult result = real_##name arguments; \
                                                         \
		sg_cuda_pools_refresh(false);            \
		return result;                           \
	}

/* clang-format off */
THEN_REFRESH(cuMemPoolTrimTo, (void *pool, size_t kept_bytes), (pool, kept_bytes))
THEN_REFRESH(cuStreamSynchronize, (CUstream stream), (stream))
THEN_REFRESH(cuStreamSynchronize_ptsz, (CUstream stream), (stream))
THEN_REFRESH(cuEventSynchronize, (CUevent event), (event))
THEN_REFRESH(cuCtxSynchronize, (void), ())
THEN_REFRESH(cuCtxSynchronize_v2, (CUcontext context), (context))
