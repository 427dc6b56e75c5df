#include "core/gpu/limits.h"

#include <string.h>

#include "core/base/choices.h"
#include "core/base/text.h"

#define LARGEST_SIZE (UINT64_C(1) << 60)
#define FEWEST_LIKELY_MIB 200
#define MOST_LIKELY_MIB 1000000

struct decimal {
	uint64_t whole, fraction, scale;
};

/* Reads 4, 1.5 or .5 and the blanks after it. Returns the rest, or NULL. */
static const char *scan_decimal(const char *text, struct decimal *number)
{
	*number = (struct decimal){.scale = 1};
	if (*text != '.' || !sg_is_digit(text[1]))
		text = sg_scan_number(text, &number->whole);
	if (text && *text == '.') {
		for (text++; sg_is_digit(*text); text++) {
			if (number->scale < SG_WHOLE) {
				number->fraction = number->fraction * 10 + (uint64_t)(*text - '0');
				number->scale *= 10;
			}
		}
	}
	return text ? text + strspn(text, " \t") : NULL;
}

/* Saturates at LARGEST_SIZE. */
static uint64_t times(const struct decimal *number, uint64_t unit)
{
	if (number->whole >= LARGEST_SIZE / unit)
		return LARGEST_SIZE;
	return number->whole * unit + number->fraction * unit / number->scale;
}

/* The bytes in a unit, or 0. */
static uint64_t unit_bytes(const char *unit)
{
	static const char letters[] = "kmgt";

	if (!*unit)
		return SG_MIB;
	if (sg_same_word(unit, "b"))
		return 1;

	const char *letter = strchr(letters, sg_lower(*unit++));

	if (!letter || (*unit && !sg_same_word(unit, "b") && !sg_same_word(unit, "i") &&
	                !sg_same_word(unit, "ib")))
		return 0;
	return UINT64_C(1024) << (10 * (letter - letters));
}

bool sg_size_parse(const char *text, uint64_t *bytes, struct sg_error *error)
{
	struct decimal number;
	const char *rest = scan_decimal(text, &number);
	uint64_t unit = rest ? unit_bytes(rest) : 0;

	if (!unit)
		return SG_FAIL(error, "'%.64s' is not a size; write it like 4G, 1.5G or 4096M",
		               text);
	*bytes = times(&number, unit);
	return *bytes < LARGEST_SIZE || SG_FAIL(error, "the size %.64s is too large", text);
}

static bool parse_percent(const char *text, uint32_t *ppm, struct sg_error *error)
{
	struct decimal number;
	const char *rest = scan_decimal(text, &number);

	if (!rest || (*rest && strcmp(rest, "%") != 0))
		return SG_FAIL(error, "'%.64s' is not a percentage; write it like 25%% or 12.5%%",
		               text);

	uint64_t value = times(&number, SG_WHOLE / 100);

	if (!value || value > SG_WHOLE)
		return SG_FAIL(error,
		               "%.64s is out of range; it must be above 0%% and at most 100%%",
		               text);
	if (!*rest && value < SG_WHOLE / 100)
		return SG_FAIL(error, "%.64s could be a fraction or a percentage; write it with %%",
		               text);
	*ppm = (uint32_t)value;
	return true;
}

bool sg_limits_parse_memory(struct sg_limits *limits, const char *text, struct sg_error *error)
{
	if (strchr(text, '%'))
		return parse_percent(text, &limits->memory_ppm, error);
	if (!sg_size_parse(text, &limits->memory_bytes, error))
		return false;
	return limits->memory_bytes >= SG_MIB ||
	       SG_FAIL(error,
	               "%.64s is less than 1 MiB; write a size like 4G, or a share like 25%%",
	               text);
}

bool sg_limits_parse_weight(struct sg_limits *limits, const char *text, struct sg_error *error)
{
	int weight;

	if (!sg_parse_int(text, &weight) || weight < 1 || weight > SG_HEAVIEST_WEIGHT)
		return SG_FAIL(error, "'%.64s' is not a weight; use a whole number from 1 to %d",
		               text, SG_HEAVIEST_WEIGHT);
	limits->weight = (uint32_t)weight;
	return true;
}

bool sg_limits_parse_time(struct sg_limits *limits, const char *text, struct sg_error *error)
{
	return parse_percent(text, &limits->time_ppm, error);
}

static bool parse_class(struct sg_limits *limits, const char *text, struct sg_error *error)
{
	int choice =
		sg_choose("class", text, (const char *const[]){"owner", "backfill", NULL}, error);

	limits->class = choice == 1 ? SG_BACKFILL : SG_OWNER;
	return choice >= 0;
}

bool sg_limits_parse(struct sg_limits *limits, int key, const char *text, struct sg_error *error)
{
	switch (key) {
	case SG_KEY_MEMORY:
		return sg_limits_parse_memory(limits, text, error);
	case SG_KEY_WEIGHT:
		return sg_limits_parse_weight(limits, text, error);
	case SG_KEY_TIME:
		return sg_limits_parse_time(limits, text, error);
	default:
		return parse_class(limits, text, error);
	}
}

