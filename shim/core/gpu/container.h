/* A container's /proc and /sys list all of the node's cards, and its /dev may have only some. */
#pragma once

#include "core/gpu/gpu.h"

/* Whether /dev is not the kernel's own. Keeps errno. */
bool sg_container_has_own_dev(void);

/* Whether the card was not passed in. On the node itself, a card without its file is broken. */
bool sg_container_lacks(const struct sg_gpu *gpu);
