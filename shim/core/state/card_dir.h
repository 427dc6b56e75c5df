/*
 * A directory for one card, beside the ledgers, in which jobs of all users publish small files.
 * Others' files are untrusted: they are read with pread and never mapped or locked, so nothing that
 * is done to them can block or crash a reader.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define SG_CARD_DIR_NAME_SIZE 40
#define SG_CARD_DIR_WAKE_FILE "bell" /* one word, for a futex */

struct sg_card_dir {
	char path[PATH_MAX], own_name[SG_CARD_DIR_NAME_SIZE];
	size_t path_stem, own_stem; /* their lengths, less what a suffix adds */
	unsigned own_suffix;
};

/* `key` names the caller's own file. Touches no file. */
void sg_card_dir_init(struct sg_card_dir *dir, const char *ledger_path, const char *prefix,
                      const char *gpu_id, uint64_t key);

/* Makes the directory if need be. A descriptor, or -1 and errno. */
int sg_card_dir_open(struct sg_card_dir *dir, struct stat *status);

/* Writes the caller's own file. False and errno on failure. */
bool sg_card_dir_write(struct sg_card_dir *dir, int directory, const void *bytes, size_t size);

/* Visits the names that could be of published files. */
typedef void sg_card_dir_visit_fn(void *context, int directory, const char *name);
void sg_card_dir_list(int directory, sg_card_dir_visit_fn *visit, void *context);
