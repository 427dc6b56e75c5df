#include "condor/slots.h"

#include <limits.h>

#include "condor/knobs.h"
#include "core/base/system.h"
#include "core/scheduler/ad.h"
#include "core/setup/affinity.h"
#include "util/cli.h"

#define MOST_NUMA_NODES 1024
#define HTCONDORS_SLOT_TYPES 10
#define BACKFILL_GETS_ONE_IN 8
#define WANTS_GPU "(TARGET.RequestGPUs ?: 0) > 0"
#define MAY_HAVE_GPU "($(SLOTGPU_GPU_SLOT_START))"

/* One slot type. Its part of the machine is `part` in `whole`. */
struct slot_type {
	struct sg_gpus cards;
	int count, part, whole;
	const char *start; /* or NULL */
};

struct writing {
	const struct sg_condor_slots *slots;
	struct sg_buffer *out;
	int types;
};

bool sg_condor_slots_name_cards(const struct sg_condor_slots *slots)
{
	return slots->layout != SG_AS_THEY_ARE || sg_gpus_mix_vendors(&slots->cards);
}

int sg_condor_slots_copies(const struct sg_condor_slots *slots, const struct sg_gpu *card)
{
	return !slots->shared.count || sg_gpus_find(&slots->shared, card->id) ? slots->shares : 1;
}

int sg_condor_slots_mib(const struct sg_condor_slots *slots, const struct sg_gpu *card)
{
	return (int)((sg_limits_cap_bytes(&slots->pilot_cap, card->memory_bytes)
	                      ?: card->memory_bytes) /
	             SG_MIB);
}

char *sg_condor_slots_ids(const struct sg_condor_slots *slots, const struct sg_gpus *cards,
                          const char *separator)
{
	struct sg_buffer ids = {0};
	char id[SG_ID_SIZE];

	SG_EACH_GPU(card, cards) {
		sg_cards_id(slots->node, card, slots->style, id);
		sg_buffer_add(&ids, "%s%s", ids.length ? separator : "", id);
	}
	return sg_or_die(sg_buffer_take(&ids));
}

static bool counts_memory(const struct sg_condor_slots *slots)
{
	return slots->layout == SG_BY_MEMORY || slots->shared.count;
}

static int sum_over(const struct sg_condor_slots *slots, const struct sg_gpus *cards,
                    int (*amount)(const struct sg_condor_slots *, const struct sg_gpu *))
{
	int sum = 0;

	SG_EACH_GPU(card, cards)
		sum += amount(slots, card);
	return sum;
}

/* The site's own START for that type has our checks by now, and is kept. */
static void write_start(const struct writing *writing, const char *start)
{
	SG_AUTO_FREE char *name = sg_text("SLOT_TYPE_%d_START", writing->types);

	sg_buffer_add(writing->out, "%s = ($(%s)) && %s\n", name,
	              sg_knobs_have(writing->slots->knobs, name) ? name : "START", start);
}

static void write_type(struct writing *writing, const struct slot_type *type)
{
	static const char *const resources[] = {"cpus", "disk", "swap"};
	const struct sg_condor_slots *slots = writing->slots;
	SG_AUTO_FREE char *ids =
		sg_condor_slots_ids(slots, &type->cards, "\" || " SG_CARD_ID " == \"");
	struct sg_buffer *out = writing->out;
	int number = ++writing->types;

	/* Before HTCondor 24, a resource with a constraint needs a line of its own. */
	sg_buffer_add(out, "SLOT_TYPE_%d @=end\n", number);
	for (size_t i = 0; i < SG_COUNT(resources); i++)
		sg_buffer_add(out, "    %s = %d/%d\n", resources[i], type->part, type->whole);
	if (!slots->mib_per_gpu)
		sg_buffer_add(out, "    memory = %d/%d\n", type->part, type->whole);
	else if (type->cards.count)
		sg_buffer_add(out, "    memory = %d\n", slots->mib_per_gpu * type->cards.count);
	else
		sg_buffer_add(out, "    memory = auto\n");
	if (counts_memory(slots))
		sg_buffer_add(out, "    " SG_AD_MEMORY " = %d\n",
		              sum_over(slots, &type->cards, sg_condor_slots_mib));
	sg_buffer_add(out, "    GPUs = %d",
	              sum_over(slots, &type->cards, sg_condor_slots_copies) / type->count);
	if (type->cards.count)
		sg_buffer_add(out, " : " SG_CARD_ID " == \"%s\"", ids);
	sg_buffer_add(out, "\n@end\nSLOT_TYPE_%d_PARTITIONABLE = %s\nNUM_SLOTS_TYPE_%d = %d\n",
	              number, slots->layout == SG_STATIC ? "false" : "true", number, type->count);
	if (type->start)
		write_start(writing, type->start);
}

