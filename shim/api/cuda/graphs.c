/*
 * Charges the memory of graphs' allocation nodes. The driver takes it at a launch or an upload, and
 * keeps it, past the graph's end, until a trim.
 */
#include <stdlib.h>

#include "api/cuda/memory.h"
#include "api/cuda/submit.h"
#include "core/base/hash.h"
#include "job/time/estimate.h"
#include "job/time/gate.h"

/* An executable graph that has allocation nodes. */
struct allocating_graph {
	void *handle;
	CUdevice device;
	uint64_t need_bytes;
	unsigned mapped_at; /* the value of `trims` when it last got its memory */
	UT_hash_handle hh;
};

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct allocating_graph *graphs;
static atomic_bool has_graphs;
static uint64_t charged_bytes[SG_MAX_GPUS];
static unsigned trims = 1;

static void forget_in_child(void)
{
	graphs = NULL;
	has_graphs = false;
	memset(charged_bytes, 0, sizeof charged_bytes);
}

/* ---- What a graph needs ---- */

struct block {
	CUdeviceptr address;
	bool is_free;
	uint64_t bytes;
};

struct graph_scan {
	struct allocating_graph graph;
	struct block *blocks;
	size_t count;
};

/* Only a freed block of the very same size is sure to be used again. */
static void scan_allocation(struct graph_scan *scan, void *node)
{
	struct sg_cuda_allocation_node asked;
	size_t i = 0;

	if (real_cuGraphMemAllocNodeGetParams(node, &asked) != CUDA_SUCCESS ||
	    asked.properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return;
	while (i < scan->count &&
	       !(scan->blocks[i].is_free && scan->blocks[i].bytes == asked.bytes))
		i++;
	if (i == scan->count) {
		scan->count++;
		scan->graph.need_bytes += asked.bytes;
	}
	scan->blocks[i] = (struct block){asked.address, false, asked.bytes};
	scan->graph.device = asked.properties.location.id;
}

static void scan_free(struct graph_scan *scan, void *node)
{
	CUdeviceptr address = 0;

	real_cuGraphMemFreeNodeGetParams(node, &address);
	for (size_t i = 0; i < scan->count; i++)
		scan->blocks[i].is_free |= scan->blocks[i].address == address;
}

static struct allocating_graph scan_graph(void *source)
{
	struct graph_scan scan = {0};
	size_t count = 0;

	if (!real_cuGraphMemAllocNodeGetParams || real_cuGraphGetNodes(source, NULL, &count) ||
	    !count)
		return scan.graph;

	void **nodes = calloc(count, sizeof *nodes);

	scan.blocks = calloc(count, sizeof *scan.blocks);
	if (!nodes || !scan.blocks || real_cuGraphGetNodes(source, nodes, &count))
		count = 0;
	for (size_t i = 0; i < count; i++) {
		int type = 0;

		real_cuGraphNodeGetType(nodes[i], &type);
		if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
			scan_allocation(&scan, nodes[i]);
		else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE)
			scan_free(&scan, nodes[i]);
	}
	free(nodes);
	free(scan.blocks);
	return scan.graph;
}

/* ---- The table ---- */

static struct allocating_graph *find(void *handle)
{
	struct allocating_graph *graph;

	HASH_FIND_PTR(graphs, &handle, graph);
	return graph;
}

static void forget(void *handle)
{
	SG_LOCKED(&lock);
	struct allocating_graph *graph = find(handle);

	if (graph)
		HASH_DEL(graphs, graph);
	free(graph);
}

static CUresult remember(CUresult result, void *const *handle, void *source)
{
	if (result != CUDA_SUCCESS)
		return result;

	struct allocating_graph scanned = scan_graph(source);
	struct allocating_graph *graph = scanned.need_bytes ? malloc(sizeof *graph) : NULL;

	forget(*handle);
	if (!graph)
		return result;
	*graph = scanned;
	graph->handle = *handle;

	SG_LOCKED(&lock);
	HASH_ADD_PTR(graphs, handle, graph);
	if (!SG_HASH_ADDED(graph))
		free(graph);
	has_graphs = true;
	return result;
}

