/*
 * Counts the threads that are inside libcuda, and can bar the way in, so that the process is never
 * parked under a call and no call meets it parked. Calls pass here only while parking is on.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Around a call. The first waits while the way is barred. They may nest. */
void sg_calls_enter(void);
void sg_calls_leave(void);

/* For a wait of ours between those two and outside the driver. It then counts as outside. */
bool sg_calls_step_out(void);
void sg_calls_step_in(const bool *stepped_out);

#define SG_OUTSIDE_CALL                                                             \
	const bool stepped_out __attribute__((cleanup(sg_calls_step_in), unused)) = \
		sg_calls_step_out()

/* ---- For the thread that parks ---- */

void sg_calls_bar(bool is_barred);
bool sg_calls_any_inside(void);
bool sg_calls_any_waiting(void);

/* Whether any call was under way since this was last asked. */
bool sg_calls_were_made(void);

/* Sleeps that long, or until another call begins to wait. */
void sg_calls_sleep(uint64_t ns);
