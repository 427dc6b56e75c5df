#include "fuzz.h"

#include <limits.h>
#include <unistd.h>

#include "core/gpu/discover.h"
#include "util/cli.h"

struct target *targets;

void run_target(const struct target *target, const void *bytes, size_t size)
{
	SG_AUTO_FREE char *copy = sg_or_die(calloc(1, size + 1));

	memcpy(copy, bytes, size);
	target->run(copy, size);
}

const char *put_bytes(const char *name, const char *bytes, size_t size)
{
	char path[PATH_MAX];

	SG_FORMAT(path, "%s/%s", scratch(), name);
	unlink(path);
	return write_bytes(name, bytes, size);
}

const struct sg_scope *mixed_node(void)
{
	static struct sg_gpu all[10];
	static struct sg_gpus gpus = {all, 0};
	static const struct sg_scope scope = {.gpus = &gpus};

	if (gpus.count)
		return &scope;
	for (; gpus.count < 8; gpus.count++) {
		bool is_amd = gpus.count >= 4;
		char pci[SG_PCI_SIZE];

		SG_FORMAT(pci, "0000:1%d:00.0", gpus.count);
		all[gpus.count] = sg_gpu_make(is_amd ? SG_AMD : SG_NVIDIA, pci);
		all[gpus.count].minor = (is_amd ? 128 : 0) + 3 - gpus.count % 4;
		all[gpus.count].runtime_index = gpus.count % 4;
		SG_FORMAT(all[gpus.count].uuid, "GPU-aa%d00000-0000", gpus.count);
	}
	sg_discover_number(&gpus);
	all[gpus.count] = sg_gpu_make(SG_NVIDIA, "MIG-bb000000-0000");
	SG_COPY(all[gpus.count].pci, all[3].pci);
	gpus.count++;
	all[gpus.count++] = sg_gpu_make(SG_OPENCL, "opencl:Portable Computing Language:0");
	return &scope;
}

void split_lines(char *text, char *lines[MOST_LINES + 1])
{
	int count = 0;

	while (count < MOST_LINES && text)
		lines[count++] = sg_strsep(&text, "\n");
	lines[count] = NULL;
}

bool is_accepted(bool result, const struct sg_error *error)
{
	assert_true(result || error->text[0]);
	return result;
}
