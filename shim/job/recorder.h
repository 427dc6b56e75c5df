/* What this process adds to its job's record, and to those of the jobs around it. */
#ifndef SG_JOB_RECORDER_H
#define SG_JOB_RECORDER_H

#include "core/setup/marker.h"
#include "core/state/ledger_file.h"
#include "job/time/busy_time.h"

/* See job/overhead.h. */
struct sg_overhead {
	uint64_t allowed_bytes, taken_bytes, charged_bytes;
};

/* A GPU that this process uses. There is one for each GPU, whatever the API. */
struct sg_card {
	struct sg_gpu gpu;
	bool is_in_slot;
	struct sg_ledger_gpu *_Atomic entries[SG_MAX_NESTING]; /* NULL until it is first needed */
	_Atomic uint64_t size_bytes;                           /* 0 until it is known */
	struct sg_process_memory *_Atomic memory;
	atomic_bool has_context; /* see sg_quota_open_context */
	struct sg_overhead overhead;
	struct sg_card_time time;
	struct sg_card *next;
};

/* Call when the program first asks for a GPU. Joins the job, and says what went wrong at entry. */
void sg_recorder_open(void);

/* This process's place in one ledger. The depth of the outermost job is 0. */
struct sg_membership {
	struct sg_ledger *ledger; /* NULL if it cannot be used */
	struct sg_ledger_place place;
	struct sg_ledger_identity identity; /* as it was when the process joined */
	atomic_bool is_lost; /* the file was damaged, and `ledger` is a private one */
};

const struct sg_membership *sg_recorder_membership(int depth);

/* The card's entry in that ledger, made if need be. NULL if there can be none. */
struct sg_ledger_gpu *sg_recorder_entry(struct sg_card *card, int depth);

/* Call before touching a ledger after a pause: its file may have been damaged meanwhile. */
void sg_recorder_check(uint64_t now_ns);

/* Renews the jobs' status files, if that is due. */
void sg_recorder_post(void);

/* Gives back the memory of the job's processes that are gone. */
void sg_recorder_reap(void);

/* At exit. */
void sg_recorder_leave(void);

/* `gpu` need not be in the slot. NULL if memory ran out. */
struct sg_card *sg_recorder_card(const struct sg_gpu *gpu);

/* The card that a runtime describes by this address and UUID, either of which may be "". */
struct sg_card *sg_recorder_card_at(enum sg_vendor vendor, const char *pci, const char *uuid);

/* The list only grows, at its head, so it can be walked without a lock. */
struct sg_card *sg_recorder_cards(void);

/* Counts one of the guard's catches. */
void sg_recorder_count_catch(void);

/*
 * Counts an allocation that failed for lack of memory. `reserved_pages` are charged but not held.
 */
void sg_recorder_count_refusal(struct sg_card *card, enum sg_refusal_cause cause, uint64_t pages,
                               uint64_t reserved_pages);

/* Keeps the text in the record if it is the job's first, and prints it unless only observing. */
void sg_recorder_say(const char *text);

/* Says so once, and marks the record as one that may lack something. */
void sg_recorder_degrade(const char *format, ...) SG_PRINTF(1);

#endif
