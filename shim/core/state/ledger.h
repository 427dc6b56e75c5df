/*
 * The ledger: one private file for each run of a job, which all of its processes map. It holds
 * the job's identity and its counters. No lock is shared and every update is one atomic step, so
 * a process may be killed at any instruction.
 */
#pragma once

#include "core/base/process.h"
#include "core/gpu/gpu.h"
#include "core/scheduler/scheduler.h"
#include "core/state/control.h"
#include "core/state/interval_union.h"
#include "core/state/memory_counters.h"
#include "core/state/turn.h"

/* Version 1 ends with the GPUs. From 2 on, a struct sg_control follows them. */
#define SG_LEDGER_VERSION 2
#define SG_LEDGER_FIRST_PROCESSES 16
#define SG_LEDGER_NAME_SIZE 56

/* Raises an atomic number to `value`, unless it is there already. Gives what it was before. */
#define SG_RAISE(number, value)                                                                   \
	({                                                                                        \
		__typeof__(*(number) + 0) wanted_ = (value), seen_ = *(number);                   \
                                                                                                  \
		while (seen_ < wanted_ && !atomic_compare_exchange_weak(number, &seen_, wanted_)) \
			;                                                                         \
		seen_;                                                                            \
	})

/* How far `collect` has come with a ledger. Nobody enters one that is not open. */
enum sg_ledger_stage { SG_STAGE_OPEN, SG_STAGE_CLOSING, SG_STAGE_CLOSED };

enum sg_message_state { SG_MESSAGE_NONE, SG_MESSAGE_CLAIMED, SG_MESSAGE_WRITTEN };

/* How a GPU's time was measured; a set of these. */
enum sg_method { SG_SAMPLED = 1, SG_EVENTS = 2, SG_UNMEASURED = 4 };

/* Kept among a GPU's `methods`, where earlier releases pass over it and copy it to status files. */
#define SG_UNGUARDED_RUNTIME 8u

/*
 * What tells when a job is over. A scheduler's job with steps may have no process for a while. From
 * SG_ALLOCATED on, the scheduler has told all of the job's cards, and its entries are in their
 * order.
 */
enum sg_lifetime {
	SG_WHILE_RUNNING, /* it lasts while it has a process */
	SG_WITH_STEPS,    /* more steps may come, with more cards */
	SG_ALLOCATED,     /* the scheduler must be asked when it ended */
	SG_HELD,          /* it lasts until the scheduler's epilog releases it */
	SG_RELEASED,      /* the scheduler has ended it, at `last_seen_ns` */
};

/*
 * Written before the file gets its name, and then only `lifetime` changes. Text that does not apply
 * is empty.
 */
struct sg_ledger_identity {
	char job[SG_JOB_ID_SIZE], parent[SG_JOB_ID_SIZE];
	char host[72], boot_id[SG_BOOT_ID_SIZE], slot[SG_SLOT_NAME_SIZE];
	char user[SG_USER_SIZE], group[SG_USER_SIZE]; /* if the scheduler names them */
	char assigned_by[256];
	uint32_t attempt, mode, gid, gpu_capacity;
	uint64_t start_ns; /* since 1970; later times are those of sg_ledger_now_ns */
	struct sg_limits limits;

	/* Filled in by sg_ledger_enter. */
	uint64_t run;                   /* tells this ledger from every other */
	char name[SG_LEDGER_NAME_SIZE]; /* of its file; under another, it is a link or a copy */
	uint64_t boot_ns;               /* when the machine started, or 0 if that is not recorded */

	uint32_t lifetime;
};

/* A job's part in sharing a GPU's time. Times are of the monotonic clock. */
struct sg_sharing {
	_Atomic uint64_t contended_ns; /* the job's part of the busy time that it shared */
	_Atomic uint64_t others_ns;    /* the rest of that time */
	_Atomic uint64_t held_back_ns, held_until_ns;
	_Atomic int64_t limit_origin_ns;

	_Atomic uint64_t wanted_ns, launch_ns;
	_Atomic uint64_t busy_until_ns[16]; /* indexed by a process's record */
	_Atomic uint64_t lease_ns;          /* until when some process may write `turn` */
	_Atomic uint32_t phase, has_short_kernels;
	struct sg_turn turn;
};

struct sg_ledger_gpu {
	_Atomic uint64_t key; /* a hash of the GPU's id; 0 while the entry is free */
	_Atomic uint32_t is_described, methods;
	char id[SG_ID_SIZE], pci[SG_PCI_SIZE], uuid[SG_UUID_SIZE], model[SG_MODEL_SIZE];
	uint32_t share_ppm; /* 0 for a GPU outside the slot */
	struct sg_interval_union busy;
	struct sg_memory_counters memory;
	struct sg_sharing sharing;
};

