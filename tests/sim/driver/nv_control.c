/*
 * The driver's control commands: questions about the node and its GPUs.
 *
 * The structs name only the fields that are answered. Any other command succeeds
 * and leaves its parameters as they were, which the libraries read as "none".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ledger.h"
#include "nv.h"

enum {
	/* Addressed to the driver. */
	BUILD_VERSION = 0x101,
	BUILD_VERSION_INLINE = 0x13e,
	ATTACHED_IDS = 0x201,
	ID_INFO_OLD = 0x202,
	DEVICE_MASK = 0x204,
	ID_INFO = 0x205,
	PROBED_IDS = 0x214,
	ATTACH_MANY = 0x215,
	PCI_ADDRESS = 0x21b,
	UUID_OF_ID = 0x275,
	ACTIVE_DEVICES = 0x288,
	ATTACH_ONE = 0x289,
	MEMORY_KIND = 0xd01,

	/* Addressed to one GPU. */
	SUBDEVICE_COUNT = 0x800280,
	CLASS_LIST = 0x800292,
	NAME = 0x20800110,
	CLUSTER_MASK_OLD = 0x20800137,
	CORE_MASK_OLD = 0x20800138,
	OWN_ID = 0x20800142,
	OWN_UUID = 0x2080014a,
	ENGINE_LIST = 0x20800170,
	COMPUTE_FACTS = 0x20801201,
	ZCULL_INFO = 0x20801206,
	SM_ORDER = 0x2080121b,
	CLUSTER_MASK = 0x2080122a,
	CORE_MASK = 0x2080122b,
	MEMORY_FACTS = 0x20801303,
	ARCHITECTURE = 0x20801701,
	PCI_IDS = 0x20801801,
	BUS_FACTS = 0x20801823,
	COPY_ENGINE_CAPS = 0x20802a0a,
	CHIP_LAYOUT = 0x20803801,
	SOURCE_MASK = 0x20809001, /* of clocks */
	CLOCK_MASK = 0x20809009,
	CLOCK_SOURCES = 0x20809064,
	CLOCK_RATES = 0x2080a026,
};

#define SHORTEST_TEXT_FIELD 64
#define NO_ID UINT32_MAX
#define EVERY_ID 0xffff
#define ID_LIST_LENGTH 32

/* Returns the length with the terminator. */
static uint32_t give_text(char *to, const char *text)
{
	return snprintf(to, SHORTEST_TEXT_FIELD, "%s", text) + 1;
}

/* ---- The driver and its list of GPUs ---- */

/* Only GPUs whose device file the process could open get attached. */
static bool attached[MAX_GPUS];

struct build_version {
	uint32_t string_size;
	char *version, *branch, *title;
};

static void build_version(struct build_version *p)
{
	p->string_size = SHORTEST_TEXT_FIELD;
	if (p->version) { /* the first call only asks for the size */
		give_text(p->version, NV_DRIVER_VERSION);
		give_text(p->branch, "rel/gpu_drv/r595/r595_00-1");
		give_text(p->title, "gpusim");
	}
}

static void attach(const uint32_t *ids, size_t count)
{
	const struct gpu *gpu;

	for (size_t i = 0; i < count && ids[i] != NO_ID; i++)
		for (int index = 0; (gpu = gpu_by_index(NVIDIA, index)); index++)
			if (ids[i] == EVERY_ID || ids[i] == gpu->driver_id)
				attached[index] = true;
}

static void list_ids(uint32_t *ids, uint32_t size, bool only_attached)
{
	const struct gpu *gpu;
	const size_t two_lists = 2 * ID_LIST_LENGTH * sizeof *ids; /* the second: excluded GPUs */

	memset(ids, 0xff, size < two_lists ? size : two_lists);
	for (int index = 0; (gpu = gpu_by_index(NVIDIA, index)); index++)
		if (attached[index] || !only_attached)
			*ids++ = gpu->driver_id;
}

struct active_devices {
	uint32_t count;
	struct active_device {
		uint32_t id, mig_gpu_instance, mig_compute_instance;
	} list[];
};

static void active_devices(struct active_devices *p)
{
	const struct gpu *gpu;

	p->count = 0;
	for (int index = 0; (gpu = gpu_by_index(NVIDIA, index)); index++)
		if (attached[index])
			p->list[p->count++] = (struct active_device){gpu->driver_id, NO_ID, NO_ID};
}

