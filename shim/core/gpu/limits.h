/* How much of each of its GPUs a slot may use, and how people write that. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

#define SG_WHOLE 1000000u /* fractions are in parts per million */
#define SG_MIB (UINT64_C(1) << 20)
#define SG_AMOUNT_SIZE 32
#define SG_HEAVIEST_WEIGHT 1000000

/* In each field, 0 means that there is no such limit. */
struct sg_limits {
	uint64_t memory_bytes;
	uint32_t memory_ppm; /* of the card; where both are set, the smaller holds */
	uint32_t weight;
	uint32_t time_ppm;
};

/* 4G, 4GB, 4 GiB, 4096M, 1.5G, or a bare number of MiB. */
bool sg_size_parse(const char *text, uint64_t *bytes, struct sg_error *error);

/* Each sets its own field of `limits`. Memory is a size or a percentage. */
bool sg_limits_parse_memory(struct sg_limits *limits, const char *text, struct sg_error *error);
bool sg_limits_parse_weight(struct sg_limits *limits, const char *text, struct sg_error *error);
bool sg_limits_parse_time(struct sg_limits *limits, const char *text, struct sg_error *error);

/* For text that has parsed. Whether it probably means something else; `doubt` then says what. */
bool sg_limits_doubt_memory(const char *text, struct sg_error *doubt);
bool sg_limits_doubt_time(const char *text, struct sg_error *doubt);

bool sg_limits_any(const struct sg_limits *limits);

/* Keeps the smaller of each limit. */
void sg_limits_narrow(struct sg_limits *limits, const struct sg_limits *other);

/* Turns the limits of one share into those of several. */
void sg_limits_multiply(struct sg_limits *limits, int shares);

/* The memory cap on a card of that size, or 0. A size of 0 means that it is not known. */
uint64_t sg_limits_cap_bytes(const struct sg_limits *limits, uint64_t card_bytes);

static inline uint32_t sg_part_ppm(uint64_t part, uint64_t whole)
{
	return part >= whole ? SG_WHOLE : (uint32_t)((double)part / (double)whole * SG_WHOLE + 0.5);
}
