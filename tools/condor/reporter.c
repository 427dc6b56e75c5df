#include "condor/reporter.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/scheduler/ad.h"

#define TOTAL "ChirpGPUsTotalSeconds"
#define ROWS "ProvisionedResources"

bool sg_reporter_open(struct sg_reporter *reporter)
{
	SG_AUTO_FREE char *job_ad = sg_ad_load(environ, SG_JOB_AD);
	SG_AUTO_FREE char *total = sg_ad_get(job_ad, TOTAL);
	SG_AUTO_FREE char *rows = sg_ad_get(job_ad, ROWS);

	*reporter = (struct sg_reporter){.chirp.socket = -1,
	                                 .earlier_seconds = total ? strtod(total, NULL) : 0};

	/* The user log has a row for each NAME in this list, filled from NAMEUsage. */
	if (rows && !sg_contains_word(rows, "GPUsSeconds") &&
	    !SG_FORMAT(reporter->resources, "\"%s GPUsSeconds\"", rows))
		reporter->resources[0] = '\0';
	return sg_chirp_find(&reporter->chirp);
}

void sg_reporter_send(struct sg_reporter *reporter, const struct sg_job_ad *ad)
{
	/* Names that start with Chirp are always accepted; others, if the access point allows. */
	const struct {
		const char *name, *standard_name;
		int decimals;
		double value;
		bool is_known;
	} figures[] = {
		{TOTAL, NULL, 3, reporter->earlier_seconds + ad->seconds, true},
		{"ChirpGPUsSeconds", "GPUsSecondsUsage", 3, ad->seconds, ad->is_measured},
		{"ChirpGPUsAverageUsage", "GPUsAverageUsage", 3, ad->average, ad->is_measured},
		{"ChirpGPUsMemoryUsage", "GPUsMemoryUsage", 0, (double)ad->peak_mib, true},
	};
	char value[64];

	for (size_t i = 0; i < SG_COUNT(figures); i++) {
		SG_FORMAT(value, "%.*f", figures[i].decimals, figures[i].value);
		if (!figures[i].is_known)
			SG_COPY(value, "undefined");
		if (!sg_chirp_set(&reporter->chirp, figures[i].name, value))
			return;
		if (figures[i].standard_name)
			sg_chirp_set(&reporter->chirp, figures[i].standard_name, value);
	}
	if (reporter->resources[0] && !reporter->has_told_rows)
		sg_chirp_set(&reporter->chirp, ROWS, reporter->resources);
	reporter->has_told_rows = true;
}
