/*
 * Takes lost cards offline in a running startd. `cron` notes them in a file and has the startd read
 * its configuration again, which runs `condor lost` on that file.
 */
#pragma once

#include "core/base/error.h"

/* For a child of the startd. `reconfig` is the path of condor_reconfig. */
bool sg_lost_take_offline(const char *path, const char *ids, const char *reconfig,
                          struct sg_error *error);