/* An allocation that failed for lack of memory. Sizes are in MiB, and stop at their largest. */
union sg_refusal {
	uint64_t word; /* 0 for none */
	struct {
		uint64_t asked_mib : 24, held_mib : 24, gpu : 14, cause : 2;
	};
};

enum sg_refusal_cause { SG_AT_CAP = 1, SG_CARD_FULL };

struct sg_ledger {
	char magic[12];
	uint32_t version;
	struct sg_ledger_identity identity;
	_Atomic uint64_t last_seen_ns, guarded_calls, refused_allocations;
	_Atomic uint32_t record_count; /* no process has ever had a later record */
	_Atomic uint32_t is_degraded, message_state, stage;
	_Atomic uint64_t posted_ns; /* when its status file was last written */

	/* Earlier releases of version 1 use the next two fields for the end of a long message. */
	char first_message[SG_MESSAGE_SIZE - 2 * sizeof(uint64_t)];
	_Atomic uint64_t last_refusal, last_refusal_ns;

	/* More than one where steps or ranks enter the same job side by side. */
	_Atomic uint64_t first_process_count;
	struct sg_process first_processes[SG_LEDGER_FIRST_PROCESSES];

	struct sg_ledger_gpu gpus[];
};

uint64_t sg_ledger_gpu_key(const struct sg_gpu *gpu);

/* The job's own time on the GPU. */
static inline uint64_t sg_ledger_own_ns(const struct sg_ledger_gpu *gpu)
{
	uint64_t others_ns = gpu->sharing.others_ns, total_ns = gpu->busy.total_ns;

	return total_ns - sg_min(others_ns, total_ns);
}

/* Where that many GPUs end. */
static inline size_t sg_ledger_gpus_end(uint32_t count)
{
	return sizeof(struct sg_ledger) + count * sizeof(struct sg_ledger_gpu);
}

size_t sg_ledger_size(uint32_t version, uint32_t gpu_capacity);

/* Fills in a ledger of that size that is all zeros. */
void sg_ledger_init(struct sg_ledger *ledger, uint32_t version,
                    const struct sg_ledger_identity *identity);

/* NULL in version 1. */
struct sg_control *sg_ledger_control(const struct sg_ledger *ledger);

/* The job's limits as they were last set. */
struct sg_limits sg_ledger_limits(const struct sg_ledger *ledger);

/* Brings each GPU's parked memory, time and obstacle up to when the job was last seen. */
void sg_ledger_sum_up_parking(struct sg_ledger *ledger);

/*
 * Whether a file of `size` bytes that starts so is a whole ledger that this version reads. If not,
 * errno is ENOTSUP for another version and EINVAL for damage.
 */
bool sg_ledger_check(const struct sg_ledger *ledger, size_t size, struct sg_error *error);

/* Whether a mapped ledger that had this identity has been neither cut short nor overwritten. */
bool sg_ledger_is_intact(const struct sg_ledger *ledger, uint32_t version,
                         const struct sg_ledger_identity *identity);

/* Finds the GPU's entry, or makes it. NULL if the ledger is full. */
struct sg_ledger_gpu *sg_ledger_gpu(struct sg_ledger *ledger, const struct sg_gpu *gpu,
                                    uint32_t share_ppm);

/* The time since 1970, were the clock never set after the job's start. */
uint64_t sg_ledger_now_ns(const struct sg_ledger_identity *identity);

/* Makes an entry that nobody has used stand for that GPU. */
void sg_ledger_name_gpu(struct sg_ledger_gpu *entry, const struct sg_gpu *gpu);

/* The GPU's entry, or NULL. */
const struct sg_ledger_gpu *sg_ledger_find_gpu(const struct sg_ledger *ledger, const char *id);

/* Notes that the job was alive just now. Its end is the last such time. */
void sg_ledger_touch(struct sg_ledger *ledger);

/* Only the job's first message is kept. */
void sg_ledger_note(struct sg_ledger *ledger, const char *message);

/* Counts a refusal, and keeps it as the last unless `gpu` is NULL. */
void sg_ledger_note_refusal(struct sg_ledger *ledger, const struct sg_ledger_gpu *gpu,
                            enum sg_refusal_cause cause, uint64_t asked_pages, uint64_t held_pages);

void sg_ledger_add_first_process(struct sg_ledger *ledger, struct sg_process process);
bool sg_ledger_has_live_first_process(const struct sg_ledger *ledger);

bool sg_ledger_is_of_this_boot(const struct sg_ledger *ledger);

/* Whether its scheduler holds the job, with or without a process. */
static inline bool sg_ledger_is_held(const struct sg_ledger *ledger)
{
	return ledger->identity.lifetime == SG_HELD && sg_ledger_is_of_this_boot(ledger);
}
