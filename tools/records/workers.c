#include "records/workers.h"

#include <argz.h>
#include <glob.h>

#include "core/setup/marker.h"
#include "core/state/state.h"
#include "records/key_set.h"
#include "util/cli.h"

/* A job that was alive this shortly before a search may have started its worker after it. */
#define MARGIN_NS (3 * SG_SECOND)

/* One search of /proc serves all of a user's jobs that had ended by then. */
static struct {
	struct sg_key_set owners, ledgers;
	uint64_t began_ns;
} seen;

/* The directory may have another path in a container. `run` is 0 where a marker lacks it. */
static uint64_t key_of(uid_t owner, const char *name, uint64_t run)
{
	return sg_key_of(owner, sg_hash(name) + run);
}

static void note_process(const char *directory, uid_t owner)
{
	SG_AUTO_FREE char *path = sg_text("%s/environ", directory);
	size_t size;
	SG_AUTO_FREE char *text = sg_read_file(path, &size);

	if (!text)
		return;

	SG_AUTO_FREE char **env = sg_or_die(calloc(argz_count(text, size + 1) + 1, sizeof *env));
	struct sg_marker marker;

	argz_extract(text, size + 1, env);

	const char *found = sg_env_get(env, SG_MARKER_VARIABLE);

	/* The first process of a job shows the marker of the job that submitted it. */
	if (!found ||
	    (sg_marker_changed_scheduler(found, env) && !sg_env_get(env, SG_INSIDE_VARIABLE)))
		return;
	if (sg_marker_decode(&marker, found))
		for (int i = 0; i < marker.ledger_count; i++)
			sg_key_set_add(&seen.ledgers, key_of(owner, sg_last_name(marker.ledgers[i]),
			                                     marker.runs[i]));
	sg_marker_free(&marker);
}

/* Reading about a process that hangs in a driver may hang too, so only the owner's are read. */
static void search(uid_t owner)
{
	glob_t found = {0};
	struct stat status;

	glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (stat(found.gl_pathv[i], &status) == 0 && status.st_uid == owner)
			note_process(found.gl_pathv[i], owner);
	globfree(&found);
}

bool sg_has_worker(const struct sg_ledger *ledger, uid_t owner)
{
	uint64_t age_ns = sg_monotonic_ns() - seen.began_ns;
	char name[SG_LEDGER_NAME_SIZE];

	if (age_ns > SG_SECOND ||
	    ledger->last_seen_ns + age_ns + MARGIN_NS > sg_ledger_now_ns(&ledger->identity)) {
		sg_key_set_free(&seen.owners);
		sg_key_set_free(&seen.ledgers);
		memset(&seen, 0, sizeof seen);
		seen.began_ns = sg_monotonic_ns();
	}
	if (sg_key_set_add(&seen.owners, sg_key_of(owner, 0)))
		search(owner);
	SG_FORMAT(name, "%.*s", SG_LEDGER_NAME_SIZE - 1, ledger->identity.name);
	return sg_key_set_has(&seen.ledgers, key_of(owner, name, ledger->identity.run)) ||
	       sg_key_set_has(&seen.ledgers, key_of(owner, name, 0));
}
