#include "records/period.h"

#include <string.h>
#include <time.h>

#include "core/base/text.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, WEEK = 7 * DAY };

#define LAST_TIME 253402300799.0 /* the end of the year 9999 */

/* Reads one of `leaders`, unless that is empty, and then exactly that many digits. */
static bool take(const char **at, const char *leaders, int digits, int *value)
{
	const char *text = *at;
	int number = 0;

	if (*leaders && (!*text || !strchr(leaders, *text++)))
		return false;
	for (; digits; digits--, text++) {
		if (!sg_is_digit(*text))
			return false;
		number = 10 * number + *text - '0';
	}
	*at = text;
	*value = number;
	return true;
}

static bool is_leap(int year)
{
	return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

/* -1 if there is no such day. Not timegm, which is too slow for a long history. */
static long days_since_1970(int year, int month, int day)
{
	static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
	long past = year - 1, leap_days = past / 4 - past / 100 + past / 400 - 477;

	if (year < 1970 || month < 1 || month > 12 || day < 1 ||
	    day > before[month] - before[month - 1] + (month == 2 && is_leap(year)))
		return -1;
	return (year - 1970) * 365L + leap_days + before[month - 1] + (month > 2 && is_leap(year)) +
	       day - 1;
}

static bool parse_zone(const char *text, int *offset)
{
	int sign = *text == '-' ? -1 : 1, hours = 0, minutes = 0;

	if (take(&text, "+-", 2, &hours) && !take(&text, ":", 2, &minutes))
		take(&text, "", 2, &minutes);
	*offset = sign * (hours * HOUR + minutes * MINUTE);
	return hours < 24 && minutes < 60 &&
	       (!*text || sg_same_word(text, "Z") || sg_same_word(text, "UTC"));
}

bool sg_date_parse(const char *text, double *time)
{
	struct tm parts = {.tm_mday = 1, .tm_isdst = -1};
	int year, month, offset;

	if (!take(&text, "", 4, &year) || !take(&text, "-", 2, &month))
		return false;
	if (take(&text, "-", 2, &parts.tm_mday) && take(&text, "Tt ", 2, &parts.tm_hour) &&
	    take(&text, ":", 2, &parts.tm_min) && take(&text, ":", 2, &parts.tm_sec) &&
	    *text == '.')
		text += 1 + strspn(text + 1, "0123456789");

	long days = days_since_1970(year, month, parts.tm_mday);

	if (days < 0 || parts.tm_hour > 23 || parts.tm_min > 59 || parts.tm_sec > 60)
		return false;
	if (!*text) {
		parts.tm_year = year - 1900;
		parts.tm_mon = month - 1;
		*time = (double)mktime(&parts);
		return true;
	}
	if (!parse_zone(text + (*text == ' '), &offset))
		return false;
	*time = (double)(days * DAY + parts.tm_hour * HOUR + parts.tm_min * MINUTE + parts.tm_sec -
	                 offset);
	return true;
}

bool sg_duration_parse(const char *text, double *seconds)
{
	static const char units[] = "smhdw";
	static const int lengths[] = {1, MINUTE, HOUR, DAY, WEEK};
	uint64_t count;
	const char *rest = sg_scan_number(text, &count);
	const char *unit = rest && *rest && !rest[1] ? strchr(units, *rest) : NULL;

	*seconds = unit ? (double)count * lengths[unit - units] : 0;
	return unit || strcmp(text, "0") == 0;
}

static double midnight(int days_ago)
{
	time_t now = time(NULL);
	struct tm today;

	localtime_r(&now, &today);
	return (double)mktime(&(struct tm){.tm_year = today.tm_year,
	                                   .tm_mon = today.tm_mon,
	                                   .tm_mday = today.tm_mday - days_ago,
	                                   .tm_isdst = -1});
}

bool sg_time_parse(const char *text, double *when, struct sg_error *error)
{
	double ago = 0;
	uint64_t seconds;
	const char *rest = *text == '@' ? sg_scan_number(text + 1, &seconds) : NULL;

	if (rest && !*rest)
		*when = (double)seconds;
	else if (sg_same_word(text, "today") || sg_same_word(text, "yesterday"))
		*when = midnight(sg_same_word(text, "yesterday"));
	else if (sg_same_word(text, "now") || sg_duration_parse(text + (*text == '-'), &ago))
		*when = (double)time(NULL) - ago;
	else if (!sg_date_parse(text, when))
		return SG_FAIL(
			error,
			"'%.64s' is not a time; write 2026-12, 2026-12-25, '2026-12-25 10:30', "
			"today, or 7d for seven days ago",
			text);
	return true;
}

void sg_time_format(double time, char text[SG_TIME_SIZE])
{
	time_t whole = (time_t)(time < -LAST_TIME  ? -LAST_TIME
	                        : time < LAST_TIME ? time
	                                           : LAST_TIME);
	struct tm parts;

	*text = '\0';
	if (gmtime_r(&whole, &parts))
		strftime(text, SG_TIME_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts);
}

void sg_duration_format(double seconds, char text[SG_TIME_SIZE])
{
	long whole = (long)(seconds < LAST_TIME ? seconds : LAST_TIME);

	if (whole < MINUTE)
		sg_format(text, SG_TIME_SIZE, "%.1fs", seconds);
	else if (whole < HOUR)
		sg_format(text, SG_TIME_SIZE, "%ldm%02lds", whole / MINUTE, whole % MINUTE);
	else if (whole < DAY)
		sg_format(text, SG_TIME_SIZE, "%ldh%02ldm", whole / HOUR, whole % HOUR / MINUTE);
	else
		sg_format(text, SG_TIME_SIZE, "%ldd%02ldh", whole / DAY, whole % DAY / HOUR);
}

static double part_before(double time, double start, double seconds)
{
	return time <= start ? 0 : time - start >= seconds ? 1 : (time - start) / seconds;
}

double sg_period_part(const struct sg_period *period, double start, double seconds)
{
	return (period->has_until ? part_before(period->until, start, seconds) : 1) -
	       part_before(period->since, start, seconds);
}
