#include "records/period.h"

#include <string.h>
#include <time.h>

#include "core/base/text.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, WEEK = 7 * DAY };

#define LAST_TIME 253402300799.0 /* the end of the year 9999 */

/* Reads one of `leaders`, if there are any, and a strptime field of exactly that many digits. */
static bool take(const char **at, const char *leaders, const char *format, int digits,
                 struct tm *parts)
{
	const char *text = *at;

	if (*leaders && (!*text || !strchr(leaders, *text++)))
		return false;
	if (!sg_is_digit(*text) || strptime(text, format, parts) != text + digits)
		return false;
	*at = text + digits;
	return true;
}

/* Not strptime's %z, which takes neither "Z" nor a colon before glibc 2.23. */
static bool parse_zone(const char *text, int *offset_seconds)
{
	struct tm offset = {0};
	int sign = *text == '-' ? -1 : 1;

	if (take(&text, "+-", "%H", 2, &offset) && !take(&text, ":", "%M", 2, &offset))
		take(&text, "", "%M", 2, &offset);
	*offset_seconds = sign * (offset.tm_hour * HOUR + offset.tm_min * MINUTE);
	return !*text || sg_same_word(text, "Z") || sg_same_word(text, "UTC");
}

bool sg_date_parse(const char *text, double *time)
{
	struct tm parts = {.tm_mday = 1, .tm_isdst = -1};
	int offset_seconds;

	if (!take(&text, "", "%Y", 4, &parts) || !take(&text, "-", "%m", 2, &parts))
		return false;

	bool has_day = *text == '-';

	if (has_day && !take(&text, "-", "%d", 2, &parts))
		return false;
	if (has_day && take(&text, "Tt ", "%H", 2, &parts) && take(&text, ":", "%M", 2, &parts) &&
	    take(&text, ":", "%S", 2, &parts) && *text == '.')
		text += 1 + strspn(text + 1, "0123456789");

	struct tm day = {
		.tm_year = parts.tm_year, .tm_mon = parts.tm_mon, .tm_mday = parts.tm_mday};
	time_t day_start = timegm(&day);

	/* timegm moves a day that the month lacks into the next month. */
	if (day_start < 0 || parts.tm_sec > 60 || day.tm_mon != parts.tm_mon ||
	    !parse_zone(text + (*text == ' '), &offset_seconds))
		return false;
	*time = (double)(*text ? day_start + parts.tm_hour * HOUR + parts.tm_min * MINUTE +
	                                 parts.tm_sec - offset_seconds
	                       : mktime(&parts));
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

static double midnight(bool is_yesterdays)
{
	double today = sg_day_at((double)time(NULL)).start;

	return is_yesterdays ? sg_day_at(today - 1).start : today;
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

static time_t whole_time(double time)
{
	return (time_t)(time < 0 ? 0 : time < LAST_TIME - DAY ? time : LAST_TIME - DAY);
}

static struct sg_day span_at(double time, bool is_month)
{
	struct sg_day span = {0};
	struct tm parts;

	localtime_r(&(time_t){whole_time(time)}, &parts);
	strftime(span.text, sizeof span.text, is_month ? "%Y-%m" : "%Y-%m-%d", &parts);
	for (int later = 0; later <= 1; later++)
		*(later ? &span.end : &span.start) =
			(double)mktime(&(struct tm){.tm_year = parts.tm_year,
		                                    .tm_mon = parts.tm_mon + (is_month ? later : 0),
		                                    .tm_mday = is_month ? 1 : parts.tm_mday + later,
		                                    .tm_isdst = -1});
	return span;
}

/* mktime looks at the zone's file each time, so the days are remembered. */
struct sg_day sg_day_at(double time)
{
	static struct sg_day known[8192];
	time_t whole = whole_time(time);
	struct sg_day *day = &known[whole / (DAY / 2) % SG_COUNT(known)];

	if ((double)whole < day->start || (double)whole >= day->end)
		*day = span_at(time, false);
	return *day;
}

struct sg_day sg_month_at(double time)
{
	return span_at(time, true);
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
