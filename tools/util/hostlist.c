#include "util/hostlist.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/text.h"

#define MOST_STEPS 1000000 /* a step is one number of one range */
#define NAME_SIZE 256
#define SEPARATORS ", \t"

struct walk {
	sg_hostlist_fn *visit;
	void *context;
	const char *wanted; /* unless NULL, names that cannot become this one are passed over */
	char name[NAME_SIZE];
	int steps;
	bool is_over;
};

struct range {
	uint64_t first, last;
	int width;
};

/* Reads N or N-M. Returns the comma or bracket that follows, or NULL. */
static const char *scan_range(const char *text, struct range *range)
{
	const char *rest = sg_scan_number(text, &range->first);

	if (!rest)
		return NULL;
	range->width = (int)(rest - text);
	range->last = range->first;
	if (*rest == '-')
		rest = sg_scan_number(rest + 1, &range->last);
	return rest && (*rest == ',' || *rest == ']') && range->first <= range->last ? rest : NULL;
}

/*
 * The least number from `least` on that some of the leading digits spell. False if there is none.
 */
static bool skip_to_spelled(const char *digits, uint64_t *least)
{
	for (uint64_t number = 0; sg_is_digit(*digits); digits++) {
		if (__builtin_mul_overflow(number, 10, &number) ||
		    __builtin_add_overflow(number, *digits - '0', &number))
			break;
		if (number >= *least) {
			*least = number;
			return true;
		}
	}
	return false;
}

static bool expand(struct walk *walk, size_t used, const char *pattern);

static bool expand_range(struct walk *walk, size_t used, struct range range, const char *rest)
{
	for (uint64_t number = range.first; !walk->is_over; number++) {
		if (walk->wanted &&
		    (!skip_to_spelled(walk->wanted + used, &number) || number > range.last))
			break;
		if (++walk->steps > MOST_STEPS ||
		    !sg_format(walk->name + used, NAME_SIZE - used, "%0*" PRIu64, range.width,
		               number) ||
		    !expand(walk, strlen(walk->name), rest))
			return false;
		if (number == range.last)
			break;
	}
	return true;
}

/* Appends `pattern`, up to a separator outside brackets, to the `used` letters of the name. */
static bool expand(struct walk *walk, size_t used, const char *pattern)
{
	size_t plain = strcspn(pattern, "[" SEPARATORS);
	const char *rest = pattern + plain;
	struct range range;

	if (!sg_format(walk->name + used, NAME_SIZE - used, "%.*s", (int)plain, pattern))
		return false;
	used += plain;
	if (walk->wanted && !sg_skip_prefix(walk->wanted, walk->name))
		return true;
	if (*rest != '[') {
		walk->is_over = !walk->visit(walk->name, walk->context);
		return true;
	}

	const char *end = strchr(rest, ']');

	while (end && rest < end && !walk->is_over)
		if (!(rest = scan_range(rest + 1, &range)) ||
		    !expand_range(walk, used, range, end + 1))
			return false;
	return end != NULL;
}

static bool walk_through(const char *list, struct walk walk)
{
	while (*(list += strspn(list, SEPARATORS)) && !walk.is_over) {
		if (!expand(&walk, 0, list))
			return false;
		for (bool in_range = false; *list && (!strchr(SEPARATORS, *list) || in_range);
		     list++)
			in_range = *list == '[' || (in_range && *list != ']');
	}
	return true;
}

bool sg_hostlist_each(const char *list, sg_hostlist_fn *visit, void *context)
{
	return walk_through(list, (struct walk){.visit = visit, .context = context});
}

static bool look_for(const char *name, void *wanted)
{
	const char **text = wanted;

	if (strcmp(name, *text) == 0)
		*text = NULL;
	return *text != NULL;
}

bool sg_hostlist_has(const char *list, const char *name)
{
	walk_through(list, (struct walk){.visit = look_for, .context = &name, .wanted = name});
	return !name;
}
