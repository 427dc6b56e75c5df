/*
 * Recognises the releases of condor_gpu_discovery that crash on an AMD node when asked for
 * properties: 23.9.6 to 24.12.17, 25.0.1 to 25.0.7, and 25.1.0 to 25.6.1.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#define SG_DISCOVERY_PROGRAM "condor_gpu_discovery"

/* Takes the program's file, or the segment with its strings. The fix came with HIP's UUIDs. */
static inline bool sg_discovery_is_faulty(const void *bytes, size_t size)
{
	return memmem(bytes, size, "hipGetDeviceCount", sizeof "hipGetDeviceCount") &&
	       !memmem(bytes, size, "hipDeviceGetUuid", sizeof "hipDeviceGetUuid");
}
