/* Enumerates through a vendor's library. It may crash or hang, so only a query's child does. */
#ifndef SG_TOOLS_QUERY_RUNTIMES_H
#define SG_TOOLS_QUERY_RUNTIMES_H

#include "runtime_query.h"

typedef void sg_report_fn(const struct sg_runtime_device *found);
typedef void sg_progress_fn(const struct sg_query_status *probe);

/* By enum sg_api: the names under which its library is looked for, in order; NULL-terminated. */
extern const char *const *const sg_runtime_names[SG_API_COUNT];

/*
 * Reports each device. Tells of its progress before the runtime starts, since that may be the
 * end of it, and again when it has the answer.
 */
void sg_runtime_enumerate(enum sg_api api, sg_report_fn *report, sg_progress_fn *progress);

#endif
