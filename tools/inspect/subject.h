/* All that is known of one FILE and of the libraries that it would load here. */
#pragma once

#include "elf/dependencies.h"
#include "inspect/apis.h"
#include "inspect/cpu_use.h"
#include "inspect/gpu_code.h"

enum sg_file_kind {
	SG_PROGRAM,
	SG_LIBRARY,
	SG_OBJECT_FILE, /* these three have parts */
	SG_SCRIPT,
	SG_OTHER_FILE,
	SG_FAILED,
};

extern const char *const sg_file_kind_words[];

/* The file itself, or one of its libraries. */
struct sg_part {
	const struct sg_elf_object *object;
	const char *name;  /* without the directory */
	char glibc[24];    /* the version that it needs, or "" */
	bool is_extension; /* a module that Python imports */
	bool lacks_sections;
	struct sg_api_uses apis;
	struct sg_cpu_use cpu;
	struct sg_gpu_code gpu;
};

/* The files that have been read, so that none is read twice. Starts as {0}. */
struct sg_part_cache {
	void *tree;
	size_t count;
	size_t expected; /* for the progress line, if several subjects will share it */
};

/* A library that is not here, and is no fault, as something else should bring it. */
struct sg_expected_library {
	char *name, *supplier;
	bool is_sure;
};

struct sg_expected_libraries {
	struct sg_expected_library *at;
	size_t count;
};

struct sg_subject {
	const char *path;
	enum sg_file_kind kind;
	struct sg_error note; /* why it has no parts, or what could not be seen; may be empty */
	unsigned machine;
	struct sg_closure closure;
	struct {
		struct sg_part *at; /* the file first; glibc's own libraries are left out */
		size_t count;
	} parts;
	struct sg_strings problems; /* that would keep it from loading here */
	struct sg_expected_libraries expected;
	bool lacks_symbols; /* one of the problems is of that kind */

	/*
	 * For Python's files and those of a package. Every large framework has code for more CPUs
	 * and cards than any node has, and picks among it, so such code is then no cause for doubt.
	 */
	bool trusts_dispatch;
	struct sg_cpu_use cpu; /* of all parts */
};

/* The cache owns the parts' GPU code. `opener`, which may be NULL, counts only for a library. */
void sg_subject_read(struct sg_subject *subject, const char *path, struct sg_part_cache *cache,
                     const struct sg_opener *opener);
void sg_subject_free(struct sg_subject *subject);
void sg_part_cache_free(struct sg_part_cache *cache);

/* Moves a missing library from `problems` to `expected`. */
void sg_subject_expect(struct sg_subject *subject, const struct sg_problem *problem,
                       const char *supplier, bool is_sure);

/* Adds copies of the texts, unless the library is there with as much doubt. */
void sg_expected_add(struct sg_expected_libraries *libraries,
                     const struct sg_expected_library *library);
void sg_expected_free(struct sg_expected_libraries *libraries);

/* Whether the name says that the file is a Python module, as _C.abi3.so does. */
bool sg_is_extension_name(const char *name);

/* The part that needs the newest glibc, or NULL. */
const struct sg_part *sg_subject_newest_glibc(const struct sg_subject *subject);

/*
 * Whether this part's code decides which GPUs are of use. If the file has GPU code, only it does.
 * Otherwise a GPU needs the code of any one library, as a program may link one that it never calls.
 */
bool sg_subject_is_decided_by(const struct sg_subject *subject, const struct sg_part *part);
bool sg_subject_has_gpu_code(const struct sg_subject *subject);

/* The instruction sets that it may or may not require. */
uint64_t sg_subject_doubtful_features(const struct sg_subject *subject);

/* The CUDA version that the driver must serve, such as 12000, or 0. */
int sg_subject_cuda_version(const struct sg_subject *subject);
