/* The GPU code that is embedded in a file. */
#pragma once

#include "inspect/image.h"

enum sg_code_kind { SG_CUBIN, SG_PTX, SG_LTO, SG_AMD_CODE, SG_CODE_KIND_COUNT };

struct sg_target {
	enum sg_code_kind kind;
	char name[56];   /* sm_90a, compute_75, lto_80, gfx90a:xnack+ */
	int capability;  /* NVIDIA's, times 10 */
	char suffix;     /* 'a' for that capability alone, 'f' for its family, or 0 */
	int ptx_version; /* 804 is 8.4 */
};

#define SG_MOST_TARGETS 256

/* A bit for each of a file's targets. */
struct sg_target_set {
	uint64_t words[SG_MOST_TARGETS / 64];
};

/* A module is one source file's code. The runtime needs one target of each that it loads. */
struct sg_modules {
	struct sg_target_set targets;
	size_t count; /* of modules with just these targets */
};

/* Starts as {0}. */
struct sg_gpu_code {
	struct {
		struct sg_target *at;
		size_t count;
	} targets;
	struct {
		struct sg_modules *at; /* leaves out those that are known to have no kernel */
		size_t count;
	} groups;
	int cuda_major; /* of the toolkit that built it, or 0 */
};

bool sg_gpu_code_read(struct sg_gpu_code *code, struct sg_image *image);
void sg_gpu_code_free(struct sg_gpu_code *code);

size_t sg_gpu_code_modules(const struct sg_gpu_code *code);
bool sg_target_set_has(const struct sg_target_set *set, size_t index);

/* The CUDA version whose driver first compiles a PTX version: 12040 for 804. */
int sg_cuda_for_ptx(int ptx_version);

/* ---- For the readers of the two formats ---- */

/* One module, while it is read. Offsets are in the file. */
struct sg_module {
	struct sg_image *image;
	struct sg_gpu_code *code;
	const struct sg_section *section;
	uint64_t start, end; /* `end` starts as the section's, and the reader sets it */
	bool is_end_unknown; /* then `end` is only a lower bound */
	bool is_empty;
	struct sg_target_set targets;
};

bool sg_module_add(struct sg_module *module, const struct sg_target *target);

/* Fails with a message that says where. */
bool sg_module_damaged(const struct sg_module *module, const char *flaw);

#define SG_MAGIC_SIZE 8

bool sg_fatbin_starts(const unsigned char magic[SG_MAGIC_SIZE]);
bool sg_fatbin_read(struct sg_module *module);
bool sg_bundle_starts(const unsigned char magic[SG_MAGIC_SIZE]);
bool sg_bundle_read(struct sg_module *module);
