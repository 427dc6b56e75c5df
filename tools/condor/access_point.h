/* The drop-in for an access point. */
#pragma once

#include "core/base/text.h"

#define SG_CHIRP_LINE \
	"CHIRP_DELAYED_UPDATE_PREFIX = $(CHIRP_DELAYED_UPDATE_PREFIX), GPUs*, ProvisionedResources\n"

void sg_access_point_write(struct sg_buffer *out);
