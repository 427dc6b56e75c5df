#include "core/gpu/discover.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

const char *sg_search_field(const char *text, const char *key, char *value, size_t size)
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

bool sg_search_read_pci(const struct sg_gpu_search *search, const char *pci, const char *name,
                        char *text, size_t size)
{
	char directory[PATH_MAX];

	SG_FORMAT(directory, "%s/sys/bus/pci/devices/%s", search->root, pci);
	return sg_read_text(directory, name, text, size);
}

void sg_search_add(struct sg_gpu_search *search, struct sg_gpu *gpu)
{
	char text[16];

	if (sg_search_read_pci(search, gpu->pci, "numa_node", text, sizeof text))
		sg_parse_int(text, &gpu->numa_node);
	search->out_of_memory |= !sg_gpus_add(search->gpus, gpu);
}

void sg_search_directory(struct sg_gpu_search *search, const char *below_root,
                         void (*visit)(struct sg_gpu_search *, const char *path, const char *name))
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
	int earlier[SG_VENDOR_COUNT] = {0}; /* cards of each vendor */

	if (gpus->count > 1) {
		qsort(gpus->at, (size_t)gpus->count, sizeof *gpus->at, by_uuid);
		for (struct sg_gpu *gpu = gpus->at + 1; gpu < gpus->at + gpus->count; gpu++)
			if (gpu->uuid[0] && by_uuid(gpu, gpu - 1) == 0)
				gpu->shares_uuid = gpu[-1].shares_uuid = true;
		qsort(gpus->at, (size_t)gpus->count, sizeof *gpus->at, by_address);
	}
	SG_EACH_GPU(gpu, gpus) {
		gpu->number = (int)(gpu - gpus->at);
		if (sg_vendor(gpu->vendor)->is_indexed_by_address)
			gpu->runtime_index = earlier[gpu->vendor]++;
	}
}

bool sg_discover(const char *root, struct sg_gpus *gpus)
{
	struct sg_gpu_search search = {.root = root, .gpus = gpus};

	SG_EACH_VENDOR(vendor)
		sg_vendor(vendor)->discover(&search);
	sg_discover_number(gpus);
	return !search.out_of_memory;
}
