/*
 * Guards a CUDA runtime that is linked into a program or a library. Its functions are called
 * directly, so they are found in the file's symbols and wrapped by detours.
 */
#pragma once

#include "hook/object.h"

/* For a scan that has found an object with page-aligned TLS, before the object's code has run. */
void sg_cuda_guard_static_runtime(const struct sg_object *object);
