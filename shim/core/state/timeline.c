#include "core/state/timeline.h"

void sg_timeline_add(struct sg_timeline *timeline, uint64_t from_ns, uint64_t to_ns,
                     uint64_t busy_ns)
{
	to_ns = sg_min(to_ns, SG_TIMELINE_LAST_NS);
	from_ns = sg_min(from_ns, to_ns);
	for (uint64_t end_ns; (end_ns = sg_timeline_bin_end(from_ns)) < to_ns; from_ns = end_ns) {
		double part = (double)(end_ns - from_ns) / (double)(to_ns - from_ns);
		uint64_t part_ns = sg_min((uint64_t)((double)busy_ns * part), busy_ns);

		timeline->busy_ns[sg_timeline_bin(from_ns)] += part_ns;
		busy_ns -= part_ns;
	}
	timeline->busy_ns[sg_timeline_bin(from_ns)] += busy_ns;
}
