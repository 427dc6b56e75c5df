/* What the two files of cl-client share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "client.h"

extern cl_command_queue default_queue;

/* On the selected device. */
int make_queue(cl_command_queue *queue, cl_command_queue_properties properties);

/* A timed kernel asks for an event, and its queue must have profiling on. Does not flush. */
int enqueue_spin(cl_command_queue queue, unsigned microseconds, bool is_timed);
