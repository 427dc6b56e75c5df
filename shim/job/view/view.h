/*
 * Makes each runtime enumerate the slot by itself, in two independent ways: other GPUs' device
 * files cannot be opened, and the runtime reads a private visibility list. Ordinals are never
 * translated, because every CUDA runtime refuses a driver whose device list was altered.
 */
#ifndef SG_JOB_VIEW_VIEW_H
#define SG_JOB_VIEW_VIEW_H

#include "core/gpu/visibility.h"

/* What a vendor's libraries get in place of open and getenv; NULL for any other name. */
void *sg_view_nvidia_import(const char *name);
void *sg_view_amd_import(const char *name);

/* The one of the three that stands for the imported function, or NULL. */
void *sg_view_choose_import(const char *name, void *on_open, void *on_openat, void *on_getenv);

/* Whether that vendor's libraries may not open the file. Then it sets errno. */
bool sg_view_denies(enum sg_vendor caller, const char *path);

/*
 * Applies the job's own variables, as they are now, to `gpus`: the slot's, or an empty list.
 * Hands entries that lie outside to the guard.
 */
void sg_view_resolve(const struct sg_gpus *gpus, enum sg_reader reader, struct sg_visible *visible);

/* Says that `runtime` found a GPU outside the slot in spite of the hooks, and is refused. */
void sg_view_report_leak(const char *runtime, const char *pci);

#endif
