/* What is particular to NVIDIA's cards, beyond their row in the vendor table. */
#pragma once

#include <stdbool.h>

/* Whether NVIDIA's libraries could make a missing device file for this process. Keeps errno. */
bool sg_nvidia_can_make_device_files(void);
