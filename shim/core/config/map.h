/* Reads the slot map. docs/files.md describes the file. */
#pragma once

#include "core/base/hash.h"
#include "core/gpu/gpu.h"
#include "core/gpu/limits.h"

#define SG_MAP_VERSION 1
#define SG_SLOT_NAME_SIZE 64
#define SG_MOST_SLOTS 65536
#define SG_MOST_RECORDED_GPUS 4096

struct sg_map_slot {
	char name[SG_SLOT_NAME_SIZE];
	char *gpus; /* as written, or NULL in a section that only gives limits */
	struct sg_limits limits;
	int line; /* of `gpus`, else of the heading */
	UT_hash_handle hh;
};

/* Starts as {0}. */
struct sg_map {
	const char *path;
	bool exists;
	struct sg_map_slot *slots;   /* a hash table by name, in the order of the file */
	char doubt[SG_MESSAGE_SIZE]; /* about the first limit that was probably meant otherwise */
	struct sg_gpus inventory;    /* the node when the map was written */
};

/* SLOTGPU_MAP, or the usual place. */
const char *sg_map_path(char *const *env);

/* A missing file gives an empty map. Free the map whatever the result. */
bool sg_map_load(struct sg_map *map, const char *path, struct sg_error *error);
void sg_map_free(struct sg_map *map);

/* Adds an empty slot. NULL if the name is taken or not valid, or the map is full. */
struct sg_map_slot *sg_map_add(struct sg_map *map, const char *name, struct sg_error *error);

/* NULL if there is no such slot. */
const struct sg_map_slot *sg_map_find(const struct sg_map *map, const char *name);

/* Adds what sysfs lacks to the node's GPUs: the recorded MIG instances, UUIDs and sizes. */
bool sg_map_complete_node(const struct sg_map *map, struct sg_gpus *node);
