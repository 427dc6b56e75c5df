/* The trace that SLOTGPU_TRACE asks for. It is the only thing that core writes out. */
#pragma once

#include "core/base/error.h"

/* Holds an absolute path to append to, or anything else but 0 for standard error. */
#define SG_TRACE_VARIABLE "SLOTGPU_TRACE"

/* The value of that variable if it asks for a trace, else NULL. */
const char *sg_trace_destination(const char *value);

/* Writes one line that names this process. Keeps errno and no descriptor. */
void sg_trace_write(const char *destination, const char *format, ...) SG_PRINTF(2);
