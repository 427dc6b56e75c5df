/* Which card a device file stands for. A gres.conf may name any of a card's files, or a link. */
#pragma once

#include "core/gpu/gpu.h"

/* NULL if it is none of the node's. */
const struct sg_gpu *sg_card_of_file(const struct sg_gpus *node, const char *path);