static bool doubt_memory(const char *text, struct sg_error *doubt)
{
	struct decimal number;
	const char *unit = scan_decimal(text, &number);

	if (!unit || *unit || (number.whole >= FEWEST_LIKELY_MIB && number.whole < MOST_LIKELY_MIB))
		return false;
	if (number.whole < FEWEST_LIKELY_MIB)
		sg_error_set(
			doubt,
			"counts MiB, too few for most programs to start; for GiB, write %.32sG",
			text);
	else
		sg_error_set(doubt, "counts MiB, more than any card has; for bytes, write %.32sB",
		             text);
	return true;
}

static bool doubt_time(const char *text, struct sg_error *doubt)
{
	struct decimal number;
	const char *unit = scan_decimal(text, &number);

	if (!unit || *unit || number.whole != 1 || number.fraction)
		return false;
	sg_error_set(doubt, "means 1%% of the time; for all of it, write 100%%");
	return true;
}

bool sg_limits_doubt(int key, const char *text, struct sg_error *doubt)
{
	return key == SG_KEY_MEMORY ? doubt_memory(text, doubt)
	                            : key == SG_KEY_TIME && doubt_time(text, doubt);
}

bool sg_limits_any(const struct sg_limits *limits)
{
	return sg_limits_have_memory(limits) || limits->weight || limits->time_ppm ||
	       sg_limits_are_backfill(limits);
}

static uint64_t tighter(uint64_t a, uint64_t b)
{
	return !a || (b && b < a) ? b : a;
}

void sg_limits_narrow(struct sg_limits *limits, const struct sg_limits *other)
{
	limits->memory_bytes = tighter(limits->memory_bytes, other->memory_bytes);
	limits->memory_ppm = (uint32_t)tighter(limits->memory_ppm, other->memory_ppm);
	limits->weight = (uint32_t)tighter(limits->weight, other->weight);
	limits->time_ppm = (uint32_t)tighter(limits->time_ppm, other->time_ppm);
	if (sg_limits_are_backfill(other))
		limits->class = SG_BACKFILL;
}

void sg_limits_lower(struct sg_limits *limits, const struct sg_limits *most)
{
	bool has_weight = limits->weight;

	sg_limits_narrow(limits, most);
	limits->weight *= has_weight;
}

void sg_limits_replace(struct sg_limits *limits, const struct sg_limits *other)
{
	if (sg_limits_have_memory(other)) {
		limits->memory_bytes = other->memory_bytes;
		limits->memory_ppm = other->memory_ppm;
	}
	limits->weight = other->weight ?: limits->weight;
	limits->time_ppm = other->time_ppm ?: limits->time_ppm;
	limits->class = other->class ?: limits->class;
}

struct sg_limits sg_limits_difference(const struct sg_limits *limits, const struct sg_limits *other)
{
	bool has_same_memory = limits->memory_bytes == other->memory_bytes &&
	                       limits->memory_ppm == other->memory_ppm;

	return (struct sg_limits){
		.memory_bytes = has_same_memory ? 0 : limits->memory_bytes,
		.memory_ppm = has_same_memory ? 0 : limits->memory_ppm,
		.weight = limits->weight == other->weight ? 0 : limits->weight,
		.time_ppm = limits->time_ppm == other->time_ppm ? 0 : limits->time_ppm,
		.class = sg_limits_are_backfill(limits) && !sg_limits_are_backfill(other)
	                         ? SG_BACKFILL
	                         : 0};
}

static uint64_t multiplied(uint64_t value, int factor, uint64_t most)
{
	return value > most / (uint64_t)factor ? most : value * (uint64_t)factor;
}

void sg_limits_multiply(struct sg_limits *limits, int shares)
{
	limits->memory_bytes = multiplied(limits->memory_bytes, shares, LARGEST_SIZE);
	limits->memory_ppm = (uint32_t)multiplied(limits->memory_ppm, shares, SG_WHOLE);
	limits->weight = (uint32_t)multiplied(limits->weight, shares, SG_HEAVIEST_WEIGHT);
	limits->time_ppm = (uint32_t)multiplied(limits->time_ppm, shares, SG_WHOLE);
}

uint64_t sg_limits_cap_bytes(const struct sg_limits *limits, uint64_t card_bytes)
{
	uint64_t part = card_bytes / SG_WHOLE * limits->memory_ppm +
	                card_bytes % SG_WHOLE * limits->memory_ppm / SG_WHOLE;
	uint64_t cap = tighter(limits->memory_bytes, part);

	return cap ? tighter(cap, card_bytes) : 0;
}

uint64_t sg_limits_changed_cap(const struct sg_limits *given, const struct sg_limits *now,
                               uint64_t cap_bytes, uint64_t card_bytes)
{
	uint64_t before_bytes = sg_limits_cap_bytes(given, card_bytes);
	uint64_t after_bytes = sg_limits_cap_bytes(now, card_bytes);

	return before_bytes && after_bytes > before_bytes ? after_bytes
	                                                  : tighter(cap_bytes, after_bytes);
}
