#include "records/history_listing.h"

#include <fts.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/state/state.h"
#include "util/array.h"

static void add(struct sg_listing *listing, const char *path, ino_t inode, int failure)
{
	SG_APPEND(listing, (struct sg_listed){sg_text("%s", path), failure});
	listing->signature += sg_mix(sg_hash(path) + inode);
}

static int by_age(const FTSENT **a, const FTSENT **b)
{
	bool are_files = (*a)->fts_info == FTS_F && (*b)->fts_info == FTS_F;
	time_t left = are_files ? (*a)->fts_statp->st_mtime : (*a)->fts_info,
	       right = are_files ? (*b)->fts_statp->st_mtime : (*b)->fts_info;

	return left != right ? (left > right) - (left < right)
	                     : strverscmp((*b)->fts_name, (*a)->fts_name);
}

static bool is_rotated(const char *name, const char *history)
{
	const char *rest = sg_skip_prefix(name, sg_last_name(history));

	return rest && (*rest == '.' || *rest == '-') && sg_is_digit(rest[1]);
}

/* A link that leads nowhere may stand for a whole node's directory, so any name counts. */
static void add_entry(struct sg_listing *listing, const FTSENT *entry, bool has_history_name)
{
	if (entry->fts_info == FTS_F && has_history_name)
		add(listing, entry->fts_path, entry->fts_statp->st_ino, 0);
	else if (entry->fts_info == FTS_SLNONE)
		add(listing, entry->fts_path, 0, access(entry->fts_path, F_OK) ? errno : ENOENT);
	else if (entry->fts_info != FTS_DNR && entry->fts_info != FTS_NS &&
	         entry->fts_info != FTS_ERR)
		return;
	else if (entry->fts_errno != ENOENT)
		add(listing, entry->fts_path, 0, entry->fts_errno);
	else if (has_history_name) /* it was renamed just now, so no other listing equals this */
		listing->signature += sg_random();
}

/* With `history`, only its rotated files, and nothing deeper. */
static struct sg_listing list(const char *directory, const char *history)
{
	FTS *tree = sg_or_die(fts_open((char *[]){(char *)directory, NULL}, FTS_LOGICAL, by_age));
	struct sg_listing listing = {0};

	for (FTSENT *entry; (entry = fts_read(tree));) {
		const char *name = entry->fts_name;
		bool is_wanted =
			!entry->fts_level || (history ? is_rotated(name, history) : *name != '.');

		if (!is_wanted || (history && entry->fts_level))
			fts_set(tree, entry, FTS_SKIP);
		if (is_wanted)
			add_entry(&listing, entry, history || strstr(name, ".jsonl"));
	}
	fts_close(tree);
	return listing;
}

struct sg_listing sg_listing_of_tree(const char *directory)
{
	return list(directory, NULL);
}

struct sg_listing sg_listing_of_rotated(const char *history)
{
	SG_AUTO_FREE char *copy = sg_text("%s", history);
	const char *directory = dirname(copy);
	struct stat status;

	/* A user who cannot come near the directory, as in another's HOME, has no history there. */
	if (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode))
		return (struct sg_listing){0};

	struct sg_listing listing = list(directory, history);

	if (stat(history, &status) == 0) {
		add(&listing, history, status.st_ino, 0);
		return listing;
	}

	int failure = errno;

	if (failure != ENOENT || (lstat(history, &status) == 0 && S_ISLNK(status.st_mode)))
		add(&listing, history, 0, failure);
	return listing;
}

void sg_listing_free(struct sg_listing *listing)
{
	SG_EACH(file, listing)
		free(file->path);
	free(listing->at);
}
