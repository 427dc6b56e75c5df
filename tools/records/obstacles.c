#include "records/obstacles.h"

#include "core/state/control.h"

const char *sg_obstacle_text(uint64_t parking)
{
	static const char *const texts[SG_PARKING_COUNT] = {
		[SG_PARK_CAPTURING] = "is capturing a graph",
		[SG_PARK_BUSY] = "has a call or work that does not end",
		[SG_PARK_CARD_FULL] = "is on a card too full to make the move",
		[SG_PARK_NO_RAM] = "would not fit in the RAM that is left to it",
		[SG_PARK_NOT_CUDA] = "uses HIP or OpenCL",
		[SG_PARK_OLD_DRIVER] = "has a driver older than 570",
		[SG_PARK_NO_NVML] = "cannot use NVML",
		[SG_PARK_SHARES_MEMORY] = "shares GPU memory with another process or device",
		[SG_PARK_MULTICAST] = "uses multicast",
		[SG_PARK_MANAGED] = "uses managed memory",
		[SG_PARK_GRAPHICS] = "uses graphics or video",
		[SG_PARK_REFUSED] = "was refused by the driver",
	};

	return parking < SG_PARKING_COUNT ? texts[parking] : NULL;
}
