/*
 * A card's peer directory: each job that is using the card keeps its state there, in a file that
 * all users can read. Others' files are untrusted: they are read with pread and never locked, so
 * nothing that is done to them can block or crash a reader. No descriptor stays open.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "core/state/turn.h"

#define SG_MAX_PEERS 64
#define SG_PEER_DIR_NAME_SIZE 40
#define SG_PEER_DIR_PREFIX "gpu-"

struct sg_peer_dir {
	char path[PATH_MAX], own_name[SG_PEER_DIR_NAME_SIZE];
	size_t path_stem, own_stem; /* their lengths, less what a suffix adds */
	unsigned own_suffix;
	uint64_t published_ns; /* 0 while the job has no file */
	int failure;           /* errno of the last publishing, or 0 */
	void *wake_word;       /* the address of a futex that all the card's jobs share, or NULL */

	/* The directory is listed again only when it has changed. */
	struct timespec listed_change;
	char names[SG_MAX_PEERS][SG_PEER_DIR_NAME_SIZE];
	int name_count;

	struct sg_peer_state peers[SG_MAX_PEERS]; /* those that counted at the last reading */
	int peer_count;
};

/* Fills in a peer directory that is all zeros. It lies beside that ledger. Touches no file. */
void sg_peer_dir_init(struct sg_peer_dir *peer_dir, const char *ledger_path, const char *gpu_id,
                      uint64_t job);

/* Reads the peers. False and errno if the job cannot publish its state; it then has no peers. */
bool sg_peer_dir_read(struct sg_peer_dir *peer_dir, uint64_t now_ns);

void sg_peer_dir_publish(struct sg_peer_dir *peer_dir, const struct sg_peer_state *state);

/* Removes the job's file. Another of its processes that still publishes makes it again. */
void sg_peer_dir_leave(struct sg_peer_dir *peer_dir);

/* Finds the peers' names in that open directory, and removes the files that killed jobs left. */
void sg_peer_dir_list(struct sg_peer_dir *peer_dir, int directory, uint64_t now_ns);

/* Wakes the card's waiters; and waits for that, or for the time. */
void sg_peer_dir_wake(const struct sg_peer_dir *peer_dir);
void sg_peer_dir_wait(const struct sg_peer_dir *peer_dir, uint64_t ns);
