/*
 * libamd_smi, which amd-smi, PyTorch and Ray use. A GPU's index is its place in a walk over the
 * sockets, each of which is a card with its partitions. The handles of GPUs stay real.
 */
#include "api/smi/view.h"
#include "core/base/system.h"

#define SG_HOOKS "api/smi/amdsmi.def"
#define MOST_SOCKETS (2 * SG_MAX_GPUS)
#define MIB_BITS 20

struct amdsmi {
#include "api/smi/declare_copy.h"
};

/* What the library has now. The arrays of GPUs are indexed as the library does it. */
struct listing {
	struct sg_smi_order order;
	uint32_t gpu_count, other_count;
	void *gpus[SG_MAX_GPUS], *sockets[SG_MAX_GPUS];
	uint64_t addresses[SG_MAX_GPUS];
	void *others[MOST_SOCKETS]; /* the sockets of CPUs and network cards */
};

static int list_socket(const struct amdsmi *smi, void *socket, struct listing *listing)
{
	uint32_t first = listing->gpu_count, count = SG_MAX_GPUS;
	void *processors[SG_MAX_GPUS];
	int result = smi->amdsmi_get_processor_handles(socket, &count, processors), type;

	for (uint32_t i = 0; !result && i < count && listing->gpu_count < SG_MAX_GPUS; i++) {
		if (smi->amdsmi_get_processor_type(processors[i], &type) != AMDSMI_STATUS_SUCCESS ||
		    type != AMDSMI_PROCESSOR_TYPE_AMD_GPU)
			continue;
		result = smi->amdsmi_get_gpu_bdf_id(processors[i],
		                                    &listing->addresses[listing->gpu_count]);
		listing->gpus[listing->gpu_count] = processors[i];
		listing->sockets[listing->gpu_count++] = socket;
	}
	if (listing->gpu_count == first)
		listing->others[listing->other_count++] = socket;
	return result;
}

/* Releases before ROCm 6 name these otherwise. They show the slot too, but in their own order. */
static bool can_list(const struct amdsmi *smi)
{
	return smi->amdsmi_get_processor_handles && smi->amdsmi_get_processor_type &&
	       smi->amdsmi_get_gpu_bdf_id;
}

/* After a failure, the order is empty. */
static int list(const struct amdsmi *smi, struct listing *listing)
{
	uint32_t count = MOST_SOCKETS;
	void *sockets[MOST_SOCKETS];

	listing->order.count = listing->gpu_count = listing->other_count = 0;
	if (!can_list(smi))
		return AMDSMI_STATUS_SUCCESS;

	int result = smi->amdsmi_get_socket_handles(&count, sockets);

	for (uint32_t i = 0; !result && i < count; i++)
		result = list_socket(smi, sockets[i], listing);
	sg_smi_order_make(&listing->order, listing->addresses, result ? 0 : listing->gpu_count);
	return result;
}

/* ---- Sockets ---- */

/*
 * A slot may come back to a card after another's partition. The walk then has to meet that socket
 * again, so it gets a further handle: the address here of the index at which it comes back.
 */
static const char further_sockets[SG_MAX_GPUS];

static void *real_socket_at(const struct listing *listing, uint32_t index)
{
	return listing->sockets[listing->order.own_index[index]];
}

/* The socket under which the job finds its GPU of that index. */
static void *socket_at(const struct listing *listing, uint32_t index)
{
	void *socket = real_socket_at(listing, index);

	while (index && real_socket_at(listing, index - 1) == socket)
		index--;
	for (uint32_t earlier = 0; earlier < index; earlier++)
		if (real_socket_at(listing, earlier) == socket)
			return (void *)&further_sockets[index];
	return socket;
}

static void *real_socket(const struct amdsmi *smi, void *socket)
{
	uintptr_t index = (uintptr_t)socket - (uintptr_t)further_sockets;
	struct listing listing;

	if (index >= SG_MAX_GPUS)
		return socket;
	list(smi, &listing);
	return index < listing.order.count ? real_socket_at(&listing, (uint32_t)index) : NULL;
}

