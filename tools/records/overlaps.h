/*
 * Exports of different periods hold different parts of one run, and histories may repeat a run or
 * a part. This finds what counts of each record, so that every second of a run does so once.
 */
#pragma once

#include "records/history_lines.h"

/* Exports keep 13 digits, so two times that are nearer than this are the same. */
#define SG_SAME_SECONDS 0.001

/* Sets each line's `is_repeat` and `counts_from`, and an `offset` that it lacks. */
void sg_overlaps_mark(struct sg_lines *lines);
