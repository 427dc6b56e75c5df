#include "core/state/holders.h"

#include <unistd.h>

#include "core/state/state.h"

#define VERSION 1
#define READ_TRIES 3
#define STALE_NS SG_SECOND
#define ABANDONED_NS (600 * SG_SECOND)

struct holder_record {
	uint64_t version;
	struct sg_holder holder;
	uint64_t sum;
};

static uint64_t sum_of(const struct holder_record *record)
{
	return sg_state_sum(record, offsetof(struct holder_record, sum));
}

void sg_holders_init(struct sg_card_dir *dir, const char *ledger_path, const char *gpu_id,
                     uint64_t key)
{
	sg_card_dir_init(dir, ledger_path, SG_HOLDERS_PREFIX, gpu_id, key);
}

void sg_holder_publish(struct sg_card_dir *dir, const struct sg_holder *holder)
{
	struct holder_record record = {VERSION, *holder, 0};
	struct stat status;
	SG_AUTO_CLOSE int directory = sg_card_dir_open(dir, &status);

	record.sum = sum_of(&record);
	if (directory >= 0)
		sg_card_dir_write(dir, directory, &record, sizeof record);
}

void sg_holder_remove(struct sg_card_dir *dir)
{
	struct stat status;
	SG_AUTO_CLOSE int directory = sg_card_dir_open(dir, &status);

	if (directory >= 0)
		unlinkat(directory, dir->own_name, 0);
}

static bool read_record(int directory, const char *name, struct holder_record *record)
{
	SG_AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | SG_SHARED_FILE_FLAGS);

	for (int i = 0;
	     fd >= 0 && i < READ_TRIES && pread(fd, record, sizeof *record, 0) == sizeof *record;
	     i++)
		if (record->version == VERSION && record->sum == sum_of(record))
			return true;
	return false;
}

struct holders_listing {
	struct sg_holders *holders;
	uint64_t now_ns;
	bool has_files;
};

static void take_file(void *context, int directory, const char *name)
{
	struct holders_listing *listing = context;
	struct sg_holders *holders = listing->holders;
	struct holder_record record;

	if (!read_record(directory, name, &record))
		return;

	/* The heartbeat may be ahead, if its writer read the clock after we did. */
	uint64_t age_ns = listing->now_ns + STALE_NS - record.holder.heartbeat_ns;

	if (age_ns <= 2 * STALE_NS && holders->count < SG_MAX_HOLDERS)
		holders->at[holders->count++] = record.holder;
	if (age_ns > ABANDONED_NS)
		unlinkat(directory, name, 0);
	else
		listing->has_files = true;
}

bool sg_holders_list(int directory, struct sg_holders *holders, uint64_t now_ns)
{
	struct holders_listing listing = {holders, now_ns, false};

	holders->count = 0;
	sg_card_dir_list(directory, take_file, &listing);
	return listing.has_files;
}

bool sg_holders_read(struct sg_card_dir *dir, struct sg_holders *holders, uint64_t now_ns)
{
	struct stat status;
	SG_AUTO_CLOSE int directory =
		sg_stat_at(AT_FDCWD, dir->path, &status) ? sg_card_dir_open(dir, &status) : -1;

	return sg_holders_list(directory, holders, now_ns);
}
