/* Clears from a state directory what belongs to no job any more. */
#ifndef SG_TOOLS_RECORDS_SWEEP_H
#define SG_TOOLS_RECORDS_SWEEP_H

#include <stdbool.h>

/* A `visit_other` for scan.h. It removes only files with names like ours, and follows no link. */
void sg_sweep(void *unused, const char *path, bool is_damaged_ledger);

#endif
