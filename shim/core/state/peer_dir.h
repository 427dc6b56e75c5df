/*
 * A card's board: a directory in which each job that is using the card keeps its stand, in a file
 * that all users can read. Others' files are untrusted: they are read with pread and never locked,
 * so nothing that is done to them can block or crash a reader. No descriptor stays open.
 */
#ifndef SG_STATE_PEER_DIR_H
#define SG_STATE_PEER_DIR_H

#include <limits.h>
#include <sys/stat.h>

#include "core/state/turn.h"

#define SG_BOARD_MOST_PEERS 64
#define SG_BOARD_NAME_SIZE 40
#define SG_BOARD_PREFIX "gpu-"

struct sg_board {
	char path[PATH_MAX], own_name[SG_BOARD_NAME_SIZE];
	size_t path_stem, own_stem; /* their lengths, less what a detour adds */
	unsigned own_detour;
	uint64_t published_ns; /* 0 while the job is away */
	int failure;           /* errno of the last publishing, or 0 */
	void *bell;            /* the address of a futex that all the card's jobs share, or NULL */

	/* The directory is listed again only when it has changed. */
	struct timespec listed_change;
	char names[SG_BOARD_MOST_PEERS][SG_BOARD_NAME_SIZE];
	int name_count;

	struct sg_stand peers[SG_BOARD_MOST_PEERS]; /* those that counted at the last reading */
	int peer_count;
};

/* Fills in a board that is all zeros. It lies beside that ledger. Touches no file. */
void sg_board_init(struct sg_board *board, const char *ledger_path, const char *gpu_id,
                   uint64_t job);

/* Reads the peers. False and errno if the job cannot show itself to them, and so has none. */
bool sg_board_read(struct sg_board *board, uint64_t now_ns);

void sg_board_publish(struct sg_board *board, const struct sg_stand *stand);

/* Removes the job's file. Another of its processes that still publishes makes it again. */
void sg_board_leave(struct sg_board *board);

/* Removes what killed jobs left on the board in that directory, as far as this user may. */
void sg_board_sweep(const char *path);

/* Wakes the card's waiters; and waits for that, or for the time. */
void sg_board_ring(const struct sg_board *board);
void sg_board_listen(const struct sg_board *board, uint64_t ns);

#endif
