/*
 * A job's status file: the figures of its private ledger, in a file beside it that all users can
 * read. It has a heartbeat and a checksum in place of a lock, which any reader could hold forever.
 */
#pragma once

#include <string.h>

#include "core/state/ledger_file.h"

#define SG_STATUS_FILE_SUFFIX ".notice"
#define SG_STATUS_FILE_MOST_GPUS (2 * SG_MAX_GPUS)

struct sg_status_gpu {
	char id[SG_ID_SIZE], pci[SG_PCI_SIZE], uuid[SG_UUID_SIZE], model[SG_MODEL_SIZE];
	uint32_t share_ppm, methods;
	uint64_t own_ns, contended_ns, held_back_ns;
	uint64_t card_bytes, cap_bytes, peak_pages, pages;
};

/* It has its ledger's version, and a struct sg_control after the GPUs if the ledger has one. */
struct sg_status_file {
	uint64_t sum; /* the checksum of the rest */
	uint32_t version, gpu_count, is_heartbeat, is_degraded;
	struct sg_ledger_identity identity;
	uint64_t last_seen_ns, guarded_calls, refused_allocations;
	struct sg_process first_processes[SG_LEDGER_FIRST_PROCESSES];
	struct sg_status_gpu gpus[];
};

/* These copy members that a ledger and a status file have in common, in either direction. */
#define SG_COPY_ARRAY(to, from, member) memcpy((to)->member, (from)->member, sizeof(to)->member)
#define SG_COPY_GPU_NAMES(to, from)                                                                \
	(SG_COPY_ARRAY(to, from, id), SG_COPY_ARRAY(to, from, pci), SG_COPY_ARRAY(to, from, uuid), \
	 SG_COPY_ARRAY(to, from, model))

size_t sg_status_file_size(uint32_t version, size_t gpu_count);
uint64_t sg_status_file_sum(const struct sg_status_file *file);

/* Where the status file of that ledger lies. False if the path is too long. */
bool sg_status_file_path(const char *ledger_path, uint64_t run, char path[PATH_MAX]);

/*
 * Writes the file, unless the job has no GPU. Leaves out the memory of `leaving_record`, which may
 * be SG_UNKNOWN. With `is_heartbeat`, readers take the job for alive while the file is fresh. A
 * failure is ignored, and errno is kept.
 */
void sg_status_file_post(const char *ledger_path, struct sg_ledger *ledger, int leaving_record,
                         bool is_heartbeat);

/* Whether a heartbeat is due. Only one of the job's processes is told so each second. */
bool sg_status_file_take_heartbeat(struct sg_ledger *ledger);
