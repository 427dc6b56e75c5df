/* Lets a process go on when its ledger's file is overwritten or cut short under it. */
#ifndef SG_JOB_LEDGER_RECOVER_H
#define SG_JOB_LEDGER_RECOVER_H

#include "job/recorder.h"

/*
 * Checks the member's mapping. A damaged one is replaced by private memory at the same address, so
 * that every pointer into it stays good, and one line says so. Keeps errno.
 */
void sg_ledger_recover(struct sg_membership *member, int depth);

#endif
