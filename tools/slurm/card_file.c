#include "slurm/card_file.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "util/cli.h"

/* From the kernel's list of device numbers. */
#define NVIDIA_MAJOR 195
#define DRM_MAJOR 226
#define FIRST_RENDER_MINOR 128

static const struct sg_gpu *by_own_file(const struct sg_gpus *node, const char *path)
{
	int minor;

	SG_EACH_GPU(gpu, node)
		if (sg_device_file_minor(path, gpu->vendor, &minor) && gpu->minor == minor)
			return gpu;
	return NULL;
}

static const struct sg_gpu *by_address(const struct sg_gpus *node, const char *text)
{
	char pci[SG_PCI_SIZE];

	return sg_pci_parse(text, pci) ? sg_gpus_find(node, pci) : NULL;
}

/* A partition of an AMD card is no PCI device, so only the render node beside it tells which. */
static const struct sg_gpu *by_render_node(const struct sg_gpus *node, const char *device)
{
	SG_AUTO_FREE char *pattern = sg_text("%s/drm/renderD*", device);
	char path[SG_DEVICE_FILE_SIZE] = "";
	glob_t found;

	if (glob(pattern, 0, NULL, &found) == 0)
		SG_FORMAT(path, "/dev/dri/%s", basename(found.gl_pathv[0]));
	globfree(&found);
	return by_own_file(node, path);
}

static const struct sg_gpu *by_name(const struct sg_gpus *node, const char *path)
{
	const struct sg_gpu *own = by_own_file(node, path);
	const char *name = sg_skip_prefix(path, "/dev/dri/");

	if (own || !name || strchr(name, '/'))
		return own;

	SG_AUTO_FREE char *link = sg_text("/sys/class/drm/%s/device", name);
	SG_AUTO_FREE char *device = realpath(link, NULL);

	return device ? by_render_node(node, link) ?: by_address(node, basename(device)) : NULL;
}

/* That holds for a link, and for a file that was made under a name of the site's own. */
static const struct sg_gpu *by_device_number(const struct sg_gpus *node, const char *path)
{
	char usual[SG_DEVICE_FILE_SIZE] = "";
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISCHR(status.st_mode))
		return NULL;

	unsigned number = minor(status.st_rdev);

	if (major(status.st_rdev) == NVIDIA_MAJOR)
		SG_FORMAT(usual, "/dev/nvidia%u", number);
	else if (major(status.st_rdev) == DRM_MAJOR)
		SG_FORMAT(usual, "/dev/dri/%s%u", number < FIRST_RENDER_MINOR ? "card" : "renderD",
		          number);
	return by_name(node, usual);
}

/* A container may lack udev's link pci-0000:03:00.0-render, whose name says enough. */
static const struct sg_gpu *by_link_name(const struct sg_gpus *node, const char *path)
{
	char address[SG_PCI_SIZE];

	SG_COPY(address, sg_skip_prefix(path, "/dev/dri/by-path/pci-"));
	address[strcspn(address, "-")] = '\0';
	return by_address(node, address);
}

const struct sg_gpu *sg_card_of_file(const struct sg_gpus *node, const char *path)
{
	const struct sg_gpu *gpu = by_name(node, path);

	if (gpu)
		return gpu;

	SG_AUTO_FREE char *target = realpath(path, NULL);

	gpu = target ? by_name(node, target) : NULL;
	return gpu ?: by_device_number(node, path) ?: by_link_name(node, path);
}