/* As the library does it: with no array it gives the count, and else as many as fit. */
static int give(void *const *found, uint32_t found_count, void **handles, uint32_t *count)
{
	if (!handles || found_count < *count)
		*count = found_count;
	if (handles)
		memcpy(handles, found, *count * sizeof *handles);
	return AMDSMI_STATUS_SUCCESS;
}

static int on_amdsmi_get_socket_handles(const struct amdsmi *smi, uint32_t *count, void **sockets)
{
	void *found[SG_MAX_GPUS + MOST_SOCKETS];
	uint32_t found_count = 0;
	struct listing listing;

	if (!count || !can_list(smi))
		return smi->amdsmi_get_socket_handles(count, sockets);

	int result = list(smi, &listing);

	for (uint32_t i = 0; i < listing.order.count; i++)
		if (!i || real_socket_at(&listing, i) != real_socket_at(&listing, i - 1))
			found[found_count++] = socket_at(&listing, i);
	for (uint32_t i = 0; i < listing.other_count; i++)
		found[found_count++] = listing.others[i];
	return result ?: give(found, found_count, sockets, count);
}

static int on_amdsmi_get_socket_info(const struct amdsmi *smi, void *socket, size_t size,
                                     char *name)
{
	return smi->amdsmi_get_socket_info(real_socket(smi, socket), size, name);
}

/* False if the socket has none of the job's GPUs, and the library is to answer. */
static bool give_gpus(const struct amdsmi *smi, void *socket, void **processors, uint32_t *count)
{
	void *found[SG_MAX_GPUS];
	uint32_t found_count = 0;
	struct listing listing;

	list(smi, &listing);
	for (uint32_t i = 0; i < listing.order.count; i++)
		if (socket_at(&listing, i) == socket)
			found[found_count++] = listing.gpus[listing.order.own_index[i]];
	if (count && found_count)
		give(found, found_count, processors, count);
	return count && found_count;
}

static int on_amdsmi_get_processor_handles(const struct amdsmi *smi, void *socket, uint32_t *count,
                                           void **processors)
{
	return give_gpus(smi, socket, processors, count)
	               ? AMDSMI_STATUS_SUCCESS
	               : smi->amdsmi_get_processor_handles(real_socket(smi, socket), count,
	                                                   processors);
}

static int on_amdsmi_get_processor_handles_by_type(const struct amdsmi *smi, void *socket, int type,
                                                   void **processors, uint32_t *count)
{
	if (type == AMDSMI_PROCESSOR_TYPE_AMD_GPU && give_gpus(smi, socket, processors, count))
		return AMDSMI_STATUS_SUCCESS;
	return smi->amdsmi_get_processor_handles_by_type(real_socket(smi, socket), type, processors,
	                                                 count);
}

static int on_amdsmi_get_nic_processor_handles(const struct amdsmi *smi, void *socket,
                                               uint32_t *count, void **processors)
{
	return smi->amdsmi_get_nic_processor_handles(real_socket(smi, socket), count, processors);
}

/* ---- Answers that hold indices ---- */

static int on_amdsmi_get_gpu_enumeration_info(const struct amdsmi *smi, void *gpu,
                                              struct sg_amdsmi_enumeration *enumeration)
{
	int result = smi->amdsmi_get_gpu_enumeration_info(gpu, enumeration);
	struct listing listing;

	if (result != AMDSMI_STATUS_SUCCESS)
		return result;
	result = list(smi, &listing);
	for (uint32_t i = 0; i < listing.order.count; i++)
		if (listing.gpus[listing.order.own_index[i]] == gpu)
			enumeration->hip_index = i;
	return result;
}

static int on_amdsmi_get_gpu_compute_process_gpus(const struct amdsmi *smi, uint32_t pid,
                                                  uint32_t *indices, uint32_t *count)
{
	int result = smi->amdsmi_get_gpu_compute_process_gpus(pid, indices, count);
	struct listing listing;

	if (result == AMDSMI_STATUS_SUCCESS && indices && !(result = list(smi, &listing)))
		sg_smi_order_translate(&listing.order, indices, count);
	return result;
}