#define REMEMBER(name, handle)                                                                \
	CUresult on_##name SG_INSTANTIATE_PARAMETERS                                          \
	{                                                                                     \
		return remember(real_##name(executable, source, a2, a3, a4), handle, source); \
	}

REMEMBER(cuGraphInstantiate, executable)
REMEMBER(cuGraphInstantiate_v2, executable)
REMEMBER(cuGraphInstantiateWithFlags, executable)
REMEMBER(cuGraphInstantiateWithParams, executable)
REMEMBER(cuGraphInstantiateWithParams_ptsz, executable)
REMEMBER(cuGraphExecUpdate, &executable)
REMEMBER(cuGraphExecUpdate_v2, &executable)

CUresult on_cuGraphExecDestroy(void *handle)
{
	forget(handle);
	return real_cuGraphExecDestroy(handle);
}

/* ---- Charging ---- */

static uint64_t reserved_bytes(CUdevice device)
{
	uint64_t bytes = 0;

	real_cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
	return bytes;
}

static void settle(CUdevice device)
{
	uint64_t bytes = reserved_bytes(device);

	if (bytes < charged_bytes[device])
		trims++;
	sg_quota_settle(sg_cuda_card(device), &charged_bytes[device], bytes);
}

void sg_cuda_graphs_refresh(bool trim)
{
	if (!has_graphs)
		return;
	if (trim)
		sg_cuda_drain();

	SG_LOCKED(&lock);
	for (CUdevice device = 0; device < SG_MAX_GPUS; device++) {
		if (charged_bytes[device] && trim)
			SG_CUDA_RELAXED(real_cuDeviceGraphMemTrim(device));
		if (charged_bytes[device])
			settle(device);
	}
}

CUresult on_cuDeviceGraphMemTrim(CUdevice device)
{
	CUresult result = real_cuDeviceGraphMemTrim(device);

	sg_cuda_graphs_refresh(false);
	return result;
}

/* Sets what a launch must reserve. Gives the graph's device, or SG_UNKNOWN if it needs nothing. */
static CUdevice plan(void *handle, struct sg_charge *charge)
{
	SG_LOCKED(&lock);
	const struct allocating_graph *graph = find(handle);

	if (!graph)
		return SG_UNKNOWN;
	charge->card = sg_cuda_card(graph->device);

	/* Blocks are rounded as they are placed, which can take one step more than their sum. */
	if (graph->mapped_at != trims)
		charge->bytes =
			sg_round_up(graph->need_bytes, SG_CUDA_POOL_STEP) + SG_CUDA_POOL_STEP;
	return graph->device;
}

static __attribute__((noinline)) CUresult map_and_call(CUresult (*real)(void *, CUstream),
                                                       void *handle, CUstream stream)
{
	struct sg_charge charge = {.allocator = &sg_cuda_allocator};
	CUdevice device = plan(handle, &charge);

	if (device == SG_UNKNOWN)
		return real(handle, stream);

	CUresult result = SG_RESERVED(&charge, real(handle, stream));

	if (result != CUDA_SUCCESS)
		return result;

	SG_LOCKED(&lock);
	struct allocating_graph *graph = find(handle);

	if (graph)
		graph->mapped_at = trims;
	sg_quota_adopt(&charge, &charged_bytes[device], reserved_bytes(device));
	return result;
}

static CUresult call(CUresult (*real)(void *, CUstream), void *handle, CUstream stream)
{
	return has_graphs ? map_and_call(real, handle, stream) : real(handle, stream);
}

static __attribute__((noinline)) CUresult submit(CUresult (*real)(void *, CUstream), void *handle,
                                                 CUstream stream, CUstream own)
{
	return SG_CUDA_SUBMIT(own, sg_kernel_slot((uintptr_t)handle, 0),
	                      call(real, handle, stream));
}

CUresult on_cuGraphLaunch(void *handle, CUstream stream)
{
	return sg_gate_is_closed ? submit(real_cuGraphLaunch, handle, stream, stream)
	                         : call(real_cuGraphLaunch, handle, stream);
}

CUresult on_cuGraphLaunch_ptsz(void *handle, CUstream stream)
{
	return sg_gate_is_closed
	               ? submit(real_cuGraphLaunch_ptsz, handle, stream, SG_PER_THREAD(stream))
	               : call(real_cuGraphLaunch_ptsz, handle, stream);
}

CUresult on_cuGraphUpload(void *handle, CUstream stream)
{
	return call(real_cuGraphUpload, handle, stream);
}

CUresult on_cuGraphUpload_ptsz(void *handle, CUstream stream)
{
	return call(real_cuGraphUpload_ptsz, handle, stream);
}
