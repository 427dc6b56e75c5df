/* How much more of the host's RAM this process may use. */
#pragma once

#include <stdint.h>

/*
 * The least that the host and the process's cgroups have left. Cached files count as free. `root`
 * goes before /proc and /sys.
 */
uint64_t sg_ram_available(const char *root);

/* What the process has resident. */
uint64_t sg_ram_resident(void);
