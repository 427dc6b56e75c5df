#include "query/slurm_job.h"

#include <stdlib.h>

#include "query/slurm_client.h"
#include "util/cli.h"
#include "util/hostlist.h"

struct job_reader {
	struct sg_slurm_job *job;
	const char *node, *gres;
};

/* Copies the value of a line's Key=Value pair; "" if it has none. */
static const char *field(const char *line, const char *key, char *value, size_t size)
{
	const char *found = line;

	while (found && !sg_skip_prefix(found, key))
		found = strchr(found, ' ') ? strchr(found, ' ') + 1 : NULL;
	found = found ? found + strlen(key) : "";
	sg_format(value, size, "%.*s", (int)strcspn(found, " "), found);
	return value;
}

#define FIELD(line, key, array) field(line, key, array, sizeof(array))

static uint64_t number(const char *line, const char *key)
{
	char text[24];
	uint64_t value;

	return sg_scan_number(FIELD(line, key, text), &value) ? value : 0;
}

static bool take_node(const char *name, void *context)
{
	const struct job_reader *reader = context;
	struct sg_slurm_job *job = reader->job;

	if (strcmp(name, reader->node) == 0) {
		job->place = job->node_count;
		SG_COPY(job->gres, reader->gres);
	}
	job->node_count++;
	return true;
}

static enum sg_slurm_state state_of(const char *word)
{
	static const char *const running[] = {"RUNNING",     "SUSPENDED", "STOPPED",
	                                      "CONFIGURING", "RESIZING",  "SIGNALING"};

	for (size_t i = 0; i < SG_COUNT(running); i++)
		if (strcmp(word, running[i]) == 0)
			return SG_SLURM_RUNNING;
	return strcmp(word, "COMPLETING") == 0 ? SG_SLURM_COMPLETING : SG_SLURM_OVER;
}

/* A line is known by its first key, since names, comments and paths in others may hold anything. */
static void take_line(struct job_reader *reader, const char *line)
{
	struct sg_slurm_job *job = reader->job;
	char value[sizeof job->gres], nodes[sizeof job->gres];

	if (sg_skip_prefix(line, "JobState=")) {
		job->state = state_of(FIELD(line, "JobState=", value));
	} else if (sg_skip_prefix(line, "Requeue=")) {
		job->attempt = (int)sg_min(number(line, "Restarts="), UINT16_MAX) + 1;
		job->can_requeue = number(line, "Requeue=") && number(line, "BatchFlag=");
	} else if (sg_skip_prefix(line, "Priority=")) {
		FIELD(line, "QOS=", job->qos);
	} else if (sg_skip_prefix(line, "Partition=")) {
		FIELD(line, "Partition=", job->partition);
	} else if (sg_skip_prefix(line, "StartTime=")) {
		job->start = number(line, "StartTime=");
		job->end = number(line, "EndTime=");
	} else if (sg_skip_prefix(line, "OverSubscribe=")) {
		job->is_exclusive =
			*FIELD(line, "Exclusive=", value)
				? strcmp(value, "NODE") == 0
				: strcmp(FIELD(line, "OverSubscribe=", value), "NO") == 0;
	} else if (sg_skip_prefix(line, "Nodes=")) {
		reader->gres = FIELD(line, "GRES=", value);
		sg_hostlist_each(FIELD(line, "Nodes=", nodes), take_node, reader);
	}
}

/* The job's name comes last in this line, and may hold anything. */
static void take_ids(struct sg_slurm_job *job, char *line)
{
	char *name = strstr(line, " JobName="), first[16], place[16];

	if (name)
		*name = '\0';
	if (*FIELD(line, "ArrayJobId=", first))
		SG_FORMAT(job->short_id, "%s_%s", first, FIELD(line, "ArrayTaskId=", place));
	else if (*FIELD(line, "HetJobId=", first))
		SG_FORMAT(job->short_id, "%s+%s", first, FIELD(line, "HetJobOffset=", place));
	else
		FIELD(line, "JobId=", job->short_id);
}

/* For the id of an array or a heterogeneous job, scontrol shows all of its jobs. */
static void take_output(struct sg_slurm_job *job, char *text, const char *id, const char *node)
{
	struct job_reader reader = {job, node, NULL};
	bool is_ours = false;
	char found[24];

	*job = (struct sg_slurm_job){.state = SG_SLURM_FORGOTTEN, .attempt = 1};
	for (char *line; (line = sg_strsep(&text, "\n"));) {
		if (!sg_skip_prefix(line, "JobId=")) {
			if (is_ours)
				take_line(&reader, sg_trim(line));
		} else if ((is_ours = strcmp(FIELD(line, "JobId=", found), id) == 0)) {
			take_ids(job, line);
		}
	}
	if (job->state == SG_SLURM_RUNNING)
		job->end = 0; /* that was its time limit */
}

void sg_slurm_job_ask(struct sg_slurm_job *job, const char *id, const char *node)
{
	int status, unused;

	*job = (struct sg_slurm_job){.state = SG_SLURM_SILENT};
	if (!sg_parse_int(id, &unused))
		return;

	SG_AUTO_FREE char *text =
		SG_SLURM_CALL(&status, "scontrol", "--details", "--local", "show", "job", id);

	if (status == 0 || strstr(text, "Invalid job id"))
		take_output(job, text, id, node);
}

bool sg_slurm_job_number(const char *id, char *number, size_t size)
{
	uint64_t unused;
	const char *rest = sg_scan_number(id, &unused);
	int status, task;

	if (!rest || (*rest != '_' && *rest != '+') || !sg_parse_int(rest + 1, &task))
		return false;

	SG_AUTO_FREE char *text = SG_SLURM_CALL(&status, "scontrol", "--local", "show", "job", id);

	return status == 0 && *field(text, "JobId=", number, size);
}

bool sg_slurm_job_evict(const char *id)
{
	struct sg_slurm_job job;
	int status = -1;

	sg_slurm_job_ask(&job, id, "");
	if (job.state == SG_SLURM_RUNNING)
		free(job.can_requeue ? SG_SLURM_CALL(&status, "scontrol", "requeue", id)
		                     : SG_SLURM_CALL(&status, "scancel", id));
	return status == 0;
}

bool sg_slurm_node_lacks_gpus(const char *node)
{
	int status;
	SG_AUTO_FREE char *text =
		SG_SLURM_CALL(&status, "scontrol", "--local", "show", "node", node);
	const char *gres = strstr(text, " Gres=");

	return status == 0 && gres && !memmem(gres, strcspn(gres, "\n"), "gpu:", strlen("gpu:"));
}
