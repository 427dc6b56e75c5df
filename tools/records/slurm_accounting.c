/*
 * The controller takes no change to a job that has ended, so this goes to slurmdbd. That cannot
 * append to a comment. So a job's nodes take turns, and the comment says how many it counts.
 */
#include "records/slurm_accounting.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "query/slurm_client.h"
#include "records/record.h"
#include "util/cli.h"
#include "util/json.h"

#define OPENING "slotgpu: "
#define START_SLACK_S 2
#define TURN_S 0.25    /* about what one node takes */
#define LATE_NODE_S 45 /* Slurm's KillWait is 30 s by default */
#define LONGEST_SLEEP_S 30

/* One run of a job in the database. */
struct stored_run {
	char id[64]; /* as 4711_3, since an array's own id would mean all of its tasks */
	uint64_t start, end;
	bool is_latest;    /* of a job that was requeued, sacctmgr can change no other run */
	const char *field; /* that takes our figures; NULL if neither can */
	char site_text[1024];
	struct job_totals {
		double seconds, hours_held, peak_mib; /* NAN seconds were not measured */
		int nodes;
		bool is_degraded;
	} totals;
};

/* ---- The comment ---- */

static double figure(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found && sg_is_digit(found[strlen(key)]) ? strtod(found + strlen(key), NULL) : NAN;
}

/*
 * sacctmgr would change quotes, and a program that reads JSON or a token would not bear more text.
 */
static bool take_comment(struct stored_run *run, const char *field, const char *text)
{
	const char *ours = strstr(text, OPENING "gpu_seconds=");
	int length = (int)(ours ? (size_t)(ours - text) : strlen(text));
	bool is_token = length > 40 && !strchr(text, ' ');

	if (strpbrk(text, "\"'`\\{}[]\n") || is_token ||
	    !SG_FORMAT(run->site_text, "%.*s%s", length, text, length && !ours ? "; " : ""))
		return false;
	run->field = field;
	if (ours)
		run->totals = (struct job_totals){
			figure(ours, "gpu_seconds="), figure(ours, "gpu_hours_held="),
			figure(ours, "peak_memory_mib="),
			(int)MIN(figure(ours, "nodes="), UINT16_MAX), strstr(ours, " degraded")};
	return true;
}

static void add_record(struct job_totals *totals, const json_t *record)
{
	const json_t *gpu;
	size_t i;

	json_array_foreach(json_object_get(record, "gpus"), i, gpu) {
		const json_t *seconds = json_object_get(gpu, "gpu_seconds");

		totals->seconds += json_is_number(seconds) ? json_number_value(seconds) : NAN;
		totals->hours_held += sg_json_member_number(gpu, "share") *
		                      sg_json_member_number(record, "wall_seconds") / 3600;
		totals->peak_mib = MAX(totals->peak_mib,
		                       sg_json_member_number(gpu, "peak_memory_bytes") / SG_MIB);
	}
	totals->is_degraded |= json_is_true(json_object_get(record, "degraded"));
	totals->nodes++;
}

static char *format_comment(const struct stored_run *run, int node_count)
{
	const struct job_totals *totals = &run->totals;
	char seconds[32] = "unknown", ratio[32] = "unknown";

	if (!isnan(totals->seconds))
		SG_FORMAT(seconds, "%.3f", totals->seconds);
	if (!isnan(totals->seconds) && totals->hours_held > 0)
		SG_FORMAT(ratio, "%.2f", totals->seconds / 3600 / totals->hours_held);
	return sg_text(
		"%s=%s" OPENING
		"gpu_seconds=%s gpu_hours_held=%.6f use_ratio=%s peak_memory_mib=%.0f nodes=%d/%d%s",
		run->field, run->site_text, seconds, totals->hours_held, ratio, totals->peak_mib,
		totals->nodes, node_count, totals->is_degraded ? " degraded" : "");
}

/* ---- The database ---- */

enum { RAW_ID, ID, UID, START, END, ADMIN_COMMENT, SYSTEM_COMMENT, COLUMN_COUNT };

