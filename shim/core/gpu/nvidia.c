/* NVIDIA's row in the vendor table. */
#include "core/gpu/nvidia.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "abi/nvidia_cards.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "core/gpu/visibility.h"

#define CONTROL_FILE "/dev/nvidiactl"
#define ALL_USER_IDS " 4294967295" /* in the uid_map of the first user namespace */

/* ---- Device files ---- */

/* The libraries make a file themselves as root, and else through a setuid helper. */
static bool may_make_devices(void)
{
	char ids[128];

	if (prctl(PR_CAPBSET_READ, CAP_MKNOD, 0, 0, 0) == 0 ||
	    (sg_read_text("/proc/self", "uid_map", ids, sizeof ids) && !strstr(ids, ALL_USER_IDS)))
		return false;
	return geteuid() == 0 || (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 &&
	                          access("/usr/bin/nvidia-modprobe", X_OK) == 0);
}

static bool can_make_device_files(void)
{
	SG_KEEP_ERRNO;
	char text[4096], value[16];

	/* Nothing can be told before the driver is loaded, which the libraries do too. */
	if (!sg_read_text("/proc/driver/nvidia", "params", text, sizeof text) &&
	    access(CONTROL_FILE, F_OK) != 0)
		return true;

	/* NVIDIA's container toolkit sets it to 0. */
	return strcmp(sg_search_field(text, "ModifyDeviceFiles:", value, sizeof value), "0") != 0 &&
	       may_make_devices();
}

bool sg_nvidia_can_make_device_files(void)
{
	static atomic_int answer = SG_UNKNOWN;

	if (answer == SG_UNKNOWN)
		answer = can_make_device_files();
	return answer;
}

/* ---- Discovery ---- */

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

static void add_if_passed(struct sg_gpu_search *search, const char *pci, int minor)
{
	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, pci);
	char file[SG_DEVICE_FILE_SIZE], path[PATH_MAX];

	gpu.minor = minor;
	sg_gpu_device_file(&gpu, file);
	if (SG_FORMAT(path, "%s%s", search->root, file) && access(path, F_OK) == 0)
		sg_search_add(search, &gpu);
}

/* It tells addresses and minors, without starting a card. */
static void ask_driver(struct sg_gpu_search *search, bool adds_cards)
{
	struct sg_nv_card cards[SG_NV_MOST_CARDS] = {0};
	char path[PATH_MAX], pci[SG_PCI_SIZE];

	SG_FORMAT(path, "%s" CONTROL_FILE, search->root);

	SG_AUTO_CLOSE int control = open(path, O_RDWR | O_CLOEXEC);

	if (control < 0 || ioctl(control, SG_NV_LIST_CARDS, cards) != 0)
		return;
	for (const struct sg_nv_card *card = cards; card < cards + SG_COUNT(cards); card++) {
		if (card->pci_vendor != SG_NV_PCI_VENDOR)
			continue;
		sg_pci_format(card->domain, card->bus << 8 | card->device << 3 | card->function,
		              pci);

		struct sg_gpu *known = sg_gpus_find(search->gpus, pci);

		if (known)
			known->minor = (int)card->minor;
		else if (adds_cards)
			add_if_passed(search, pci, (int)card->minor);
	}
}

/* Sandboxes such as gVisor pass the driver through without these files, or with a part of them. */
static void discover(struct sg_gpu_search *search)
{
	sg_search_directory(search, "/proc/driver/nvidia/gpus", visit_card);

	bool lacks_cards = !sg_gpus_have_vendor(search->gpus, SG_NVIDIA), lacks_minor = false;

	SG_EACH_GPU(gpu, search->gpus)
		lacks_minor |= gpu->vendor == SG_NVIDIA && gpu->minor == SG_UNKNOWN;
	if (lacks_cards || lacks_minor)
		ask_driver(search, lacks_cards);
}

/* ---- The row ---- */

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
	.shared_files = {CONTROL_FILE, "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"},
	.driver_variable = SG_CUDA_VISIBLE,
	.driver_dialect = SG_LIKE_LIBCUDA,
	.index_variable = SG_CUDA_VISIBLE,
	.choose_variables = choose_variables,
	.traced_prefixes = {"libcuda", "libnvidia-", "/dev/nvidia", "CUDA_"},
};
