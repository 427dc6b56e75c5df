/* AMD's row in the vendor table. Its cards are found in the topology of KFD, ROCm's driver. */
#include "core/gpu/amd.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "core/gpu/visibility.h"

#define KFD_NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"
#define MOST_PARTITIONS 8 /* as many as an address has functions */

void sg_amd_architecture(const struct sg_gpu *gpu, char name[SG_ARCHITECTURE_SIZE])
{
	int target = gpu->amd_target;

	name[0] = '\0';
	if (target)
		sg_format(name, SG_ARCHITECTURE_SIZE, "gfx%d%x%x", target / 10000,
		          target / 100 % 100, target % 100);
}

static uint64_t number_field(const char *text, const char *key)
{
	char value[32];
	uint64_t number;

	return sg_scan_number(sg_search_field(text, key, value, sizeof value), &number) ? number
	                                                                                : 0;
}

/* 0 if it is too large to be a count or a version. */
static int int_field(const char *text, const char *key)
{
	uint64_t number = number_field(text, key);

	return number <= INT_MAX / 2 ? (int)number : 0;
}

/* The CPU nodes come first in the topology, numbered as NUMA nodes, and a GPU links to its own. */
static int linked_cpu_node(const char *path)
{
	char name[64], text[1024];

	for (int link = 0;; link++) {
		SG_FORMAT(name, "io_links/%d/properties", link);
		if (!sg_read_text(path, name, text, sizeof text))
			return SG_UNKNOWN;

		int node = int_field(text, "node_to");

		SG_FORMAT(name, "../%d/gpu_id", node);
		if (sg_read_text(path, name, text, sizeof text) && strcmp(text, "0") == 0)
			return node;
	}
}

static void kfd_address(const char *properties, char pci[SG_PCI_SIZE])
{
	sg_pci_format((unsigned)number_field(properties, "domain"),
	              (unsigned)number_field(properties, "location_id"), pci);
}

/* A card's partitions are the functions of its address, and only the first is a PCI device. */
static void partition_address(const char *pci, int partition, char address[SG_PCI_SIZE])
{
	sg_format(address, SG_PCI_SIZE, "%.*s%d", (int)strlen(pci) - 1, pci, partition);
}

static void read_model(const struct sg_gpu_search *search, struct sg_gpu *gpu)
{
	char card[SG_PCI_SIZE], target[SG_ARCHITECTURE_SIZE];

	partition_address(gpu->pci, 0, card);
	if (!sg_search_read_pci(search, gpu->pci, "product_name", gpu->model, sizeof gpu->model))
		sg_search_read_pci(search, card, "product_name", gpu->model, sizeof gpu->model);
	sg_amd_architecture(gpu, target);
	if (!gpu->model[0] && target[0])
		SG_FORMAT(gpu->model, "AMD %s", target);
}

static void add_kfd_gpu(struct sg_gpu_search *search, const char *path, const char *properties,
                        int index)
{
	uint64_t unique_id = number_field(properties, "unique_id");
	char pci[SG_PCI_SIZE], text[1024];

	kfd_address(properties, pci);

	struct sg_gpu gpu = sg_gpu_make(SG_AMD, pci);

	gpu.runtime_index = index;
	gpu.minor = int_field(properties, "drm_render_minor");
	gpu.numa_node = linked_cpu_node(path);
	gpu.amd_target = int_field(properties, "gfx_target_version");
	gpu.clock_mhz = int_field(properties, "max_engine_clk_fcompute");
	gpu.wave_size = int_field(properties, "wave_front_size");
	gpu.compute_units =
		int_field(properties, "simd_count") / (int_field(properties, "simd_per_cu") ?: 1);

	/* The kernel spreads a mask's bits over the chiplets, and from gfx10 on units are paired.
	 */
	gpu.unit_step =
		(int_field(properties, "num_xcc") ?: 1) * (gpu.amd_target >= 100000 ? 2 : 1);
	if (unique_id)
		SG_FORMAT(gpu.uuid, "GPU-%016" PRIx64, unique_id);
	if (sg_read_text(path, "mem_banks/0/properties", text, sizeof text))
		gpu.memory_bytes = number_field(text, "size_in_bytes");
	read_model(search, &gpu);
	sg_search_add(search, &gpu);
}

void sg_amd_each_kfd_id(void (*visit)(uint32_t gpu_id, const char *pci))
{
	char path[sizeof KFD_NODES + 16], text[4096], pci[SG_PCI_SIZE];
	uint64_t id;

	for (int node = 0; SG_FORMAT(path, KFD_NODES "/%d", node) && access(path, F_OK) == 0;
	     node++) {
		if (sg_read_text(path, "gpu_id", text, sizeof text) && sg_scan_number(text, &id) &&
		    id && sg_read_text(path, "properties", text, sizeof text)) {
			kfd_address(text, pci);
			visit((uint32_t)id, pci);
		}
	}
}

/* Adds an AMD card whose KFD node is hidden, from the little that its render node shows. */
static void visit_render_node(struct sg_gpu_search *search, const char *path, const char *name)
{
	char link[PATH_MAX], target[PATH_MAX] = "", pci[SG_PCI_SIZE], text[32];
	int minor;

	if (!sg_parse_int(sg_skip_prefix(name, "renderD"), &minor) ||
	    !SG_FORMAT(link, "%s/device", path) || readlink(link, target, sizeof target - 1) < 0)
		return;

	const char *slash = strrchr(target, '/');

	if (!sg_pci_parse(slash ? slash + 1 : target, pci) || sg_gpus_find(search->gpus, pci) ||
	    !sg_search_read_pci(search, pci, "vendor", text, sizeof text) ||
	    strcmp(text, sg_amd_vendor.pci_vendor) != 0)
		return;

	struct sg_gpu gpu = sg_gpu_make(SG_AMD, pci);

	gpu.minor = minor;
	if (sg_search_read_pci(search, pci, "unique_id", text, sizeof text) && text[0])
		SG_FORMAT(gpu.uuid, "GPU-%s", text);
	read_model(search, &gpu);
	sg_search_add(search, &gpu);
}

