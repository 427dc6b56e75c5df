#include "records/words.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/gpu/limits.h"
#include "records/period.h"

static SG_PRINTF(1) struct sg_words words(const char *format, ...)
{
	struct sg_words made;
	va_list args;

	va_start(args, format);
	vsnprintf(made.text, sizeof made.text, format, args);
	va_end(args);
	return made;
}

struct sg_words sg_words_size(double bytes)
{
	return bytes < SG_GIB ? words("%.0f MiB", bytes / SG_MIB)
	                      : words("%.1f GiB", bytes / SG_GIB);
}

struct sg_words sg_words_duration(double seconds)
{
	struct sg_words made;

	sg_duration_format(sg_or_zero(seconds), made.text);
	return made;
}

struct sg_words sg_words_hours(double seconds)
{
	double hours = seconds / SG_HOUR_SECONDS;

	if (isnan(hours))
		return (struct sg_words){""};
	if (hours > 0 && hours < 0.0001)
		return (struct sg_words){"<0.0001"};
	if (hours >= 1e8)
		return words("%.2g", hours);
	return words("%.*f", hours >= 1e6 || hours == 0 ? 0 : hours >= 0.01 ? 2 : 4, hours);
}

struct sg_words sg_words_percent(double part)
{
	if (isnan(part))
		return (struct sg_words){""};
	if (part > 0 && part < 0.005)
		return (struct sg_words){"<1%"};
	return part >= 100 ? (struct sg_words){">9999%"} : words("%d%%", (int)(100 * part + 0.5));
}

struct sg_words sg_words_count(double count, const char *singular)
{
	return words("%.0f %s%s", count, singular, count == 1 ? "" : "s");
}

struct sg_words sg_words_card(const struct sg_row_gpu *gpu)
{
	return isnan(gpu->number) ? words("GPU %.80s", sg_row_gpu_id(gpu))
	                          : words("GPU %.0f (%.80s)", gpu->number, sg_row_gpu_id(gpu));
}
