#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/config/policy.h"
#include "core/gpu/container.h"
#include "core/setup/slot.h"
#include "query/node.h"
#include "query/runtime_devices.h"
#include "util/amount.h"
#include "util/cli.h"
#include "util/layout.h"
#include "util/table.h"

/* What the slots on one GPU ask of it, in sum. */
struct demand {
	int slots, uncapped_slots;
	uint64_t cap_bytes, cap_ppm; /* the second serves where the card's size is not known */
};

struct check {
	struct sg_node node;
	struct sg_site site;
	struct sg_table table;
	struct demand *demands; /* for each of the site's GPUs */
	int problems;
};

static bool check_whole(const struct sg_site *site, const struct sg_gpu *gpu,
                        struct sg_error *error)
{
	return !sg_layout_is_split(&site->gpus, gpu) ||
	       SG_FAIL(error,
	               "the GPU %s is split into MIG instances; name those, from `slotgpu list`",
	               gpu->id);
}

/* Returns whether the slot works. `gpus` starts empty. */
static bool resolve_slot(const struct sg_site *site, const struct sg_runtime_query *query,
                         const struct sg_map_slot *slot, struct sg_gpus *gpus,
                         struct sg_error *error)
{
	if (!slot->gpus && sg_limits_any(&slot->limits))
		return true;
	if (!sg_site_slot_gpus(site, slot, gpus, error))
		return false;
	SG_EACH_GPU(gpu, gpus)
		if (!sg_node_check_opencl(query, gpu, error) || !check_whole(site, gpu, error))
			return SG_FAIL_IN(error, "%s:%d: ", site->map.path, slot->line);
	return true;
}

void sg_map_set_node(struct sg_site *site, const struct sg_gpus *node, bool is_complete)
{
	site->is_complete = is_complete;
	sg_gpus_append_all(&site->gpus, node);
	if (!is_complete && !sg_map_complete_node(&site->map, &site->gpus))
		sg_or_die(NULL);
}

void sg_map_verify(const struct sg_site *site, const struct sg_runtime_query *query,
                   struct sg_strings *problems)
{
	struct sg_error error;

	for (const struct sg_map_slot *slot = site->map.slots; slot; slot = slot->hh.next) {
		SG_AUTO_GPUS struct sg_gpus gpus = {0};

		if (!resolve_slot(site, query, slot, &gpus, &error))
			SG_APPEND(problems, sg_text("%s", error.text));
	}
	if (problems->count)
		return;
	SG_EACH_GPU(recorded, &site->map.inventory)
		if (!sg_gpus_find(&site->gpus, recorded->id))
			SG_APPEND(problems,
			          sg_text("%s: the GPU %s was on this node and is gone; if that is "
			                  "intended, write the map again",
			                  site->map.path, recorded->id));
}

static void report(struct check *check, const char *problem)
{
	sg_complain("%s", problem);
	check->problems++;
}

static void add_row(struct check *check, const struct sg_map_slot *slot, const char *gpus)
{
	const struct sg_limits *limits = &slot->limits;
	char memory[SG_AMOUNT_SIZE] = "", time[SG_AMOUNT_SIZE] = "", weight[SG_AMOUNT_SIZE] = "";

	if (limits->memory_bytes)
		sg_size_format(limits->memory_bytes, memory);
	if (limits->memory_ppm)
		sg_percent_format(limits->memory_ppm, memory);
	if (limits->weight)
		SG_FORMAT(weight, "%u", limits->weight);
	if (limits->time_ppm)
		sg_percent_format(limits->time_ppm, time);
	sg_table_add(&check->table, "%s", slot->name);
	sg_table_add(&check->table, "%s", memory);
	sg_table_add(&check->table, "%s", weight);
	sg_table_add(&check->table, "%s", time);
	sg_table_add(&check->table, "%s%s", gpus,
	             sg_limits_are_backfill(limits) ? " (backfill)" : "");
}

static void add_demand(struct demand *demand, const struct sg_limits *limits,
                       const struct sg_gpu *gpu)
{
	demand->slots++;
	demand->uncapped_slots += !limits->memory_bytes && !limits->memory_ppm;
	demand->cap_bytes += sg_limits_cap_bytes(limits, gpu->memory_bytes);
	demand->cap_ppm += limits->memory_ppm;
}

static void tabulate_slot(struct check *check, const struct sg_map_slot *slot)
{
	SG_AUTO_GPUS struct sg_gpus gpus = {0};
	struct sg_error error;

	if (!resolve_slot(&check->site, &check->node.query, slot, &gpus, &error))
		return;
	SG_EACH_GPU(gpu, &gpus) {
		const struct sg_gpu *known = sg_gpus_find(&check->site.gpus, gpu->id);

		if (known)
			add_demand(&check->demands[known - check->site.gpus.at], &slot->limits,
			           known);
	}

	SG_AUTO_FREE char *text = sg_gpus_ids(&gpus);

	add_row(check, slot, gpus.count || slot->gpus ? text : "as HTCondor assigns");
}

