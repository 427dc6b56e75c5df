/* Why a process cannot be parked, in words. */
#pragma once

#include <stdint.h>

/* It follows "it". NULL unless the enum sg_parking is an obstacle. */
const char *sg_obstacle_text(uint64_t parking);
