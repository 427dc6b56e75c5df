/*
 * Makes each runtime enumerate the slot by itself, in two independent ways: other GPUs' device
 * files cannot be opened, and the runtime reads a private visibility list. Ordinals are never
 * translated, because every CUDA runtime refuses a driver whose device list was altered.
 */
#pragma once

#include "core/gpu/visibility.h"

/*
 * Each vendor has a function such as sg_view_nvidia_import, for the `import` of its libraries. It
 * gives what they get in place of open and getenv, and NULL for any other name.
 */
#define SG_DECLARE_IMPORT(vendor, word) void *sg_view_##word##_import(const char *name);
SG_VENDORS(SG_DECLARE_IMPORT)

bool sg_view_wraps(const char *name);

/* A trace sets both, and is then told of each call's result, in a job or not. They keep errno. */
typedef void sg_open_observer(const char *path, int fd, bool is_denied);
typedef void sg_getenv_observer(const char *name, const char *given);
extern sg_open_observer *sg_view_on_open;
extern sg_getenv_observer *sg_view_on_getenv;

/* Says that `runtime` found a GPU outside the slot in spite of the hooks, and is refused. */
void sg_view_report_leak(const char *runtime, const char *pci);

/* If this process is a query of `slotgpu doctor`, tells it that the hooks have failed. */
void sg_view_tell_command(void);