static void write_each_card(struct writing *writing, int count, const char *start)
{
	const struct sg_gpus *cards = &writing->slots->cards;

	SG_EACH_GPU(card, cards)
		write_type(writing,
		           &(struct slot_type){{card, 1}, count, 1, cards->count * count, start});
}

static bool write_memory_resource(const struct sg_condor_slots *slots, struct sg_buffer *out,
                                  struct sg_error *error)
{
	SG_EACH_GPU(card, &slots->cards)
		if (!sg_condor_slots_mib(slots, card))
			return SG_FAIL(
				error,
				"no runtime tells the memory of the GPU %s; see `slotgpu doctor`",
				card->id);
	sg_buffer_add(out,
	              "\n# The cards' memory, in MiB.\nMACHINE_RESOURCE_" SG_AD_MEMORY " = %d\n"
	              "if defined MACHINE_RESOURCE_NAMES\n"
	              "    MACHINE_RESOURCE_NAMES = $(MACHINE_RESOURCE_NAMES) " SG_AD_MEMORY "\n"
	              "endif\n",
	              sum_over(slots, &slots->cards, sg_condor_slots_mib));
	return true;
}

/* A slot for each vendor among the cards. Together they get `part` in `whole` of the machine. */
static void write_by_vendor(struct writing *writing, const struct sg_gpus *cards, int part,
                            int whole, const char *start)
{
	SG_EACH_VENDOR(vendor) {
		struct slot_type type = {.count = 1, .whole = whole * cards->count, .start = start};

		SG_EACH_GPU(card, cards)
			if (card->vendor == vendor)
				sg_gpus_append(&type.cards, card);
		type.part = part * type.cards.count;
		if (type.cards.count)
			write_type(writing, &type);
		sg_gpus_free(&type.cards);
	}
}

static int count_cpus(int numa_node)
{
	sg_cpus cpus = {0};

	return sg_affinity_add_node(cpus, numa_node) ? CPU_COUNT_S(sizeof cpus, cpus) : 0;
}

/* Parts count half CPUs, and are written as fractions since HTCondor may count cores or threads. */
static bool write_numa_node(struct writing *writing, int numa_node, int all_cpus,
                            struct sg_error *error)
{
	SG_AUTO_GPUS struct sg_gpus local = {0};
	int cpus = count_cpus(numa_node), per_gpu = writing->slots->cpus_per_gpu;

	SG_EACH_GPU(card, &writing->slots->cards)
		if (card->numa_node == numa_node)
			sg_gpus_append(&local, card);

	int for_gpus = !local.count ? 0 : per_gpu ? 2 * per_gpu * local.count : cpus;

	if (for_gpus > 2 * cpus)
		return SG_FAIL(error,
		               "NUMA node %d has %d GPUs and only %d CPUs; lower --cpus-per-gpu",
		               numa_node, local.count, cpus);
	if (cpus)
		sg_buffer_add(writing->out, "# NUMA node %d\n", numa_node);
	if (for_gpus)
		write_by_vendor(writing, &local, for_gpus, 2 * all_cpus, MAY_HAVE_GPU);
	if (for_gpus < 2 * cpus)
		write_type(writing, &(struct slot_type){.count = 1,
		                                        .part = 2 * cpus - for_gpus,
		                                        .whole = 2 * all_cpus});
	return true;
}