/* ---- Partitions whose KFD nodes are hidden ---- */

static bool is_card(const struct sg_gpu *gpu)
{
	return gpu->vendor == SG_AMD && gpu->pci[strlen(gpu->pci) - 1] == '0';
}

/* 0 if the card's mode does not tell. In CPX it has one for each of its chiplets. */
static int count_partitions(const struct sg_gpu_search *search, const struct sg_gpu *card)
{
	static const char modes[][4] = {"SPX", "DPX", "TPX", "QPX"};
	char mode[8];

	sg_search_read_pci(search, card->pci, "current_compute_partition", mode, sizeof mode);
	for (size_t i = 0; i < SG_COUNT(modes); i++)
		if (strcmp(mode, modes[i]) == 0)
			return (int)i + 1;
	return 0;
}

/* The render nodes that follow a card's are kept for its partitions, in any mode. */
static void add_partitions(struct sg_gpu_search *search, struct sg_gpu card, int count)
{
	char path[PATH_MAX], pci[SG_PCI_SIZE];

	for (int i = 1; i < count && i < MOST_PARTITIONS; i++) {
		SG_FORMAT(path, "%s/sys/class/drm/renderD%d", search->root, card.minor + i);
		if (access(path, F_OK) != 0)
			return;
		SG_FORMAT(path, "%s/sys/class/drm/renderD%d/device/vendor", search->root,
		          card.minor + i);
		if (access(path, F_OK) == 0)
			return; /* another card's */
		partition_address(card.pci, i, pci);

		struct sg_gpu gpu = sg_gpu_make(SG_AMD, pci);

		gpu.minor = card.minor + i;
		gpu.numa_node = card.numa_node;
		SG_COPY(gpu.model, card.model);
		if (!sg_gpus_find(search->gpus, pci))
			sg_search_add(search, &gpu);
	}
}

/* The cards whose modes do not tell have equal parts of the KFD nodes that the others leave. */
static void add_hidden_partitions(struct sg_gpu_search *search, int kfd_nodes)
{
	const struct sg_gpus *gpus = search->gpus;
	int untold_cards = 0;

	SG_EACH_GPU(gpu, gpus) {
		int count = is_card(gpu) ? count_partitions(search, gpu) : 0;

		kfd_nodes -= count;
		untold_cards += is_card(gpu) && !count;
	}
	for (int i = 0, known = gpus->count; i < known; i++)
		if (is_card(&gpus->at[i]))
			add_partitions(search, gpus->at[i],
			               count_partitions(search, &gpus->at[i])
			                       ?: kfd_nodes / (untold_cards ?: 1));
}

/* ---- The row ---- */

/* ROCm numbers GPUs in the order of these nodes. */
static void discover(struct sg_gpu_search *search)
{
	char path[PATH_MAX], properties[4096];
	bool has_hidden_node = false;
	int index = 0;

	for (int node = 0;; node++) {
		SG_FORMAT(path, "%s" KFD_NODES "/%d", search->root, node);
		if (access(path, F_OK) != 0)
			break;
		if (!sg_read_text(path, "properties", properties, sizeof properties)) {
			/* A device cgroup denies a foreign GPU's files, and never a CPU's. */
			has_hidden_node = true;
			index++;
		} else if (number_field(properties, "simd_count")) {
			add_kfd_gpu(search, path, properties, index++);
		}
	}
	if (has_hidden_node) {
		sg_search_directory(search, "/sys/class/drm", visit_render_node);
		add_hidden_partitions(search, index);
	}
}

void sg_amd_choose_variables(const struct sg_variables *own, enum sg_reader reader,
                             struct sg_visible *visible)
{
	if (reader == SG_READ_OPENCL) {
		visible->upper_variable =
			SG_FIRST_SET(own, SG_ORDINAL, SG_HIP_VISIBLE, SG_CUDA_VISIBLE);
		return;
	}
	if (reader == SG_READ_RUNTIME)
		visible->upper_variable = SG_FIRST_SET(own, SG_HIP_VISIBLE, SG_CUDA_VISIBLE);

	/* HIP ignores GPU_DEVICE_ORDINAL, so a job that sets nothing else gets it through ROCr. */
	if (visible->lower_variable == SG_UNKNOWN && visible->upper_variable == SG_UNKNOWN)
		visible->lower_variable = SG_FIRST_SET(own, SG_ORDINAL);
}

const struct sg_vendor_row sg_amd_vendor = {
	.marker_number = 1,
	.word = "amd",
	.title = "AMD",
	.index_prefix = "GPU",
	.pci_vendor = "0x1002",
	.discover = discover,
	.device_file_stem = "/dev/dri/renderD",
	.shared_files = {"/dev/kfd"},
	.driver_variable = SG_ROCR_VISIBLE,
	.driver_dialect = SG_LIKE_ROCR,
	.index_variable = SG_CUDA_VISIBLE,
	.choose_variables = sg_amd_choose_variables,
	.runtime_library = "libamdhip64",
	.opencl_library = "libamdocl64",
	.traced_prefixes = {"libamdhip", "libamdocl", "libamd_comgr", "libhsa", "libdrm_amdgpu",
                            "/dev/kfd", "/dev/dri/", "HSA_", "ROCR_"},
};
