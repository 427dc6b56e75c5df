/*
 * A job's memory on one GPU. Each process counts in a record of its own and there is no shared
 * total, so a killed process leaves one number behind, which any other can clear.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SG_MAX_RECORDS 1024
#define SG_PAGE_BYTES 4096

/* Starts as zeros. */
struct sg_memory_counters {
	/* The size that a runtime first reported. APIs differ, and a percentage needs one. */
	_Atomic uint64_t card_bytes;
	_Atomic uint64_t cap_bytes, peak_pages;
	_Atomic uint32_t pages[SG_MAX_RECORDS];
};

/* Rounds up. A size that no record could hold comes back as more than any cap. */
static inline uint64_t sg_pages(uint64_t bytes)
{
	return bytes / SG_PAGE_BYTES + (bytes % SG_PAGE_BYTES != 0);
}

/* Rounds up. */
static inline uint64_t sg_pages_mib(uint64_t pages)
{
	const uint64_t per_mib = (1 << 20) / SG_PAGE_BYTES;

	return pages / per_mib + (pages % per_mib != 0);
}

/* The pages of the first `count` records, and perhaps of some more, which are empty. */
static inline uint64_t sg_memory_counters_sum(const struct sg_memory_counters *counters,
                                              uint32_t count)
{
	const _Atomic uint32_t *at = counters->pages;
	uint64_t sum = 0;

	if (count <= 1)
		return at[0];
	for (; at < counters->pages + (count < SG_MAX_RECORDS ? count : SG_MAX_RECORDS); at += 8)
		sum += (uint64_t)at[0] + at[1] + at[2] + at[3] + at[4] + at[5] + at[6] + at[7];
	return sum;
}
