/* How much of each of its GPUs a slot may use, and how people write that. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

#define SG_WHOLE 1000000u /* fractions are in parts per million */
#define SG_MIB (UINT64_C(1) << 20)
#define SG_AMOUNT_SIZE 32
#define SG_HEAVIEST_WEIGHT 1000000

/*
 * Backfill runs only while the card's owners are idle. A job with no class is an owner. A ledger of
 * version 1 has padding in this place, so the values are ones that it will not hold by chance.
 */
enum sg_class { SG_OWNER = 0x6e776fc1, SG_BACKFILL = 0x6b6162c1 };

/* In each field, 0 means that there is no such limit. */
struct sg_limits {
	uint64_t memory_bytes;
	uint32_t memory_ppm; /* of the card; where both are set, the smaller holds */
	uint32_t weight;
	uint32_t time_ppm;
	uint32_t class;
};

/* 4G, 4GB, 4 GiB, 4096M, 1.5G, or a bare number of MiB. */
bool sg_size_parse(const char *text, uint64_t *bytes, struct sg_error *error);

/* Each sets its own field of `limits`. Memory is a size or a percentage. */
bool sg_limits_parse_memory(struct sg_limits *limits, const char *text, struct sg_error *error);
bool sg_limits_parse_weight(struct sg_limits *limits, const char *text, struct sg_error *error);
bool sg_limits_parse_time(struct sg_limits *limits, const char *text, struct sg_error *error);

/* The same by the key's position in SG_LIMIT_KEYS. */
#define SG_LIMIT_KEYS "memory", "weight", "limit", "class"
enum sg_limit_key { SG_KEY_MEMORY, SG_KEY_WEIGHT, SG_KEY_TIME, SG_KEY_CLASS, SG_LIMIT_KEY_COUNT };
bool sg_limits_parse(struct sg_limits *limits, int key, const char *text, struct sg_error *error);

/* For text that has parsed. Whether it probably means something else; `doubt` then says what. */
bool sg_limits_doubt(int key, const char *text, struct sg_error *doubt);

static inline bool sg_limits_are_backfill(const struct sg_limits *limits)
{
	return limits->class == SG_BACKFILL;
}

static inline bool sg_limits_have_memory(const struct sg_limits *limits)
{
	return limits->memory_bytes || limits->memory_ppm;
}

bool sg_limits_any(const struct sg_limits *limits);

/* Keeps the smaller of each limit. */
void sg_limits_narrow(struct sg_limits *limits, const struct sg_limits *other);

/* The same, but it gives no weight to a job that has none, since that counts as 1. */
void sg_limits_lower(struct sg_limits *limits, const struct sg_limits *most);

/* Takes each limit that `other` has, be it smaller or larger. */
void sg_limits_replace(struct sg_limits *limits, const struct sg_limits *other);

/* Those of `limits` that `other` does not have in the same way. */
struct sg_limits sg_limits_difference(const struct sg_limits *limits,
                                      const struct sg_limits *other);

/* Turns the limits of one share into those of several. */
void sg_limits_multiply(struct sg_limits *limits, int shares);

/* The memory cap on a card of that size, or 0. A size of 0 means that it is not known. */
uint64_t sg_limits_cap_bytes(const struct sg_limits *limits, uint64_t card_bytes);

/*
 * The cap on a card once a job's limits have been changed from `given` to `now`. It had `cap_bytes`
 * there, which is less than `given` says where it has less of this card than of its others.
 */
uint64_t sg_limits_changed_cap(const struct sg_limits *given, const struct sg_limits *now,
                               uint64_t cap_bytes, uint64_t card_bytes);

static inline uint32_t sg_part_ppm(uint64_t part, uint64_t whole)
{
	return part >= whole ? SG_WHOLE : (uint32_t)((double)part / (double)whole * SG_WHOLE + 0.5);
}
