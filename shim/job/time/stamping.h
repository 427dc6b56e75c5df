/*
 * Decides when a card's launches get stamps. They cost each launch about a hundred instructions, so
 * they are on only while pending time may be well above the process's own.
 */
#pragma once

#include "job/card.h"
#include "job/time/estimate.h"

/* Starts as zeros. */
struct sg_stamping {
	atomic_bool is_required, has_new_wait;
	_Atomic uint64_t waited_ns; /* when work may last have been waiting; 0 if long ago */

	/* The meter's trials, which find out whether launch latency matters. */
	enum { SG_TRIAL_PAUSED, SG_TRIAL_COUNTING, SG_TRIAL_ON, SG_TRIAL_PASSED } trial;
	uint64_t since_ns, until_ns, pause_ns, first_launch;
	int64_t unbilled_ns;
};

/* The card's work may wait for another card's at any time from now on. */
void sg_stamping_require(struct sg_card *card);

/* A queue of the card waits, or is about to, for something other than the card's own work. */
void sg_stamping_note_wait(struct sg_card *card);

bool sg_stamping_has_waits(const struct sg_card *card);

/* Turns stamps on at once. They stay on while the card is regulated or shared. */
void sg_stamping_start(struct sg_card *card);

/* After each sample. Returns whether the next should come soon. */
bool sg_stamping_review(struct sg_card *card, const struct sg_sample *sample, uint64_t own_ns,
                        uint64_t now_ns);
