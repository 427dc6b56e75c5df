/* Times and durations, as people and records write them. A time is in seconds since 1970. */
#pragma once

#include "core/base/error.h"

#define SG_TIME_SIZE 32

/* From `since` up to but not including `until`. All zeros is all time. */
struct sg_period {
	double since, until;
	bool has_until;
};

/* 2026-12, 2026-12-25, 2026-12-25 10:30, with an optional zone; now, today, yesterday; 7d ago. */
bool sg_time_parse(const char *text, double *time, struct sg_error *error);

/* Only a date, with or without a time. It is local unless it names its zone. */
bool sg_date_parse(const char *text, double *time);

/* 0, 90s, 30m, 12h, 7d or 2w. */
bool sg_duration_parse(const char *text, double *seconds);

/* As in a record: 2026-12-25T10:10:42Z. */
void sg_time_format(double time, char text[SG_TIME_SIZE]);

/* 4.2s, 3m05s, 2h10m or 3d04h. */
void sg_duration_format(double seconds, char text[SG_TIME_SIZE]);

/* A day or a month in the local time zone. */
struct sg_day {
	double start, end;
	char text[SG_TIME_SIZE]; /* 2026-12-25 or 2026-12 */
};

struct sg_day sg_day_at(double time);
struct sg_day sg_month_at(double time);

/* How much of a job lies in the period, from 0 to 1. The parts of adjoining periods add up. */
double sg_period_part(const struct sg_period *period, double start, double seconds);
