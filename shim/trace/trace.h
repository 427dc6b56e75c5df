/*
 * Traces how a process finds its GPUs. It lies around the job's own hooks, so it shows what the
 * program sees. Without a job it is all that the shim does, and it changes nothing.
 */
#pragma once

#include "core/base/trace.h"
#include "hook/library.h"

/* NULL unless this process is traced. */
extern const char *sg_traced_to;

#define SG_TRACE(...) sg_trace_write(sg_traced_to, __VA_ARGS__)

/* From now on, the vendors' calls of open and getenv are traced too. */
void sg_trace_start(const char *destination);

/* Names a library that has to do with GPUs, once. */
void sg_trace_object(const struct sg_object *object);

/* Wraps the library's calls that enumerate. */
void sg_trace_bind(struct sg_binder *binder, const struct sg_library *library);
