/* The instruction sets beyond plain x86-64, and which of them this CPU has. */
#pragma once

#include <stdint.h>

enum sg_feature {
#define FEATURE(symbol, ...) SG_##symbol,
#include "cpu.def"
#undef FEATURE
	SG_FEATURE_COUNT
};

/* A set of features is a uint64_t. */
#define SG_FEATURE(feature) (UINT64_C(1) << (feature))
_Static_assert(SG_FEATURE_COUNT < 64, "a set also has a bit for no feature");

enum { SG_TOP_LEVEL = 4 };

uint64_t sg_cpu_features(void);

/* All that x86-64-vN has. */
uint64_t sg_level_features(int level);

/* The highest level that this CPU has in full. */
int sg_cpu_level(void);

/* The lowest level that has all of the set, leaving aside features that no level has. */
int sg_features_level(uint64_t set);

/* The flag in /proc/cpuinfo, except for sse3 and lzcnt, which it calls pni and abm. */
const char *sg_feature_flag(enum sg_feature feature);
