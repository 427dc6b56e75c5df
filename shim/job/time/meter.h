/*
 * The thread that measures GPU time. It starts at the first launch and samples every card. While
 * the process launches nothing it idles, with the gate closed so that the next launch wakes it.
 */
#pragma once

/* Has the meter sample often again, and starts its thread if need be. */
void sg_meter_wake(void);
