/* Questions about what is loaded, answered without importing anything from libdl. */
#pragma once

#include "hook/object.h"

/* The name must be in exports.map too. */
#define SG_EXPORTED __attribute__((visibility("default")))

bool sg_loader_is_glibc(void);

/* The first definition of a function in load order, or NULL. For what old libcs keep elsewhere. */
void *sg_loader_find(const char *name);

/* The first definition after the shim's own. Calls nothing, so it is safe inside dlsym. */
void *sg_loader_find_next(const char *name);

/* Whether the program itself exports that function or variable. Takes no lock. */
bool sg_loader_program_defines(const char *name);

/* Whether another copy of the shim was loaded before this one. Calls nothing. */
bool sg_loader_has_earlier_shim(void);

/* The newest object, and the number of objects. NULL on musl. */
const struct link_map *sg_loader_last(size_t *count);

typedef void sg_link_map_fn(const struct link_map *map, void *context);

/*
 * Visits the `count` newest objects but the program, the loader and the shim, at far less cost than
 * a walk. Sets `*first` to the position of the oldest of them. Only inside a walk. On musl, whose
 * list may change meanwhile, it is false and does nothing.
 */
bool sg_loader_visit_newest(size_t count, sg_link_map_fn *visit, void *context, size_t *first);

/* Reads the object of a handle from dlmopen. False for any other, and when asked twice in a row. */
bool sg_loader_read_foreign(void *handle, struct sg_object *object);

/* If the program itself exports `name`, libraries that load from now on get `function` instead. */
void sg_loader_redirect(const char *name, void *function);

/* `name` as for sg_object_is. */
bool sg_loader_has(const char *name);

/* The path by which the shim was loaded, or NULL. Calls nothing. */
const char *sg_loader_own_path(void);

/* Keeps the library loaded for good, whoever calls dlclose. */
void sg_loader_pin(const char *path);
