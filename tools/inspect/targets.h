/* Which GPUs can run the code for a target. */
#pragma once

#include "inspect/gpu_code.h"
#include "util/array.h"

#define SG_NO_END 10000

/* Capabilities times 10, from `first` up to but not including `end`, with a driver for `cuda`. */
struct sg_reach {
	int first, end, cuda;
};

/* Of a CUDA target. It is empty for code that must be linked first. */
struct sg_reach sg_target_reach(const struct sg_target *target);

/* Adds the processors, such as gfx90a, of an AMD target. False if it suits any. */
bool sg_target_processors(const struct sg_target *target, struct sg_strings *processors);

/* Adds the names of a file's targets of one kind, in order. */
void sg_target_names(const struct sg_gpu_code *code, enum sg_code_kind kind,
                     struct sg_strings *names);
