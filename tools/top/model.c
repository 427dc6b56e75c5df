#include "top/model.h"

#include <math.h>

#include "core/base/text.h"
#include "records/job_id.h"
#include "records/jobs.h"
#include "util/terminal.h"

/* Over a shorter span, the use would jump with each step of the job's meter. */
#define SHORTEST_SPAN_SECONDS 0.05

#define SURVEY_EVERY_NS (30 * SG_SECOND)

/* SG_UNKNOWN once jobs have named more cards than any node has. */
static int card_of(struct sg_top *top, const struct sg_row_gpu *gpu)
{
	struct sg_listed_card card = {sg_gpu_make(SG_OPENCL, sg_row_gpu_id(gpu)), NULL, false};

	SG_EACH(known, &top->cards)
		if (strcmp(known->gpu.id, card.gpu.id) == 0)
			return (int)(known - top->cards.at);
	if (top->cards.count >= top->node_card_count + 4 * SG_MAX_GPUS)
		return SG_UNKNOWN;
	SG_COPY(card.gpu.model, gpu->name);
	card.gpu.memory_bytes = (uint64_t)sg_or_zero(gpu->card_memory_bytes);
	if (strcmp(gpu->id, gpu->pci) == 0)
		card.why_lost = sg_health_why_lost(NULL, NULL);
	SG_APPEND(&top->cards, card);
	return (int)top->cards.count - 1;
}

static void note_process(struct sg_job_row *job_row, double pid)
{
	SG_AUTO_FREE char *command = sg_command_line_of((int)sg_or_zero(pid));

	job_row->pid = pid;
	SG_COPY(job_row->command, command);
}

/* A job of the first release counts its refusals over all of its cards. */
static double refusals_of(const struct sg_row *row, const struct sg_row_gpu *gpu)
{
	return isnan(gpu->limit_wait_seconds)
	               ? row->refused_allocations
	               : sg_or_zero(gpu->cap_refusals + gpu->full_card_refusals);
}

static struct sg_job_row *job_row_of(struct sg_top *top, const struct sg_row *row,
                                     const struct sg_row_gpu *gpu)
{
	uint64_t key = sg_mix(sg_row_key(row) + sg_hash(gpu->id));
	struct sg_job_row *job_row;

	HASH_FIND(hh, top->job_rows, &key, sizeof key, job_row);
	if (!job_row) {
		job_row = sg_or_die(calloc(1, sizeof *job_row));
		job_row->key = key;
		HASH_ADD(hh, top->job_rows, key, sizeof key, job_row);
		sg_or_die(job_row->hh.tbl);
	}
	return job_row;
}

/* Another user's status file may not have changed since the last sample. Its use is then kept. */
static void note_use(struct sg_job_row *job_row, double wall_seconds, double gpu_seconds)
{
	double span = wall_seconds - job_row->wall_seconds;

	if (span >= SHORTEST_SPAN_SECONDS) {
		double use = (gpu_seconds - sg_or_zero(job_row->gpu_seconds)) / span;

		job_row->use = use < 0 ? 0 : use > 1 ? 1 : use;
		job_row->wall_seconds = wall_seconds;
		job_row->gpu_seconds = gpu_seconds;
	}
	memmove(job_row->history + 1, job_row->history,
	        (SG_TOP_HISTORY - 1) * sizeof *job_row->history);
	job_row->history[0] = job_row->use;
	job_row->history_count += job_row->history_count < SG_TOP_HISTORY;
}

static void take_job(const struct sg_row *row, void *context)
{
	struct sg_top *top = context;
	char id[SG_SHORT_ID_SIZE];

	SG_EACH_ROW_GPU(gpu, row) {
		int card = *row->end ? SG_UNKNOWN : card_of(top, gpu);

		if (card == SG_UNKNOWN)
			continue;

		struct sg_job_row *job_row = job_row_of(top, row, gpu);

		SG_COPY(job_row->id, sg_row_short_id(row, id));
		job_row->is_hidden = top->users.count && !sg_strings_have(&top->users, row->user);
		job_row->refusals = refusals_of(row, gpu);
		note_process(job_row, gpu->pid);
		SG_COPY(job_row->user, row->user);
		SG_COPY(job_row->slot, row->slot);
		job_row->is_nested = *row->parent;
		job_row->is_degraded = row->degraded == 1;
		job_row->is_present = true;
		job_row->card = card;
		job_row->held_back_seconds = gpu->held_back_seconds;
		job_row->share = gpu->share;
		job_row->memory_bytes = gpu->memory_bytes;
		job_row->limit_bytes = gpu->memory_limit_bytes;
		job_row->is_backfill = strcmp(gpu->class, "backfill") == 0;
		job_row->is_paused = row->paused == 1;
		SG_COPY(job_row->unparkable, gpu->unparkable);
		job_row->idle_seconds = gpu->idle_seconds;
		job_row->paused_seconds = gpu->paused_seconds;
		job_row->parked_seconds = gpu->parked_seconds;
		job_row->parked_bytes = gpu->parked_bytes;
		note_use(job_row, row->wall_seconds, gpu->gpu_seconds);
	}
}

/* Drops the jobs that this sample did not find, and marks the others absent for the next. */
static void drop_absent(struct sg_top *top)
{
	struct sg_job_row *job_row = top->job_rows, *next;

	HASH_CLEAR(hh, top->job_rows);
	for (; job_row; job_row = next) {
		next = job_row->hh.next;
		if (job_row->is_present) {
			job_row->is_present = false;
			HASH_ADD(hh, top->job_rows, key, sizeof job_row->key, job_row);
		} else {
			free(job_row);
		}
	}
}

static void survey(struct sg_top *top)
{
	struct sg_health health = {0};

	top->cards.count = 0;
	sg_health_survey(&health, &top->cards);
	sg_health_free(&health);
	top->node_card_count = top->cards.count;
	top->surveyed_ns = sg_monotonic_ns();
}

void sg_top_sample(struct sg_top *top)
{
	struct sg_jobs jobs = {.skips_past = true, .with_status_files = true, .is_quiet = true};

	if (!top->surveyed_ns || sg_monotonic_ns() > top->surveyed_ns + SURVEY_EVERY_NS)
		survey(top);
	top->cards.count = top->node_card_count;
	sg_jobs_visit(&jobs, take_job, top);
	drop_absent(top);
	top->has_failed = jobs.has_failed;
}

void sg_top_free(struct sg_top *top)
{
	SG_HASH_FREE(top->job_rows);
	free(top->cards.at);
	sg_strings_free(&top->users);
}
