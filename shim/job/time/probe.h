/* A probe is an API's way to tell whether this process has work pending on its cards. */
#pragma once

#include "job/card.h"

/* What the probes found on one card at this sample. */
struct sg_findings {
	bool is_busy;
	bool has_unknown_work; /* some of the pending work is missing from the estimate */
	bool has_events;       /* work is pending whose measured time the probe bills by itself */
};

/* What a launch asks about the process's work on a card. A mark is the end of the work so far. */
enum sg_question { SG_IS_BUSY, SG_IS_BEHIND_MARK, SG_SET_MARK };

/* Define it with its two functions. */
struct sg_probe {
	/*
	 * Runs on the meter's thread, and never waits for the device. Sets the findings of each
	 * card that has work, and returns whether any has.
	 */
	bool (*sample)(void);
	bool (*ask)(struct sg_card *card, enum sg_question question); /* on a launching thread */

	atomic_bool is_listed;
	struct sg_probe *next;
};

/* May be called again. */
void sg_probe_add(struct sg_probe *probe);

/* Each calls every probe, and is true if any is. */
bool sg_probes_sample(void);
bool sg_probes_ask(struct sg_card *card, enum sg_question question);
