#include "records/sweep.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/state/ledger_file.h"
#include "core/state/peer_dir.h"
#include "core/state/state.h"

#define ABANDONED_SECONDS 60

/* The draft of a ledger whose maker was killed, or a status file that cannot be read. */
static bool is_abandoned(const char *path)
{
	struct stat status;

	return strstr(sg_last_name(path), SG_LEDGER_SUFFIX ".") &&
	       sg_stat_at(AT_FDCWD, path, &status) &&
	       status.st_mtime < time(NULL) - ABANDONED_SECONDS;
}

static void sweep_peer_dir(const char *path)
{
	SG_AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS);
	struct sg_peer_dir unused = {0};

	if (directory >= 0)
		sg_peer_dir_list(&unused, directory, sg_monotonic_ns());
}

void sg_sweep(void *unused, const char *path, bool is_damaged_ledger)
{
	(void)unused;
	if (is_damaged_ledger || is_abandoned(path))
		unlink(path);
	else if (sg_skip_prefix(sg_last_name(path), SG_PEER_DIR_PREFIX))
		sweep_peer_dir(path);
}
