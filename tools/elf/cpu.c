#include "elf/cpu.h"

#include <cpuid.h>
#include <stdbool.h>

enum { EAX, EBX, ECX, EDX };
enum { YMM = 0x6, ZMM = 0xe6, TILES = 0x60000 }; /* bits of XCR0 */

static const struct feature {
	const char *flag;
	int level;
	unsigned leaf, subleaf, word, bit, state;
} features[] = {
#define FEATURE(symbol, ...) {__VA_ARGS__},
#include "cpu.def"
#undef FEATURE
};

static bool has_bit(unsigned leaf, unsigned subleaf, unsigned word, unsigned bit)
{
	unsigned words[4];

	return __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX],
	                         &words[EDX]) &&
	       words[word] >> bit & 1;
}

uint64_t sg_cpu_features(void)
{
	unsigned saved = 0;
	static uint64_t found; /* cpuid is slow in a virtual machine */

	if (found)
		return found;
	if (has_bit(1, 0, ECX, 27)) /* OSXSAVE */
		__asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
	for (int i = 0; i < SG_FEATURE_COUNT; i++) {
		const struct feature *feature = &features[i];

		if (has_bit(feature->leaf, feature->subleaf, feature->word, feature->bit) &&
		    (saved & feature->state) == feature->state)
			found |= SG_FEATURE(i);
	}
	return found;
}

uint64_t sg_level_features(int level)
{
	uint64_t found = 0;

	for (int i = 0; i < SG_FEATURE_COUNT; i++)
		if (features[i].level && features[i].level <= level)
			found |= SG_FEATURE(i);
	return found;
}

int sg_cpu_level(void)
{
	uint64_t lacking = ~sg_cpu_features();
	int level = SG_TOP_LEVEL;

	while (sg_level_features(level) & lacking)
		level--;
	return level;
}

int sg_features_level(uint64_t set)
{
	int level = 1;

	for (int i = 0; i < SG_FEATURE_COUNT; i++)
		if (set & SG_FEATURE(i) && features[i].level > level)
			level = features[i].level;
	return level;
}

const char *sg_feature_flag(enum sg_feature feature)
{
	return features[feature].flag;
}
