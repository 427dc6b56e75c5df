/*
 * A card's peer directory: each job that is using the card's time keeps its state there. No
 * descriptor stays open.
 */
#pragma once

#include "core/state/card_dir.h"
#include "core/state/turn.h"

#define SG_MAX_PEERS 64
#define SG_PEER_DIR_PREFIX "gpu-"

/* What a job shows beside its state. */
struct sg_peer_class {
	uint64_t is_backfill;
	uint64_t working_until_ns; /* when its last work ended */
};

struct sg_peer_dir {
	struct sg_card_dir files;
	struct sg_peer_class own; /* set it before reading or publishing */
	uint64_t published_ns;    /* 0 while the job has no file */
	int failure;              /* errno of the last publishing, or 0 */
	void *wake_word; /* the address of a futex that all the card's jobs share, or NULL */

	/* The directory is listed again only when it has changed. */
	struct timespec listed_change;
	char names[SG_MAX_PEERS][SG_CARD_DIR_NAME_SIZE];
	int name_count;

	/* Those that counted at the last reading. The first are of the job's own class. */
	struct sg_peer_state peers[SG_MAX_PEERS];
	int peer_count, classmate_count;
	uint64_t owners_working_until_ns; /* UINT64_MAX while one has work */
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
