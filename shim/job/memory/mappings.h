/*
 * The virtual memory APIs of CUDA and ROCr, in which memory lasts until its last handle and its
 * last mapping are gone. A slot has one vendor, so there is one table. Unknown handles, such as
 * imported ones, cost nothing.
 */
#pragma once

#include "hook/thread.h"
#include "job/memory/quota.h"

/* Takes and returns the vendor's code. After a success, it ends the reservation. */
int sg_mappings_created(int code, const uint64_t *handle, const struct sg_charge *charge);

/* The functions below need this lock. */
extern struct sg_mutex sg_mappings_lock;

/* Makes the call and notes its success in one step, since handles and addresses are reused. */
#define SG_MAPPINGS(call, note)               \
	({                                    \
		SG_LOCKED(&sg_mappings_lock); \
		int code_ = (call);           \
                                              \
		if (!code_)                   \
			note;                 \
		code_;                        \
	})

void sg_mappings_retained(uint64_t handle, uint64_t address);
void sg_mappings_released(uint64_t handle);

void sg_mappings_mapped(uint64_t address, uint64_t bytes, uint64_t handle);

/* The range may span several mappings. */
void sg_mappings_unmapped(uint64_t address, uint64_t bytes);
