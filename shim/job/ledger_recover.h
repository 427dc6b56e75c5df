/* Lets a process go on when its ledger's file is overwritten or cut short under it. */
#pragma once

#include "core/state/ledger_file.h"
#include "job/card.h"

/* This process's place in one ledger. */
struct sg_membership {
	struct sg_ledger *ledger;   /* NULL if it cannot be used */
	struct sg_control *control; /* in the ledger; for one of version 1, this process's own */
	uint32_t version;
	struct sg_ledger_place place;
	struct sg_ledger_identity identity; /* as it was when the process joined */
	atomic_bool is_lost; /* the file was damaged, and `ledger` is private memory */
};

/* The memory that this process holds on one card, as one ledger counts it. */
struct sg_own_pages {
	_Atomic uint32_t *counter; /* in the ledger */
	_Atomic uint32_t saved;    /* a recent copy, from which a damaged ledger is rebuilt */
};

/*
 * Checks the member's mapping. A damaged one is replaced by private memory at the same address, so
 * that every pointer into it stays good, and one message says so. Keeps errno.
 */
void sg_ledger_recover(struct sg_membership *member, int depth);
