/* What this process adds to its job's record, and to those of the jobs around it. */
#pragma once

#include "job/ledger_recover.h"

/* Call when the program first asks for a GPU. Joins the job, and says what its setup noted. */
void sg_recorder_open(void);

/* The depth of the outermost job is 0. */
const struct sg_membership *sg_recorder_membership(int depth);

#define SG_EACH_LEDGER(depth)                                     \
	for (int(depth) = 0; (depth) < SG_MAX_NESTING; (depth)++) \
		if (sg_recorder_membership(depth)->ledger)

/* The card's entry in that ledger, made if need be. NULL if there can be none. */
struct sg_ledger_gpu *sg_recorder_entry(struct sg_card *card, int depth);

/* The depths at which the card has an entry, and what goes with one. */
#define SG_EACH_ENTRY(depth, card)                                \
	for (int(depth) = 0; (depth) < SG_MAX_NESTING; (depth)++) \
		if ((card)->entries[depth])
struct sg_activity *sg_recorder_activity(const struct sg_card *card, int depth);

/* Call before touching a ledger after a pause: its file may have been damaged meanwhile. */
void sg_recorder_check(uint64_t now_ns);

/* Renews the jobs' status files, if that is due. */
void sg_recorder_post(void);

/* Gives back the memory of the job's processes that are gone. */
void sg_recorder_reap(void);

/* At exit. */
void sg_recorder_leave(void);

/* Counts one of the guard's catches. */
void sg_recorder_count_catch(void);

/* Records that the process uses a CUDA runtime whose bad indices the guard would miss. */
void sg_recorder_note_unguarded_runtime(void);

/* Notes where this process's memory is, and tells the other users if that has changed. */
void sg_recorder_note_parking(enum sg_parking state);

/* Counts an allocation that found no memory. `reserved_pages` are charged but not held. */
void sg_recorder_count_refusal(struct sg_card *card, enum sg_refusal_cause cause, uint64_t pages,
                               uint64_t reserved_pages);

/* Keeps the text in the record if it is the job's first, and prints it unless only observing. */
void sg_recorder_say(const char *text);

/* Says so once, and marks the record as one that may lack something. */
void sg_recorder_degrade(const char *format, ...) SG_PRINTF(1);
