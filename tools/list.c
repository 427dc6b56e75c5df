/* slotgpu list: one row for each GPU, with every name that it goes by. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "core/base/text.h"
#include "core/gpu/limits.h"
#include "query/node.h"
#include "query/runtime_devices.h"
#include "records/node_cards.h"
#include "util/cli.h"
#include "util/json.h"
#include "util/table.h"

/* The GPU's index in the API, or SG_UNKNOWN. */
static int index_in(const struct sg_runtime_query *query, enum sg_api api, const struct sg_gpu *gpu)
{
	const struct sg_runtime_device *found = sg_runtime_devices_find(query, api, gpu);

	return found ? found->index : SG_UNKNOWN;
}

static void add_index(struct sg_table *table, int index)
{
	sg_table_add_number(table, index == SG_UNKNOWN ? NAN : (double)index, 0, "");
}

static json_t *describe_index(int index)
{
	return index == SG_UNKNOWN ? json_null() : json_integer(index);
}

/* Inside a job, its own number counts from 0. */
static int number_on_node(const struct sg_node *node, const struct sg_gpu *gpu)
{
	const struct sg_gpu *card = sg_gpus_find(&node->all, gpu->id);

	return card ? card->number : SG_UNKNOWN;
}

static void add_row(struct sg_table *table, const struct sg_node *node, const struct sg_gpu *gpu)
{
	const struct sg_runtime_query *query = &node->query;
	char device[SG_DEVICE_FILE_SIZE];

	sg_gpu_device_file(gpu, device);
	add_index(table, gpu->number);
	sg_table_add(table, "%s", gpu->model);
	if (gpu->memory_bytes)
		sg_table_add(table, "%" PRIu64 " MiB", gpu->memory_bytes / SG_MIB);
	else
		sg_table_add(table, "%s", "");
	sg_table_add(table, "%s", gpu->pci);
	sg_table_add(table, "%s", gpu->uuid);
	sg_table_add(table, "%s", gpu->vendor == SG_OPENCL ? gpu->id : device);
	add_index(table, gpu->numa_node);
	SG_EACH_API(api)
		add_index(table, index_in(query, api, gpu));
	if (node->scope.is_job)
		add_index(table, number_on_node(node, gpu));
}

static json_t *describe(const struct sg_node *node, const struct sg_gpu *gpu)
{
	const struct sg_runtime_query *query = &node->query;
	json_t *indices = sg_or_die(json_object());
	char device[SG_DEVICE_FILE_SIZE];

	sg_gpu_device_file(gpu, device);
	SG_EACH_API(api)
		json_object_set_new(indices, sg_runtimes[api]->word,
		                    describe_index(index_in(query, api, gpu)));
	return sg_or_die(json_pack(
		"{so so ss so so so so so so so so}", "number", describe_index(gpu->number), "id",
		sg_json_text(gpu->id), "vendor", sg_vendor(gpu->vendor)->word, "name",
		sg_json_text(gpu->model), "memory_bytes",
		gpu->memory_bytes ? json_integer((json_int_t)gpu->memory_bytes) : json_null(),
		"pci", sg_json_text(gpu->pci), "uuid", sg_json_text(gpu->uuid), "device_file",
		sg_json_text(device), "numa_node", describe_index(gpu->numa_node), "index", indices,
		"node_number", describe_index(number_on_node(node, gpu))));
}

/* OpenCL's CPUs and accelerators, which a slot can name too. */
static void find_other_devices(const struct sg_node *node, struct sg_gpus *others)
{
	char id[SG_ID_SIZE];

	for (size_t i = 0; i < node->query.count && !node->scope.is_job; i++) {
		const struct sg_runtime_device *found = &node->query.at[i];
		struct sg_error unused;

		if (found->api != SG_API_OPENCL || found->device.is_gpu)
			continue;
		sg_runtime_device_opencl_id(found, id);

		struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, id);

		sg_node_check_opencl(&node->query, &gpu, &unused);
		sg_gpus_append(others, &gpu);
	}
}

static json_t *describe_all(const struct sg_node *node, const struct sg_gpus *gpus)
{
	json_t *list = sg_or_die(json_array());

	SG_EACH_GPU(gpu, gpus)
		json_array_append_new(list, describe(node, gpu));
	return list;
}

static void print_json(const struct sg_node *node, const struct sg_gpus *gpus,
                       const struct sg_gpus *others)
{
	json_auto_t *result = sg_or_die(
		json_pack("{si sb so so}", "version", 1, "in_job", node->scope.is_job, "gpus",
	                  describe_all(node, gpus), "other_devices", describe_all(node, others)));

	sg_json_print(result);
}

static void print_table(const struct sg_node *node, const struct sg_gpus *gpus,
                        const struct sg_gpus *others)
{
	enum { FIRST_API = 7 };
	const char *headings[FIRST_API + SG_API_COUNT + 1] = {">GPU", "MODEL",  ">MEMORY", "PCI",
	                                                      "UUID", "DEVICE", ">NUMA"};
	char api_headings[SG_API_COUNT][16];
	struct sg_table table = {.headings = headings,
	                         .columns = SG_COUNT(headings) - !node->scope.is_job};

	headings[FIRST_API + SG_API_COUNT] = ">ON_NODE";
	SG_EACH_API(api) {
		SG_FORMAT(api_headings[api], ">%s", sg_runtimes[api]->title);
		for (char *c = api_headings[api]; *c; c++)
			*c = (char)toupper(*c);
		headings[FIRST_API + api] = api_headings[api];
	}
	if (!gpus->count) {
		sg_complain("%s has no GPU%s", node->scope.is_job ? "this job" : "this node",
		            others->count ? ", but a slot can name these OpenCL devices" : "");
		gpus = others;
	}
	SG_EACH_GPU(gpu, gpus)
		add_row(&table, node, gpu);
	if (gpus->count)
		sg_table_print(&table);
}

static int list(int argc, char **argv)
{
	SG_AUTO_NODE struct sg_node node = {0};
	SG_AUTO_GPUS struct sg_gpus gpus = {0};
	SG_AUTO_GPUS struct sg_gpus others = {0};
	bool as_json = false;

	sg_next_option(argc, argv, (const struct sg_option[]){{"json", .flag = &as_json}, {0}});
	sg_expect_no_argument(argc, argv);
	sg_node_load(&node);
	sg_gpus_append_all(&gpus, node.scope.gpus);
	sg_node_keep_usable(&node, &gpus);
	SG_EACH_GPU(gpu, &gpus)
		sg_take_card_name(gpu);
	find_other_devices(&node, &others);
	(as_json ? print_json : print_table)(&node, &gpus, &others);
	return SG_EXIT_OK;
}

SG_COMMAND(list_command) = {
	.name = "list",
	.group = SG_FOR_WATCHERS,
	.summary = "show the GPUs, with every name that each goes by",
	.help = "usage: slotgpu list [--json]\n"
		"Shows this node's GPUs, or inside a job, the job's. An API's column gives each\n"
		"GPU's index there, or '-' if the API does not show it. Inside a job, ON_NODE is\n"
		"the number by which the other commands and messages know the GPU.\n"
		"\n"
		"  --json  print one JSON object\n"
		"\n"
		"Example: slotgpu list --json | jq -r '.gpus[].pci'\n",
	.run = list,
};
