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
	const char *name; /* without the directory */
	char glibc[24];   /* the version that it needs, or "" */
	struct sg_api_uses apis;
	struct sg_cpu_use cpu;
	struct sg_gpu_code gpu;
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
	struct sg_cpu_use cpu;      /* of all parts */
};

void sg_subject_read(struct sg_subject *subject, const char *path);
void sg_subject_free(struct sg_subject *subject);

/* The part that needs the newest glibc, or NULL. */
const struct sg_part *sg_subject_newest_glibc(const struct sg_subject *subject);

/*
 * Whether this part's code decides which GPUs are of use. If the file has GPU code, only it does.
 * Otherwise a GPU needs the code of any one library, as a program may link one that it never calls.
 */
bool sg_subject_is_decided_by(const struct sg_subject *subject, const struct sg_part *part);
bool sg_subject_has_gpu_code(const struct sg_subject *subject);

/* The CUDA version that the driver must serve, such as 12000, or 0. */
int sg_subject_cuda_version(const struct sg_subject *subject);
