/*
 * Bounds a launch's wait for the process's own earlier work.
 *
 * Work that does not end is either a long kernel or is itself waiting for a later launch, and
 * nothing tells which. To wait for ever would deadlock the second kind, and to give up at once
 * would free the first from its limit. So:
 *
 * 1. When no work has ended for 2 s, the wait gives up and one launch goes ahead. That is a stall.
 *    If the card's queues are known to wait for something and none runs, 250 ms are enough.
 * 2. After 15 of those in a row, each lets twice as many launches through as the last. If the
 *    card's queues are known to wait for something, the doubling starts at once.
 * 3. If the work ends within 100 ms of such a launch, it was waiting for it. If it ends later, it
 *    was a long kernel, and the next wait is patient enough for it and for all that went ahead.
 * 4. If that longer wait gives up too, the next 16 stalls lengthen no wait.
 */
#pragma once

#include "job/time/probe.h"

/* Starts as zeros. */
struct sg_stall {
	_Atomic uint64_t since_ns; /* 0 unless there is a stall now */
	atomic_uint question, give_ups;
	atomic_uint allowance; /* launches that may still go ahead without a wait */
	_Atomic uint64_t patience_ns;
	atomic_bool is_patience_untried;
	atomic_uint stalls_to_ignore;
};

/*
 * For a wait that began at `start_ns`, and lasts while the probes say yes to `question`. The first
 * sleeps a moment, or returns false to give up. Call the second when the work has ended.
 */
bool sg_stall_poll(struct sg_stall *stall, const struct sg_card *card, enum sg_question question,
                   uint64_t start_ns);
void sg_stall_end_wait(struct sg_stall *stall, uint64_t start_ns);

/* Whether this launch goes ahead without a wait, because stalled work may be waiting for it. */
bool sg_stall_lets_pass(struct sg_stall *stall, struct sg_card *card);