static bool write_by_numa(struct writing *writing, struct sg_error *error)
{
	const struct sg_condor_slots *slots = writing->slots;
	int all_cpus = 0, all_mib = sg_ad_int(slots->knobs, "MEMORY",
	                                      sg_ad_int(slots->knobs, "DETECTED_MEMORY", INT_MAX));

	if (slots->mib_per_gpu * slots->cards.count >= all_mib)
		return SG_FAIL(
			error,
			"this node has %d GPUs and only %d MiB of RAM; lower --memory-per-gpu",
			slots->cards.count, all_mib);
	SG_EACH_GPU(card, &writing->slots->cards)
		if (!count_cpus(card->numa_node))
			return SG_FAIL(
				error,
				"the kernel names no CPUs that are local to the GPU %s; leave out --numa",
				card->id);
	for (int numa_node = 0; numa_node < MOST_NUMA_NODES; numa_node++)
		all_cpus += count_cpus(numa_node);
	for (int numa_node = 0; numa_node < MOST_NUMA_NODES; numa_node++)
		if (!write_numa_node(writing, numa_node, all_cpus, error))
			return false;
	return true;
}

static bool write_layout(struct writing *writing, struct sg_error *error)
{
	const struct sg_condor_slots *slots = writing->slots;
	struct sg_buffer *out = writing->out;

	sg_buffer_add(out,
	              "\n# The slots. They replace the one that the node had.\nNUM_SLOTS = 0\n");
	if (slots->layout == SG_STATIC || slots->layout == SG_BY_NUMA)
		sg_buffer_add(
			out,
			"if ! defined SLOTGPU_GPU_SLOT_START\n    SLOTGPU_GPU_SLOT_START = " WANTS_GPU
			"\nendif\n");
	if (slots->layout == SG_BY_NUMA)
		return write_by_numa(writing, error);
	if (slots->layout == SG_BY_MEMORY)
		write_each_card(writing, 1,
		                "(!(" WANTS_GPU
		                ") || TARGET.RequestGPUs == 1 && TARGET.Request" SG_AD_MEMORY
		                " > 0)");
	else if (slots->layout == SG_STATIC)
		write_each_card(writing, slots->shares, MAY_HAVE_GPU);
	else
		write_by_vendor(writing, &slots->cards, 1, 1, NULL);
	return true;
}

/*
 * HTCondor's own backfill slots offer only what owners have not claimed. So these are plain slots,
 * which get the copies of the cards that the inventory lists last.
 */
static void write_backfill(struct writing *writing)
{
	const struct sg_condor_slots *slots = writing->slots;
	char id[SG_ID_SIZE];

	sg_buffer_add(writing->out,
	              "\n# The owners' slot, and a backfill slot on each card.\nNUM_SLOTS = 0\n"
	              "SLOT_TYPE_%d = cpus=auto, memory=auto, disk=auto, swap=auto, GPUs=%d\n"
	              "SLOT_TYPE_1_PARTITIONABLE = true\nNUM_SLOTS_TYPE_1 = 1\n",
	              ++writing->types, slots->cards.count * slots->shares);
	SG_EACH_GPU(card, &slots->cards) {
		int number = ++writing->types, whole = BACKFILL_GETS_ONE_IN * slots->cards.count;

		sg_cards_id(slots->node, card, slots->style, id);
		sg_buffer_add(
			writing->out,
			"SLOT_TYPE_%d @=end\n    cpus = $(SLOTGPU_BACKFILL_CPUS:1)\n"
			"    memory = $(SLOTGPU_BACKFILL_MEMORY:1/%d)\n    disk = 1/%d\n    swap = 1/%d\n"
			"    GPUs = 1 : " SG_CARD_ID " == \"%s\"\n@end\n"
			"SLOT_TYPE_%d_PARTITIONABLE = false\nNUM_SLOTS_TYPE_%d = 1\n"
			"SLOT_TYPE_%d_STARTD_ATTRS = BackfillSlot\nSLOT_TYPE_%d_BackfillSlot = true\n",
			number, whole, whole, whole, id, number, number, number, number);
	}
}

bool sg_condor_slots_write(const struct sg_condor_slots *slots, struct sg_buffer *out,
                           struct sg_error *error)
{
	bool names_cards = sg_condor_slots_name_cards(slots);
	struct writing writing = {slots, out, 0};

	if ((counts_memory(slots) && !write_memory_resource(slots, out, error)) ||
	    (names_cards && !write_layout(&writing, error)))
		return false;
	if (slots->has_backfill)
		write_backfill(&writing);
	if (writing.types > HTCONDORS_SLOT_TYPES)
		sg_buffer_add(out, "MAX_SLOT_TYPES = %d\n", writing.types);
	return true;
}
