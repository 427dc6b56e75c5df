#include "job/time/stops.h"

#include "hook/thread.h"

static struct sg_mutex lock = SG_MUTEX(sg_stops_unwatch);
static _Atomic uint64_t watched_ns;
static struct sg_stop latest;

struct sg_stop sg_stops_latest(uint64_t now_ns)
{
	SG_LOCKED(&lock);
	uint64_t before_ns = watched_ns;

	if (before_ns && now_ns > before_ns + SG_SHORTEST_STOP_NS) {
		latest = (struct sg_stop){before_ns, now_ns};
		watched_ns = now_ns;
	}
	return latest;
}

void sg_stops_watch(uint64_t now_ns)
{
	sg_stops_latest(now_ns);
	watched_ns = now_ns;
}

void sg_stops_unwatch(void)
{
	watched_ns = 0;
}