static void device_mask(uint32_t *mask)
{
	*mask = 0;
	for (int index = 0; gpu_by_index(NVIDIA, index); index++)
		*mask |= 1u << index;
}

/* ---- Identity ---- */

struct id_info {
	uint32_t id, flags, device, subdevice;
	struct id_info_tail {
		uint32_t sli, board, instance;
		int32_t memory_numa_node;
	} tail;
};

struct old_id_info {
	uint32_t id, flags, device, subdevice;
	char *name;
	struct id_info_tail tail;
};

static struct id_info_tail id_info_tail(const struct gpu *gpu)
{
	return (struct id_info_tail){
		.board = gpu->driver_id, .instance = gpu->index, .memory_numa_node = -1};
}

struct pci_address {
	uint32_t id, domain;
	uint16_t bus, slot;
};

#define UUID_AS_BYTES 2

struct uuid_of_id {
	uint32_t id, flags;
	char uuid[256];
	uint32_t length;
};

struct own_uuid {
	uint32_t unused, flags, length;
	char uuid[256];
};

/* Returns its length. */
static uint32_t give_uuid(const struct gpu *gpu, uint32_t flags, char *to)
{
	if (!(flags & UUID_AS_BYTES))
		return give_text(to, gpu->uuid);
	uuid_bytes(gpu->uuid, (unsigned char *)to);
	return 16;
}

/* Commands that name their GPU in the first word of the parameters. */
static void describe_by_id(uint32_t command, void *params)
{
	const struct gpu *gpu = gpu_by_driver_id(NVIDIA, *(uint32_t *)params);
	struct id_info *info = params;
	struct old_id_info *old_info = params;
	struct pci_address *address = params;
	struct uuid_of_id *uuid = params;

	if (!gpu)
		return;
	switch (command) {
	case ID_INFO:
		*info = (struct id_info){gpu->driver_id, info->flags, gpu->index, 0,
		                         id_info_tail(gpu)};
		break;
	case ID_INFO_OLD:
		*old_info = (struct old_id_info){gpu->driver_id, old_info->flags,  gpu->index, 0,
		                                 old_info->name, id_info_tail(gpu)};
		break;
	case PCI_ADDRESS:
		*address = (struct pci_address){gpu->driver_id, gpu->domain, gpu->bus, 0};
		break;
	case UUID_OF_ID:
		uuid->length = give_uuid(gpu, uuid->flags, uuid->uuid);
		break;
	}
}

/* ---- Facts: lists of keys whose values we fill in ---- */

struct fact {
	uint32_t key, value;
};

struct facts {
	uint32_t count;
	struct fact list[];
};

struct facts_elsewhere {
	uint32_t count;
	struct fact *list;
};

static void answer(struct fact *asked, uint32_t count, const struct fact *known, size_t known_count,
                   uint32_t otherwise)
{
	for (uint32_t i = 0; i < count; i++) {
		asked[i].value = otherwise;
		for (size_t k = 0; k < known_count; k++)
			if (known[k].key == asked[i].key)
				asked[i].value = known[k].value;
	}
}

static void compute_facts(struct facts_elsewhere *p)
{
	static const struct fact known[] = {
		{0x0a, 4},     /* register banks */
		{0x0b, 512},   /* registers in a bank */
		{0x0c, 0x900}, /* compute capability 9.0 */
		{0x0d, 64},    /* warps in an SM */
		{0x0e, 32},    /* threads in a warp */
		{0x13, 4},     /* schedulers in an SM */
		{0x1d, 256},   /* cores */
		{0x20, 2},     /* SMs in a TPC */
		{0x2c, 64},    /* subcontexts */
	};

	answer(p->list, p->count, known, COUNT(known),
	       1); /* the rest count units, and get divided by */
}