static void check_cards(struct check *check)
{
	struct sg_error error;

	SG_EACH_GPU(gpu, &check->site.gpus) {
		int slots = check->demands[gpu - check->site.gpus.at].slots;

		if ((slots && !sg_node_check_usable(&check->node, gpu, &error)) ||
		    (slots > 1 &&
		     !sg_runtime_devices_check_sharing(&check->node.query, gpu, &error)))
			report(check, error.text);
	}
}

static void note_replaced_cards(const struct sg_site *site)
{
	SG_EACH_GPU(recorded, &site->map.inventory) {
		const struct sg_gpu *live = sg_gpus_find(&site->gpus, recorded->id);

		if (live && live->uuid[0] && recorded->uuid[0] &&
		    !sg_same_word(live->uuid, recorded->uuid))
			printf("note: the card at %s was replaced, which needs no change\n",
			       live->id);
	}
}

static void note_shared_card(const struct demand *demand, const struct sg_gpu *gpu)
{
	uint64_t size = gpu->memory_bytes;

	printf("note: %d slots share the GPU %s", demand->slots, gpu->id);
	if (demand->uncapped_slots)
		printf(", %d of them with no memory cap", demand->uncapped_slots);
	if (size && demand->cap_bytes > size)
		printf("; it is oversubscribed by %.0f MiB: the caps add up to %.0f%% of it",
		       (double)(demand->cap_bytes - size) / SG_MIB,
		       100 * (double)demand->cap_bytes / (double)size);
	else if (!size && demand->cap_ppm > SG_WHOLE)
		printf("; it is oversubscribed: the caps add up to %.0f%% of it",
		       100 * (double)demand->cap_ppm / SG_WHOLE);
	putchar('\n');
}

static void note_sharing(const struct check *check)
{
	SG_EACH_GPU(gpu, &check->site.gpus) {
		const struct demand *demand = &check->demands[gpu - check->site.gpus.at];

		if (demand->slots > 1)
			note_shared_card(demand, gpu);
		else if (!demand->slots && !check->problems && !sg_container_lacks(gpu) &&
		         !sg_layout_is_split(&check->site.gpus, gpu))
			printf("note: no slot has the GPU %s\n", gpu->id);
	}
}

static void check_loaded(struct check *check)
{
	SG_AUTO_STRINGS struct sg_strings problems = {0};

	sg_node_load(&check->node);
	sg_map_set_node(&check->site, &check->node.all, check->node.scope.is_complete);
	check->demands =
		sg_or_die(calloc((size_t)check->site.gpus.count + 1, sizeof *check->demands));
	for (const struct sg_map_slot *slot = check->site.map.slots; slot; slot = slot->hh.next)
		tabulate_slot(check, slot);
	sg_map_verify(&check->site, &check->node.query, &problems);
	SG_EACH(problem, &problems)
		report(check, *problem);
	check_cards(check);
	note_replaced_cards(&check->site);
	if (check->site.map.doubt[0])
		sg_complain("%s", check->site.map.doubt);
	if (check->table.count)
		sg_table_print(&check->table);
	note_sharing(check);
	free(check->demands);
}

int sg_map_check(const char *path)
{
	static const char *const headings[] = {"SLOT", ">MEMORY", ">WEIGHT", ">LIMIT", "GPUS"};
	struct check check = {.table = {.headings = headings, .columns = SG_COUNT(headings)}};
	const struct sg_map *map = &check.site.map;
	struct sg_policy policy;
	struct sg_error error;
	bool exists;

	if (!sg_map_load(&check.site.map, path, &error)) {
		report(&check, error.text);
	} else if (!map->slots && !map->inventory.count) {
		sg_error_set(&error, "%s %s; write a map with `slotgpu map -o %s`", path,
		             map->exists ? "has no slots" : "does not exist", path);
		report(&check, error.text);
	} else {
		check_loaded(&check);
	}
	if (!sg_policy_load(&policy, sg_policy_path(environ), NULL, &exists, &error))
		report(&check, error.text);
	if (!check.problems)
		printf("ok: %u slot%s\n", HASH_COUNT(map->slots),
		       HASH_COUNT(map->slots) == 1 ? "" : "s");
	sg_site_free(&check.site);
	sg_node_free(&check.node);
	return check.problems ? SG_EXIT_FAILURE : SG_EXIT_OK;
}
