/* Writes a slot map. */
#ifndef SG_TOOLS_MAP_FORMAT_H
#define SG_TOOLS_MAP_FORMAT_H

#include "core/config/map.h"

/* The file's text, for the caller to free; NULL if memory ran out. */
char *sg_map_format(const struct sg_map *map);

#endif
