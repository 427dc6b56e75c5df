#include "records/job_id.h"

#include <string.h>

#include "core/base/text.h"

/* A schedd's name may have a '#' of its own. */
void sg_condor_short_id(const char *job, char id[SG_SHORT_ID_SIZE])
{
	const char *end = strrchr(job, '#'), *start = end ? memrchr(job, '#', end - job) : NULL;
	uint64_t unused;
	const char *dot = start ? sg_scan_number(start + 1, &unused) : NULL;

	if (!dot || *dot != '.' || sg_scan_number(dot + 1, &unused) != end ||
	    !sg_format(id, SG_SHORT_ID_SIZE, "%.*s", (int)(end - start - 1), start + 1))
		*id = '\0';
}

static const char *short_id(const char *job, const char *told, char room[SG_SHORT_ID_SIZE])
{
	if (*told)
		return told;
	sg_condor_short_id(job, room);
	return *room ? room : job;
}

const char *sg_row_short_id(const struct sg_row *row, char room[SG_SHORT_ID_SIZE])
{
	return short_id(row->job, row->short_id, room);
}

enum sg_fit sg_job_id_fit(const char *typed, const char *job, const char *told, const char *run)
{
	char room[SG_SHORT_ID_SIZE];
	const char *id = short_id(job, told, room);
	const char *rest = id == job ? NULL : sg_skip_prefix(id, typed);

	if (strcmp(job, typed) == 0 || (*run && strcmp(run, typed) == 0))
		return SG_FITS_FULL;
	if (!rest)
		return SG_NO_FIT;
	return !*rest ? SG_FITS_SHORT : strchr("._+", *rest) ? SG_FITS_GROUP : SG_NO_FIT;
}
