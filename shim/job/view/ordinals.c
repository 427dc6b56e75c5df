#include "job/view/ordinals.h"

#include <stddef.h>
#include <string.h>

#include "abi/location.h"

#define LONGEST_ARRAY 65536 /* a longer one is a mistake for the vendor to refuse */

struct ordinal_search {
	int count, *out_of_range;
};

static bool is_out_of_range(const struct ordinal_search *search, int ordinal)
{
	*search->out_of_range = ordinal;
	return ordinal < 0 || ordinal >= search->count;
}

static bool is_out_of_range_location(const struct ordinal_search *search,
                                     const struct sg_location *location)
{
	return location->type == CU_MEM_LOCATION_TYPE_DEVICE &&
	       is_out_of_range(search, location->id);
}

static bool has_location_out_of_range(const struct ordinal_search *search, const char *array,
                                      size_t stride, size_t length)
{
	for (size_t i = 0; i < length && length <= LONGEST_ARRAY; i++)
		if (is_out_of_range_location(search, (const void *)(array + i * stride)))
			return true;
	return false;
}

static bool has_out_of_range_ordinal(const struct ordinal_search *search, const int *array,
                                     int length)
{
	for (int i = 0; i < length && length <= LONGEST_ARRAY; i++)
		if (is_out_of_range(search, array[i]))
			return true;
	return false;
}

static bool points_to_out_of_range(const struct ordinal_search *search, char letter,
                                   const uintptr_t *word)
{
	const void *pointer = (const void *)word[0];
	const struct sg_allocation_properties *properties = pointer;
	const struct sg_peer_copy *copy = pointer;

	switch (pointer ? letter : '.') {
	case 'L':
		return is_out_of_range_location(search, pointer);
	case 'P':
		return is_out_of_range_location(search, &properties->location);
	case 'M':
		return is_out_of_range(search, copy->ends[0].device) ||
		       is_out_of_range(search, copy->ends[1].device);
	case 'N':
		return has_out_of_range_ordinal(search, pointer, (int)word[1]);
	case 'A':
		return has_location_out_of_range(search, pointer, sizeof(struct sg_access),
		                                 word[1]);
	case 'B':
		return has_location_out_of_range(search, pointer, sizeof(struct sg_location),
		                                 word[2]);
	default:
		return false;
	}
}

bool sg_ordinals_find_out_of_range(char letter, const uintptr_t *word, int count, int *out_of_range)
{
	const struct ordinal_search search = {count, out_of_range};
	struct sg_location location;

	switch (letter) {
	case 'd':
	case 's':
	case 'h':
		return is_out_of_range(&search, (int)*word);
	case 'c':
		return (int)*word >= 0 && is_out_of_range(&search, (int)*word);
	case 'l':
		memcpy(&location, word, sizeof location);
		return is_out_of_range_location(&search, &location);
	default:
		return points_to_out_of_range(&search, letter, word);
	}
}
