/*
 * The thread of a process whose GPU memory a neighbour may have: backfill, or any while parking is
 * on. It publishes what the process holds and watches for claims. When the process must yield, it
 * parks it, or else asks for the job's eviction. It claims the room again for a parked process.
 */
#pragma once

/* Call once the process has a context, and when its class may have changed. */
void sg_lender_start(void);
