/* A private directory under $TMPDIR that is removed however the command ends. One at a time. */
#pragma once

#include "core/base/error.h"

/* Its path, with links resolved, or NULL. Remove it whatever the result. */
const char *sg_scratch_make(struct sg_error *error);

/* Does nothing if there is none. */
void sg_scratch_remove(void);