/* A ledger may name any job, so the job must be its owner's. */
static bool take_row(struct stored_run *run, char *const *values, const struct sg_ledger_copy *copy)
{
	uint64_t uid, start = copy->ledger->identity.start_ns / SG_SECOND;

	*run = (struct stored_run){0};
	if (strcmp(values[RAW_ID], copy->ledger->identity.job) != 0 ||
	    !sg_scan_number(values[UID], &uid) || uid != copy->owner ||
	    !sg_scan_number(values[START], &run->start) ||
	    !sg_scan_number(values[END], &run->end) || run->start > start + START_SLACK_S ||
	    run->end < start)
		return false;
	SG_COPY(run->id, values[ID]);
	if (!take_comment(run, "AdminComment", values[ADMIN_COMMENT]))
		take_comment(run, "SystemComment", values[SYSTEM_COMMENT]);
	return true;
}

/* False unless the database has the run, with its end. Comments may have several lines. */
static bool read_run(struct stored_run *run, const struct sg_ledger_copy *copy)
{
	char *values[COLUMN_COUNT];
	int status;

	if (!sg_parse_int(copy->ledger->identity.job, &status))
		return false;

	SG_AUTO_FREE char *text =
		SG_SLURM_CALL(&status, "sacct", "--local", "--allocations", "--duplicates",
	                      "--noheader", "--parsable", "--delimiter=\x1f",
	                      "--format=JobIDRaw,JobID,UID,Start,End,AdminComment,SystemComment",
	                      "--jobs", copy->ledger->identity.job);
	char *rest = text;
	bool is_found = false;

	while (status == 0 && rest) {
		rest += strspn(rest, "\n");
		for (int i = 0; i < COLUMN_COUNT; i++)
			values[i] = sg_strsep(&rest, "\x1f") ?: "";
		if (!is_found)
			run->is_latest = is_found = take_row(run, values, copy);
		else if (strcmp(values[RAW_ID], copy->ledger->identity.job) == 0)
			run->is_latest = false;
	}
	return is_found;
}

static void write_run(const struct stored_run *run, int node_count)
{
	SG_AUTO_FREE char *job = sg_text("JobID=%s", run->id);
	SG_AUTO_FREE char *comment = format_comment(run, node_count);
	int status;

	free(SG_SLURM_CALL(&status, "sacctmgr", "--immediate", "modify", "job", "where", job, "set",
	                   comment));
}

static double seconds_since(uint64_t began_ns)
{
	return (double)(sg_monotonic_ns() - began_ns) / SG_SECOND;
}

/* If a node stays away, those after it go on in their order. */
static bool await_turn(struct stored_run *run, const struct sg_ledger_copy *copy, int place,
                       int patience_s)
{
	uint64_t began_ns = sg_monotonic_ns();

	for (;;) {
		bool is_stored = read_run(run, copy);
		double waited_s = seconds_since(began_ns);
		int ahead = place - (is_stored ? run->totals.nodes : 0);
		double turn_s = MIN(LATE_NODE_S + 4 * TURN_S * place, patience_s);

		if (is_stored ? ahead <= 0 || waited_s >= turn_s : waited_s >= patience_s)
			return is_stored;

		double sleep_s = is_stored ? MIN(TURN_S * ahead + waited_s / 8, turn_s - waited_s)
		                           : TURN_S * (ahead + 1) + waited_s / 2;

		usleep((useconds_t)(MIN(sleep_s, LONGEST_SLEEP_S) * 1e6));
	}
}

uint64_t sg_slurm_accounting_end(const struct sg_ledger_copy *copy, int patience_s)
{
	struct stored_run run;

	return await_turn(&run, copy, 0, patience_s) ? run.end : 0;
}

void sg_slurm_accounting_add(const struct sg_ledger_copy *copy, const struct sg_slurm_job *job,
                             int patience_s)
{
	struct stored_run run;

	if (!await_turn(&run, copy, job->place, patience_s) || !run.field || !run.is_latest)
		return;

	json_t *record = sg_record_from_ledger(copy);

	add_record(&run.totals, record);
	json_decref(record);
	write_run(&run, (int)sg_max(job->node_count, run.totals.nodes));
}
