/* Finds ROCr's own device memory among its calls to the kernel, for job/memory/overhead.h. */
#include <linux/ioctl.h>

#include "api/hsa/runtime.h"
#include "core/gpu/amd.h"
#include "hook/patch.h"
#include "hook/walk.h"
#include "job/memory/chunks.h"
#include "job/memory/overhead.h"

/* What ROCr takes for itself: code, a cache of freed chunks, and from ROCm 6 on, scratch. */
#define CONTEXT_BYTES (6 * SG_MIB)
#define SCRATCH_BYTES (140 * SG_MIB)

/* From the kernel's kfd_ioctl.h, which older systems lack. */
struct kfd_allocation {
	uint64_t address, bytes, handle, offset;
	uint32_t gpu_id, flags;
};

#define ALLOCATE_MEMORY _IOWR('K', 0x16, struct kfd_allocation)
#define FREE_MEMORY _IOW('K', 0x17, uint64_t)
#define ON_CARD 1

/* Written only while ROCr starts. */
static struct node {
	uint32_t gpu_id;
	struct sg_card *card;
	_Atomic uint64_t scratch_bytes; /* the allowance's part that only scratch may use */
} nodes[SG_MAX_GPUS];
static atomic_int node_count;

static uint64_t scratch_bytes(void)
{
	return real_hsa_amd_vmem_handle_create ? SCRATCH_BYTES : 0;
}

uint64_t sg_hsa_context_bytes(void)
{
	return sg_quota_context_bytes(CONTEXT_BYTES + scratch_bytes());
}

static struct node *find(uint32_t gpu_id)
{
	for (struct node *node = nodes, *end = nodes + node_count; node < end; node++)
		if (node->gpu_id == gpu_id)
			return node;
	return NULL;
}

static __attribute__((noinline)) int allocate(int fd, unsigned long request,
                                              struct kfd_allocation *asked)
{
	struct node *node = asked->flags & ON_CARD ? find(asked->gpu_id) : NULL;

	if (!node)
		return sg_real_ioctl(fd, request, asked);

	/* A queue needs the scratch and some small pieces, and HIP crashes when it gets none. */
	bool is_scratch = asked->bytes == scratch_bytes();
	struct sg_overhead_request overhead = {.card = node->card,
	                                       .bytes = asked->bytes,
	                                       .may_refuse = !is_scratch &&
	                                                     asked->bytes > SG_CHUNK_BYTES};

	if (is_scratch)
		sg_overhead_allow(node->card, (int64_t)atomic_exchange(&node->scratch_bytes, 0));
	if (!sg_overhead_reserve(&overhead)) {
		errno = ENOMEM;
		return -1;
	}

	struct sg_room_request room = {node->card, asked->bytes, .is_in_driver = true};
	int result;

	while ((result = sg_real_ioctl(fd, request, asked)) != 0 && errno == ENOMEM &&
	       sg_room_waits(&room))
		;
	sg_room_end(&room);
	if (result == 0)
		sg_overhead_commit(&overhead, asked->handle, asked->handle);
	else
		sg_overhead_cancel(&overhead);
	return result;
}

/* The kernel reads 32 bits of the request. */
static int on_ioctl(int fd, unsigned long request, void *argument)
{
	if ((uint32_t)request == FREE_MEMORY && sg_overhead_may_have(*(uint64_t *)argument))
		return sg_overhead_free(*(uint64_t *)argument, fd, request, argument);
	if ((uint32_t)request == ALLOCATE_MEMORY && !sg_quota_open_calls)
		return allocate(fd, request, argument);
	return sg_real_ioctl(fd, request, argument);
}

static void add_node(uint32_t gpu_id, const char *pci)
{
	struct sg_card *card = sg_cards();
	uint64_t bytes = sg_hsa_context_bytes(), kept = sg_min(bytes, scratch_bytes());

	while (card && strcmp(card->gpu.pci, pci) != 0)
		card = card->next;
	if (!card || find(gpu_id) || node_count == SG_MAX_GPUS)
		return;
	sg_overhead_allow(card, (int64_t)(bytes - kept));
	nodes[node_count] = (struct node){gpu_id, card, kept};
	node_count++;
}

static void *replace_ioctl(const void *unused, const char *name, void *current)
{
	(void)unused, (void)current;
	return strcmp(name, "ioctl") == 0 ? on_ioctl : NULL;
}

/* Before ROCm 6.3, the calls to the kernel are in a library of their own. */
static int patch_if_rocr(struct dl_phdr_info *info, size_t size, void *unused)
{
	struct sg_object object;

	(void)size, (void)unused;
	if (sg_object_from_info(&object, info) &&
	    (object.base == sg_libhsa.base || sg_object_is(&object, "libhsakmt")))
		sg_patch_slots(&object, replace_ioctl, NULL);
	return 0;
}

void sg_hsa_overhead_start(void)
{
	SG_KEEP_ERRNO;

	sg_amd_each_kfd_id(add_node);
	if (node_count && sg_overhead_prepare())
		sg_walk(patch_if_rocr, NULL);
}
