/*
 * All that this process knows about time on one card. Each member is written by the module that
 * defines its type, and may be read by the others.
 *
 * The meter's thread samples the card (sampling.h): the APIs' probes say whether work is pending,
 * the estimate says how much of that time is the process's own, and busy_time.h bills it. The
 * program's threads pass the gate, and admission.h holds them to the job's time share.
 */
#pragma once

#include "job/time/busy_time.h"
#include "job/time/probe.h"
#include "job/time/sampling.h"
#include "job/time/stamping.h"
#include "job/time/time_share.h"

struct sg_card_time {
	struct sg_time_share *_Atomic share; /* NULL until the card has work */
	struct sg_contention contention;
	struct sg_findings found;
	struct sg_sampling sampling;
	struct sg_billing billing;
	struct sg_stamping stamping;
	struct sg_estimate estimate;
};
