#include "core/gpu/gpu.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/base/text.h"
#include "core/gpu/nvidia.h"

#define UUID_KIND_LENGTH 4 /* "GPU-" or "MIG-" */

/* Ignores letter case, as the comparison of ids does. */
static uint32_t hash_of(const char *id)
{
	uint32_t hash = 0;

	for (; *id; id++)
		hash = hash * 131 + (uint32_t)(*id | ' ');
	return hash;
}

struct sg_gpu sg_gpu_make(enum sg_vendor vendor, const char *id)
{
	struct sg_gpu gpu = {
		.vendor = vendor,
		.number = SG_UNKNOWN,
		.minor = SG_UNKNOWN,
		.numa_node = SG_UNKNOWN,
		.runtime_index = SG_UNKNOWN,
		.opencl_index = SG_UNKNOWN,
	};

	SG_COPY(gpu.id, id);
	gpu.id_hash = hash_of(gpu.id);
	if (sg_gpu_is_mig(&gpu))
		SG_COPY(gpu.uuid, id);
	else
		sg_pci_parse(id, gpu.pci);
	return gpu;
}

bool sg_gpu_has_own_uuid(const struct sg_gpu *gpu)
{
	return gpu->uuid[0] && !gpu->shares_uuid;
}

void sg_gpu_device_file(const struct sg_gpu *gpu, char path[SG_DEVICE_FILE_SIZE])
{
	const char *stem = sg_vendor(gpu->vendor)->device_file_stem;

	path[0] = '\0';
	if (*stem && gpu->minor != SG_UNKNOWN)
		sg_format(path, SG_DEVICE_FILE_SIZE, "%s%d", stem, gpu->minor);
}

static int compare_stems(const struct sg_gpu *a, const struct sg_gpu *b)
{
	return strcmp(sg_vendor(a->vendor)->device_file_stem,
	              sg_vendor(b->vendor)->device_file_stem);
}

bool sg_device_file_can_open(const char *path, enum sg_vendor vendor)
{
	if (!path[0] || access(path, R_OK | W_OK) == 0)
		return true;
	return errno == ENOENT && sg_vendor(vendor)->makes_device_files &&
	       sg_nvidia_can_make_device_files();
}

bool sg_gpu_can_open(const struct sg_gpu *gpu)
{
	char path[SG_DEVICE_FILE_SIZE];

	sg_gpu_device_file(gpu, path);
	return sg_device_file_can_open(path, gpu->vendor);
}

bool sg_gpu_has_same_kind_of_file(const struct sg_gpu *a, const struct sg_gpu *b)
{
	return compare_stems(a, b) == 0;
}

int sg_gpu_compare_device_files(const void *a, const void *b)
{
	const struct sg_gpu *left = a, *right = b;

	return compare_stems(left, right)
	               ?: (left->minor > right->minor) - (left->minor < right->minor);
}

bool sg_device_file_minor(const char *path, enum sg_vendor vendor, int *minor)
{
	const char *stem = sg_vendor(vendor)->device_file_stem;

	return *stem && sg_parse_int(sg_skip_prefix(path, stem), minor);
}

bool sg_device_file_parse(const char *path, enum sg_vendor *vendor, int *minor)
{
	SG_EACH_VENDOR(each) {
		if (sg_device_file_minor(path, each, minor)) {
			*vendor = each;
			return true;
		}
	}
	return false;
}

/* Reads up to eight hex digits and the character `end`. Passes NULL on. */
static const char *scan_hex(const char *text, char end, unsigned *value)
{
	int digits = 0;

	*value = 0;
	for (; text && digits < 8 && sg_hex_digit(text[digits]) >= 0; digits++)
		*value = *value << 4 | (unsigned)sg_hex_digit(text[digits]);
	return digits && text[digits] == end ? text + digits + 1 : NULL;
}

bool sg_pci_parse(const char *text, char pci[SG_PCI_SIZE])
{
	unsigned domain = 0, bus, device, function;

	if (strchr(text, ':') != strrchr(text, ':'))
		text = scan_hex(text, ':', &domain);
	text = scan_hex(text, ':', &bus);
	text = scan_hex(text, '.', &device);
	text = scan_hex(text, '\0', &function);
	if (!text || bus > 0xff || device > 0x1f || function > 7)
		return false;
	sg_pci_format(domain, bus << 8 | device << 3 | function, pci);
	return true;
}

void sg_pci_format(unsigned domain, unsigned location, char pci[SG_PCI_SIZE])
{
	sg_format(pci, SG_PCI_SIZE, "%04x:%02x:%02x.%x", domain, location >> 8 & 0xff,
	          location >> 3 & 0x1f, location & 7);
}

void sg_uuid_format(const unsigned char bytes[16], char uuid[SG_UUID_SIZE])
{
	sg_copy(uuid, SG_UUID_SIZE, "GPU");
	for (int i = 0; i < 16; i++) {
		size_t used = strlen(uuid);
		bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);

		sg_format(uuid + used, SG_UUID_SIZE - used, "%s%02x", starts_group ? "-" : "",
		          bytes[i]);
	}
}

bool sg_uuid_starts_with(const char *uuid, const char *prefix)
{
	bool compared = false;

	if (strlen(uuid) <= UUID_KIND_LENGTH || strlen(prefix) <= UUID_KIND_LENGTH)
		return false;
	uuid += UUID_KIND_LENGTH;
	for (prefix += UUID_KIND_LENGTH; *prefix; prefix++) {
		uuid += strspn(uuid, "-");
		if (*prefix == '-')
			continue;
		if (sg_lower(*prefix) != sg_lower(*uuid++))
			return false;
		compared = true;
	}
	return compared;
}

bool sg_gpus_add(struct sg_gpus *gpus, const struct sg_gpu *gpu)
{
	struct sg_gpu added = *gpu; /* it may lie in the list that is about to move */
	struct sg_gpu *larger = sg_array_grow(gpus->at, gpus->count, sizeof *larger);

	if (!larger)
		return false;
	gpus->at = larger;
	gpus->at[gpus->count++] = added;
	return true;
}

void sg_gpus_free(struct sg_gpus *gpus)
{
	free(gpus->at);
	*gpus = (struct sg_gpus){0};
}

struct sg_gpu *sg_gpus_find(const struct sg_gpus *gpus, const char *id)
{
	uint32_t hash = hash_of(id);

	SG_EACH_GPU(gpu, gpus)
		if (gpu->id_hash == hash && sg_same_word(gpu->id, id))
			return gpu;
	return NULL;
}

struct sg_gpu *sg_gpus_identify(const struct sg_gpus *gpus, const char *pci, const char *uuid)
{
	SG_EACH_GPU(gpu, gpus)
		if (sg_gpu_has_own_uuid(gpu) && sg_uuid_starts_with(uuid, gpu->uuid))
			return gpu;

	/* The instances of a card share its address, so one with another UUID is another GPU. */
	SG_EACH_GPU(gpu, gpus)
		if (pci[0] && strcmp(gpu->pci, pci) == 0 && !(sg_gpu_is_mig(gpu) && uuid[0]))
			return gpu;
	return NULL;
}

bool sg_gpus_have_vendor(const struct sg_gpus *gpus, enum sg_vendor vendor)
{
	SG_EACH_GPU(gpu, gpus)
		if (gpu->vendor == vendor)
			return true;
	return false;
}

bool sg_gpus_mix_vendors(const struct sg_gpus *gpus)
{
	int count = 0;

	SG_EACH_VENDOR(vendor)
		count += sg_gpus_have_vendor(gpus, vendor);
	return count > 1;
}