/* A number from the environment. */
static int setting(const char *name, int otherwise)
{
	const char *text = getenv(name);

	return text && *text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* The heap is what is left of the RAM once the driver and the firmware have taken theirs. */
static void memory_facts(const struct gpu *gpu, struct facts *p)
{
	const uint32_t total = GPU_MEMORY / KIB, bar = 32 * GIB / KIB;
	const uint32_t ram = total + setting("RIG_RESERVED_MIB", 0) * KIB;
	const struct fact known[] = {
		{0x07, ram},
		{0x08, ram},
		{0x09, total},
		{0x20, total}, /* RAM, all, heap, usable */
		{0x16, memory_available(gpu) / KIB},
		{0x05, bar},
		{0x1d, bar},      /* PCI window: size, available */
		{0x0b, 5120},     /* bus width */
		{0x1b, 50 * MIB}, /* L2 cache */
		{0x10, 0},
		{0x11, 0},
		{0x15, 0},
		{0x1e, 0}, /* nothing is reserved, */
		{0x33, 0},
		{0x34, 0}, /* or protected */
		{0x17, 0},
		{0x18, 0},
		{0x24, 0},
		{0x36, 0},                                 /* the memory is on the card and works */
		{0x3a, 0},                                 /* it is not coherent with the CPU's */
		{0x3b, setting("RIG_CARD_NUMA_NODE", -1)}, /* a GH200's is a NUMA node */
	};

	answer(p->list, p->count, known, COUNT(known), 1);
}

static void bus_facts(const struct gpu *gpu, struct facts *p)
{
	const struct fact known[] = {
		{0x00, 3 /* PCI Express */}, {0x0f, gpu->bus}, {0x2c, gpu->domain}};

	answer(p->list, p->count, known, COUNT(known), 0);
}

/* ---- The chip: one cluster (GPC) of one TPC of two SMs, to keep contexts small ---- */

struct list {
	uint32_t count, items[];
};

static void give_list(struct list *p, const uint32_t *items, size_t count)
{
	p->count = count;
	memcpy(p->items, items, count * sizeof *items);
}

static const uint32_t classes[] = {
	0x2080, /* subdevice */
	0xcbc0,
	0xc8b5,
	0xcb97, /* compute, copy and 3D engines */
	NV_CLASS_CHANNEL,
	0xa06c,
	0x9067, /* with group and shared context */
	0xc661,
	0xc361, /* doorbell pages */
	NV_CLASS_DEVICE_MEMORY,
	0x3e,
	0x50a0,
	0x70,
	0x71,
	0xf1,
	0xf8,   /* kinds of memory */
	0x90f1, /* address space */
	0x83de, /* debugger */
	0x503b,
	0x503c, /* peer access */
};

static const uint32_t engine_kinds[] = {1 /* compute */, 9, 10, 11, 12 /* for copying */};

struct copy_engine_caps {
	uint8_t caps[64][2];
	uint64_t present;
};

static void copy_engine_caps(struct copy_engine_caps *p)
{
	memset(p->caps, 0x0f, 2 * sizeof p->caps[0]);
	p->present = 3;

	/* The first two belong to the compute engine. With only those, libcuda copies by kernel. */
	if (nv_keeps_bytes()) {
		p->caps[2][0] = 0x64;
		p->caps[3][0] = 0x68;
		p->present = 15;
	}
}

struct sm_order {
	struct {
		uint16_t cluster, tpc, sm_in_tpc, unused[6];
	} sms[512];
	uint16_t sm_count, tpc_count;
	uint64_t unused[2];
};

static void sm_order(struct sm_order *p, uint32_t size)
{
	if (size != sizeof *p) /* the older NVML has another layout, and does without */
		return;
	p->sm_count = 2;
	p->tpc_count = 1;
	p->sms[1].sm_in_tpc = 1;
}

enum { ASK_CLUSTER_COUNT = 1, ASK_CLUSTER_NUMBER = 2, ASK_PIPE_MASK = 6, ASK_PIPE_IDS = 7 };

struct chip_layout {
	uint16_t count, unused[3];
	struct {
		uint16_t question, unused;
		uint32_t status, words[3];
	} list[];
};

static void chip_layout(struct chip_layout *p)
{
	for (int i = 0; i < p->count; i++) {
		uint16_t question = p->list[i].question;

		if (question == ASK_CLUSTER_COUNT || question == ASK_PIPE_MASK ||
		    question == ASK_PIPE_IDS)
			p->list[i].words[0] = 1;
		else /* word 0 names a cluster; all that remain but its number are masks of its
		        parts */
			p->list[i].words[1] = question != ASK_CLUSTER_NUMBER;
	}
}

/* ---- Clocks. cudart 12 will not start without them; the layouts were found by trial. ---- */

enum { CORE_CLOCK = 1, MEMORY_CLOCK = 4 };

struct clock_sources {
	uint32_t unused, count;
	struct {
		uint32_t clock, source, unused, percent;
	} list[];
};

static void clock_sources(struct clock_sources *p)
{
	for (uint32_t i = 0; i < p->count; i++) {
		p->list[i].source = p->list[i].clock;
		p->list[i].percent = 100;
	}
}

struct clock_rates {
	uint32_t unused[4], count;
	struct {
		uint32_t source, unused, khz, unused_too;
	} list[];
};

static void clock_rates(struct clock_rates *p)
{
	for (uint32_t i = 0; i < p->count; i++)
		p->list[i].khz = p->list[i].source == MEMORY_CLOCK ? 2619000 : 1980000;
}

/* ---- Dispatch. Answers of a word or two are written in place. ---- */

static bool control_driver(uint32_t command, void *params, uint32_t size)
{
	uint32_t *word = params;

	switch (command) {
	case BUILD_VERSION:
		build_version(params);
		break;
	case BUILD_VERSION_INLINE:
		give_text(params, NV_DRIVER_VERSION);
		break;
	case PROBED_IDS:
		list_ids(params, size, false);
		break;
	case ATTACHED_IDS:
		list_ids(params, size, true);
		break;
	case ATTACH_MANY:
		attach(params, ID_LIST_LENGTH);
		break;
	case ATTACH_ONE:
		attach(params, 1);
		break;
	case ACTIVE_DEVICES:
		active_devices(params);
		break;
	case DEVICE_MASK:
		device_mask(params);
		break;
	case MEMORY_KIND:
		word[2] = 3;
		break; /* registers, which need no cache care */
	case ID_INFO:
	case ID_INFO_OLD:
	case PCI_ADDRESS:
	case UUID_OF_ID:
		describe_by_id(command, params);
		break;
	default:
		return false;
	}
	return true;
}

static bool control_gpu(const struct gpu *gpu, uint32_t command, void *params, uint32_t size)
{
	struct own_uuid *uuid = params;
	uint32_t *word = params;

	switch (command) {
	case OWN_ID:
		word[0] = gpu->driver_id;
		break;
	case OWN_UUID:
		uuid->length = give_uuid(gpu, uuid->flags, uuid->uuid);
		break;
	case NAME:
		give_text((char *)&word[1], "Simulated H100");
		break;
	case CLASS_LIST:
		give_list(params, classes, COUNT(classes));
		break;
	case ENGINE_LIST:
		give_list(params, engine_kinds, nv_keeps_bytes() ? COUNT(engine_kinds) : 3);
		break;
	case COPY_ENGINE_CAPS:
		copy_engine_caps(params);
		break;
	case COMPUTE_FACTS:
		compute_facts(params);
		break;
	case MEMORY_FACTS:
		memory_facts(gpu, params);
		break;
	case BUS_FACTS:
		bus_facts(gpu, params);
		break;
	case SM_ORDER:
		sm_order(params, size);
		break;
	case CHIP_LAYOUT:
		chip_layout(params);
		break;
	case SOURCE_MASK:
		word[0] = CORE_CLOCK | MEMORY_CLOCK;
		break;
	case CLOCK_MASK:
		word[1] = CORE_CLOCK | MEMORY_CLOCK;
		break;
	case CLOCK_SOURCES:
		clock_sources(params);
		break;
	case CLOCK_RATES:
		clock_rates(params);
		break;
	case SUBDEVICE_COUNT:
	case CLUSTER_MASK_OLD:
		word[0] = 1;
		break;
	case CLUSTER_MASK:
		word[4] = 1;
		break;
	case CORE_MASK:
	case CORE_MASK_OLD:
	case ZCULL_INFO:
		word[1] = 1;
		break;
	case ARCHITECTURE:
		word[0] = 0x180; /* Hopper */
		word[1] = 0;     /* its first chip */
		word[2] = 0xa1;  /* revision */
		break;
	case PCI_IDS:
		word[0] = NV_PCI_DEVICE << 16 | NV_PCI_VENDOR;
		word[1] = 0x16c1 << 16 | NV_PCI_VENDOR; /* subsystem */
		word[3] = NV_PCI_DEVICE;
		break;
	default:
		return false;
	}
	return true;
}

void nv_control(const struct gpu *gpu, uint32_t command, void *params, uint32_t size)
{
	if (!control_driver(command, params, size) &&
	    !nv_control_processes(gpu, command, params, size) &&
	    !(gpu && control_gpu(gpu, command, params, size)))
		trace("unanswered control %#x of %u bytes", command, size);
}