static int on_amdsmi_get_gpu_process_list_by_pid(const struct amdsmi *smi, void **gpus,
                                                 uint32_t gpu_count,
                                                 struct sg_amdsmi_process *processes,
                                                 uint32_t *count)
{
	uint32_t room = count && processes ? *count : 0;
	int result = smi->amdsmi_get_gpu_process_list_by_pid(gpus, gpu_count, processes, count);
	struct listing listing;

	if (result != AMDSMI_STATUS_SUCCESS || !room || (result = list(smi, &listing)))
		return result;
	for (struct sg_amdsmi_process *process = processes;
	     process < processes + sg_min(room, *count); process++)
		for (uint32_t i = 0; i < process->gpu_count && i < AMDSMI_MAX_DEVICES; i++)
			process->gpus[i].index =
				sg_smi_order_find(&listing.order, process->gpus[i].index);
	return result;
}

/* ---- Memory ---- */

typedef void report_fn(uint64_t address, int kind, uint64_t *bytes);

static void report(const struct amdsmi *smi, void *gpu, report_fn *figure, int kind,
                   uint64_t *bytes)
{
	uint64_t address;

	if (bytes && smi->amdsmi_get_gpu_bdf_id &&
	    smi->amdsmi_get_gpu_bdf_id(gpu, &address) == AMDSMI_STATUS_SUCCESS)
		figure(address, kind, bytes);
}

static uint64_t report_mib(const struct amdsmi *smi, void *gpu, report_fn *figure, uint64_t mib)
{
	uint64_t bytes = mib << MIB_BITS;

	report(smi, gpu, figure, AMDSMI_MEM_TYPE_VRAM, &bytes);
	return bytes >> MIB_BITS;
}

static int on_amdsmi_get_gpu_memory_total(const struct amdsmi *smi, void *gpu, int kind,
                                          uint64_t *bytes)
{
	int result = smi->amdsmi_get_gpu_memory_total(gpu, kind, bytes);

	if (result == AMDSMI_STATUS_SUCCESS)
		report(smi, gpu, sg_smi_report_total, kind, bytes);
	return result;
}

static int on_amdsmi_get_gpu_memory_usage(const struct amdsmi *smi, void *gpu, int kind,
                                          uint64_t *bytes)
{
	int result = smi->amdsmi_get_gpu_memory_usage(gpu, kind, bytes);

	if (result == AMDSMI_STATUS_SUCCESS)
		report(smi, gpu, sg_smi_report_used, kind, bytes);
	return result;
}

static int on_amdsmi_get_gpu_vram_usage(const struct amdsmi *smi, void *gpu,
                                        struct sg_amdsmi_usage *usage)
{
	int result = smi->amdsmi_get_gpu_vram_usage(gpu, usage);

	if (result == AMDSMI_STATUS_SUCCESS) {
		usage->total_mib =
			(uint32_t)report_mib(smi, gpu, sg_smi_report_total, usage->total_mib);
		usage->used_mib =
			(uint32_t)report_mib(smi, gpu, sg_smi_report_used, usage->used_mib);
	}
	return result;
}

static int on_amdsmi_get_gpu_vram_info(const struct amdsmi *smi, void *gpu,
                                       struct sg_amdsmi_vram *vram)
{
	int result = smi->amdsmi_get_gpu_vram_info(gpu, vram);
	struct sg_amdsmi_version version = {0};

	if (result != AMDSMI_STATUS_SUCCESS || !smi->amdsmi_get_lib_version ||
	    smi->amdsmi_get_lib_version(&version) != AMDSMI_STATUS_SUCCESS)
		return result;

	uint64_t *total_mib = version.major < SG_AMDSMI_FIRST_WITH_VENDOR_TEXT
	                              ? &((struct sg_amdsmi_old_vram *)vram)->total_mib
	                              : &vram->total_mib;

	*total_mib = report_mib(smi, gpu, sg_smi_report_total, *total_mib);
	return result;
}

#define SG_COPY_TYPE struct amdsmi
#define SG_COPY_OF "libamd_smi"

#define SG_COPY_NAME first_amdsmi
#include "api/smi/define_copy.h"

#define SG_COPY_NAME second_amdsmi
#include "api/smi/define_copy.h"

#undef SG_COPY_OF
#define SG_COPY_OF "libamd_smi_python" /* in the wheel amdsmi */

#define SG_COPY_NAME wheels_amdsmi
#include "api/smi/define_copy.h"
