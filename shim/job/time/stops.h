/*
 * Notices when the process was stopped or frozen. Nothing tells it so; but the meter, which reads
 * the clock many times a second, then finds that it has jumped.
 */
#pragma once

#include "core/base/system.h"

/* A busy host or a CPU quota delays a thread for less than this, while the GPU works on. */
#define SG_SHORTEST_STOP_NS (250 * SG_MS)

struct sg_stop {
	uint64_t from_ns, to_ns;
};

/* The meter calls the first at each sample, and the second before it idles. */
void sg_stops_watch(uint64_t now_ns);
void sg_stops_unwatch(void);

/* The latest stop, or zeros. Any thread may be the first to run after one. */
struct sg_stop sg_stops_latest(uint64_t now_ns);
