#include "core/gpu/discover.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define AMD_PCI_VENDOR "0x1002"
#define KFD_NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"

struct search {
	const char *root;
	struct sg_gpus *gpus;
	bool met_hidden_node, out_of_memory;
};

/* The rest of the line that starts with `key`, past any blanks; "" if there is none. */
static const char *field(const char *text, const char *key, char *value, size_t size)
{
	value[0] = '\0';
	for (const char *line = text; line; line = sg_next_line(line)) {
		const char *rest = sg_skip_prefix(line, key);

		if (rest && (*rest == ' ' || *rest == '\t')) {
			sg_copy(value, size, rest + strspn(rest, " \t"));
			value[strcspn(value, "\n")] = '\0';
			break;
		}
	}
	return value;
}

static uint64_t number_field(const char *text, const char *key)
{
	char value[32];
	uint64_t number;

	return sg_scan_number(field(text, key, value, sizeof value), &number) ? number : 0;
}

/* 0 if it is too large to be a count or a version. */
static int int_field(const char *text, const char *key)
{
	uint64_t number = number_field(text, key);

	return number <= INT_MAX / 2 ? (int)number : 0;
}

static bool read_pci_file(const struct search *search, const char *pci, const char *name,
                          char *text, size_t size)
{
	char directory[PATH_MAX];

	SG_FORMAT(directory, "%s/sys/bus/pci/devices/%s", search->root, pci);
	return sg_read_text(directory, name, text, size);
}

static void add(struct search *search, struct sg_gpu *gpu)
{
	char text[16];

	if (read_pci_file(search, gpu->pci, "numa_node", text, sizeof text))
		sg_parse_int(text, &gpu->numa_node);
	search->out_of_memory |= !sg_gpus_add(search->gpus, gpu);
}

static void each_entry(struct search *search, const char *below_root,
                       void (*visit)(struct search *, const char *path, const char *name))
{
	char directory[PATH_MAX], path[PATH_MAX];

	SG_FORMAT(directory, "%s%s", search->root, below_root);

	DIR *listing = opendir(directory);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_name[0] != '.' && SG_FORMAT(path, "%s/%s", directory, entry->d_name))
			visit(search, path, entry->d_name);
	closedir(listing);
}

static void visit_nvidia(struct search *search, const char *path, const char *name)
{
	char pci[SG_PCI_SIZE], text[2048], value[16];

	if (!sg_pci_parse(name, pci) || !sg_read_text(path, "information", text, sizeof text) ||
	    strcmp(field(text, "GPU Excluded:", value, sizeof value), "Yes") == 0)
		return;

	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, pci);

	field(text, "Model:", gpu.model, sizeof gpu.model);
	sg_parse_int(field(text, "Device Minor:", value, sizeof value), &gpu.minor);

	/* A driver that has not started the card yet prints question marks. */
	if (strchr(field(text, "GPU UUID:", gpu.uuid, sizeof gpu.uuid), '?'))
		gpu.uuid[0] = '\0';
	add(search, &gpu);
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

static void add_kfd_gpu(struct search *search, const char *path, const char *properties, int index)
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

	/* The kernel deals a mask's bits over the chiplets, and gfx10 and later keep units in
	 * pairs. */
	gpu.unit_step =
		(int_field(properties, "num_xcc") ?: 1) * (gpu.amd_target >= 100000 ? 2 : 1);
	if (unique_id)
		SG_FORMAT(gpu.uuid, "GPU-%016" PRIx64, unique_id);
	if (sg_read_text(path, "mem_banks/0/properties", text, sizeof text))
		gpu.memory_bytes = number_field(text, "size_in_bytes");
	read_pci_file(search, pci, "product_name", gpu.model, sizeof gpu.model);
	sg_gpu_amd_architecture(&gpu, text);
	if (!gpu.model[0])
		SG_FORMAT(gpu.model, "AMD %s", text);
	add(search, &gpu);
}

/* ROCm numbers GPUs in the order of these nodes. */
static void search_kfd(struct search *search)
{
	char path[PATH_MAX], properties[4096];

	for (int node = 0, index = 0;; node++) {
		SG_FORMAT(path, "%s" KFD_NODES "/%d", search->root, node);
		if (access(path, F_OK) != 0)
			return;
		if (!sg_read_text(path, "properties", properties, sizeof properties)) {
			/* A device cgroup denies a foreign GPU's files, and never a CPU's. */
			search->met_hidden_node = true;
			index++;
		} else if (number_field(properties, "simd_count")) {
			add_kfd_gpu(search, path, properties, index++);
		}
	}
}

void sg_discover_kfd_ids(void (*visit)(uint32_t gpu_id, const char *pci))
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
static void visit_render_node(struct search *search, const char *path, const char *name)
{
	char link[PATH_MAX], target[PATH_MAX] = "", pci[SG_PCI_SIZE], text[32];
	int minor;

	if (!sg_parse_int(sg_skip_prefix(name, "renderD"), &minor) ||
	    !SG_FORMAT(link, "%s/device", path) || readlink(link, target, sizeof target - 1) < 0)
		return;

	const char *slash = strrchr(target, '/');

	if (!sg_pci_parse(slash ? slash + 1 : target, pci) || sg_gpus_find(search->gpus, pci) ||
	    !read_pci_file(search, pci, "vendor", text, sizeof text) ||
	    strcmp(text, AMD_PCI_VENDOR) != 0)
		return;

	struct sg_gpu gpu = sg_gpu_make(SG_AMD, pci);

	gpu.minor = minor;
	if (read_pci_file(search, pci, "unique_id", text, sizeof text) && text[0])
		SG_FORMAT(gpu.uuid, "GPU-%s", text);
	add(search, &gpu);
}

static int by_address(const void *a, const void *b)
{
	const char *left = ((const struct sg_gpu *)a)->pci,
		   *right = ((const struct sg_gpu *)b)->pci;
	int longer = (int)strlen(left) - (int)strlen(right); /* a domain may have five digits */

	return longer ? longer : strcmp(left, right);
}

static int by_uuid(const void *a, const void *b)
{
	return strcmp(((const struct sg_gpu *)a)->uuid, ((const struct sg_gpu *)b)->uuid);
}

void sg_discover_number(struct sg_gpus *gpus)
{
	int nvidia_count = 0;

	if (gpus->count > 1) {
		qsort(gpus->at, (size_t)gpus->count, sizeof *gpus->at, by_uuid);
		for (struct sg_gpu *gpu = gpus->at + 1; gpu < gpus->at + gpus->count; gpu++)
			if (gpu->uuid[0] && by_uuid(gpu, gpu - 1) == 0)
				gpu->shares_uuid = gpu[-1].shares_uuid = true;
		qsort(gpus->at, (size_t)gpus->count, sizeof *gpus->at, by_address);
	}
	SG_EACH_GPU(gpu, gpus) {
		gpu->number = (int)(gpu - gpus->at);
		if (gpu->vendor == SG_NVIDIA)
			gpu->runtime_index = nvidia_count++;
	}
}

bool sg_discover(const char *root, struct sg_gpus *gpus)
{
	struct search search = {.root = root, .gpus = gpus};

	each_entry(&search, "/proc/driver/nvidia/gpus", visit_nvidia);
	search_kfd(&search);
	if (search.met_hidden_node)
		each_entry(&search, "/sys/class/drm", visit_render_node);
	sg_discover_number(gpus);
	return !search.out_of_memory;
}
