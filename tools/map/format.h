/* Writes a slot map. */
#pragma once

#include "core/config/map.h"

/* The file's text, for the caller to free; NULL if memory ran out. */
char *sg_map_format(const struct sg_map *map);
