#include "support.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static char directory[32];

const char *scratch(void)
{
	if (!directory[0]) {
		SG_COPY(directory, "/tmp/slotgpu-unit.XXXXXX");
		assert_non_null(mkdtemp(directory));
	}
	return directory;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

int clean_up(void **state)
{
	(void)state;
	return directory[0] ? nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS) : 0;
}

const char *write_bytes(const char *name, const char *bytes, size_t size)
{
	static char path[PATH_MAX];

	SG_FORMAT(path, "%s/%s", scratch(), name);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}

	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, size, file), size);
	fclose(file);
	return path;
}

const char *write_file(const char *name, const char *text)
{
	return write_bytes(name, text, strlen(text));
}

struct sg_gpus four_gpus(enum sg_vendor vendor)
{
	static struct sg_gpu storage[SG_VENDOR_COUNT][4];

	for (int i = 0; i < 4; i++) {
		struct sg_gpu *gpu = &storage[vendor][i];
		char pci[SG_PCI_SIZE];

		SG_FORMAT(pci, "0000:1%d:00.0", i);
		*gpu = sg_gpu_make(vendor, pci);
		gpu->number = gpu->runtime_index = i;
		gpu->minor = 3 - i;
		SG_FORMAT(gpu->uuid, "GPU-aa%d0000000000000", i);
		SG_COPY(gpu->model, "Card #1 + 50% \"X\"");
	}
	return (struct sg_gpus){storage[vendor], 4};
}

void copy_gpus(struct sg_gpus *to, const struct sg_gpus *from)
{
	SG_EACH_GPU(gpu, from)
		assert_true(sg_gpus_add(to, gpu));
}

const char *buses(const struct sg_gpus *gpus)
{
	static char text[SG_MAX_GPUS + 1];

	for (int i = 0; i < gpus->count; i++)
		text[i] = gpus->at[i].pci[6];
	text[gpus->count] = '\0';
	return text;
}

uint64_t draw(uint64_t *seed, uint64_t bound)
{
	return sg_mix(*seed += 0x9e3779b97f4a7c15) % bound;
}
