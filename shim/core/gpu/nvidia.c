/* NVIDIA's row in the vendor table. */
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "core/gpu/visibility.h"

static void visit_card(struct sg_gpu_search *search, const char *path, const char *name)
{
	char pci[SG_PCI_SIZE], text[2048], value[16];

	if (!sg_pci_parse(name, pci) || !sg_read_text(path, "information", text, sizeof text) ||
	    strcmp(sg_search_field(text, "GPU Excluded:", value, sizeof value), "Yes") == 0)
		return;

	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, pci);

	sg_search_field(text, "Model:", gpu.model, sizeof gpu.model);
	sg_parse_int(sg_search_field(text, "Device Minor:", value, sizeof value), &gpu.minor);

	/* A driver that has not started the card yet prints question marks. */
	if (strchr(sg_search_field(text, "GPU UUID:", gpu.uuid, sizeof gpu.uuid), '?'))
		gpu.uuid[0] = '\0';
	sg_search_add(search, &gpu);
}

static void discover(struct sg_gpu_search *search)
{
	sg_search_directory(search, "/proc/driver/nvidia/gpus", visit_card);
}

static void choose_variables(const struct sg_variables *own, enum sg_reader reader,
                             struct sg_visible *visible)
{
	if (reader == SG_READ_OPENCL && visible->lower_variable == SG_UNKNOWN)
		visible->upper_variable = SG_FIRST_SET(own, SG_ORDINAL);
}

const struct sg_vendor_row sg_nvidia_vendor = {
	.marker_number = 0,
	.word = "nvidia",
	.title = "NVIDIA",
	.index_prefix = "CUDA",
	.pci_vendor = "0x10de",
	.discover = discover,
	.is_indexed_by_address = true,
	.puts_fastest_first = true,
	.device_file_stem = "/dev/nvidia",
	.makes_device_files = true,
	.shared_files = {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"},
	.driver_variable = SG_CUDA_VISIBLE,
	.driver_dialect = SG_LIKE_LIBCUDA,
	.index_variable = SG_CUDA_VISIBLE,
	.choose_variables = choose_variables,
	.traced_prefixes = {"libcuda", "libnvidia-", "/dev/nvidia", "CUDA_"},
};
