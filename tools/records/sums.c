#include "records/sums.h"

#include <math.h>
#include <stdlib.h>

#include "records/period.h"
#include "util/cli.h"

#define LONGEST_NAME 512
#define MOST_SPLITS 4000 /* of one job; a record may claim any length */

const char *const sg_sum_keys[] = {"user", "group", "slot",  "gpu",          "host", "uid",
                                   "day",  "month", "model", "claimed_user", NULL};
const char *const sg_orders[] = {"held",   "used", "wasted", "efficiency",
                                 "memory", "jobs", "name",   NULL};

/* One card of one job, or the part of that which lies in one day or month. */
struct job_piece {
	const struct sg_analysis *analysis;
	const struct sg_row_gpu *gpu;
	double part;
	bool has_start;
	const char *day; /* 2026-12-25 */
};

/* ---- Finding a sum ---- */

static struct sg_sum *make_sum(const char *texts, size_t size)
{
	struct sg_sum *sum = sg_or_die(calloc(1, sizeof *sum + size + 1));

	memcpy(sum->texts, texts, size);
	sum->names[0] = sum->texts;
	sum->names[1] = sum->texts + strlen(sum->texts) + 1;
	sum->gpu_number = sum->figures[SG_RATIO] = NAN;
	return sum;
}

static void name_of(const struct job_piece *piece, enum sg_sum_key key, char name[LONGEST_NAME])
{
	const struct sg_row *row = piece->analysis->row;
	const char *const texts[] = {[SG_BY_USER] = row->user,
	                             [SG_BY_GROUP] = row->group,
	                             [SG_BY_SLOT] = row->slot,
	                             [SG_BY_HOST] = row->host,
	                             [SG_BY_DAY] = piece->day,
	                             [SG_BY_MONTH] = piece->day,
	                             [SG_BY_MODEL] = piece->gpu->name,
	                             [SG_BY_CLAIMED_USER] =
	                                     *row->claimed_user ? row->claimed_user : row->user};

	/* The nodes of a cluster have their cards at the same addresses. */
	if (key == SG_BY_GPU)
		sg_format(name, LONGEST_NAME, "%s/%s", row->host, sg_row_gpu_id(piece->gpu));
	else if (key == SG_BY_UID && row->uid >= 0)
		sg_format(name, LONGEST_NAME, "%llu", (unsigned long long)row->uid);
	else
		sg_copy(name, key == SG_BY_MONTH ? sizeof "2026-12" : LONGEST_NAME, texts[key]);
	sg_make_printable(name);
}

static struct sg_sum *sum_for(struct sg_sums *sums, const struct job_piece *piece)
{
	char texts[SG_MOST_SUM_KEYS * LONGEST_NAME];
	size_t size = 0;
	struct sg_sum *sum;

	*texts = '\0';
	for (int i = 0; i < sums->key_count; i++) {
		name_of(piece, sums->keys[i], texts + size);
		size += strlen(texts + size) + 1;
	}
	HASH_FIND(hh, sums->by_name, texts, size, sum);
	if (!sum) {
		sum = make_sum(texts, size);
		HASH_ADD_KEYPTR(hh, sums->by_name, sum->texts, size, sum);
		sg_or_die(sum->hh.tbl);
	}
	if (!isnan(piece->gpu->number))
		sum->gpu_number = piece->gpu->number;
	return sum;
}

/* ---- Adding up ---- */

static void count_job(double *figures, const struct sg_analysis *analysis)
{
	unsigned observed = analysis->is_observed ? analysis->causes : 0;

	figures[SG_JOBS]++;
	figures[SG_OBSERVED] += analysis->is_observed;
	figures[SG_WOULD_REFUSE] += (observed & SG_CAUSE(OWN_CAP)) != 0;
	figures[SG_WOULD_SLOW] += (observed & SG_CAUSE(OWN_LIMIT)) != 0;
	figures[SG_STRAYED] += sg_analysis_has_strayed(analysis);
	figures[SG_OUT_OF_MEMORY] += sg_analysis_was_refused(analysis);
}

static void renew_ratio(struct sg_sum *sum)
{
	sum->figures[SG_RATIO] =
		sum->measured_held > 0 ? sum->figures[SG_USED_TIME] / sum->measured_held : NAN;
}

static void add_piece(struct sg_sum *sum, const struct job_piece *piece, size_t job)
{
	const struct sg_row *row = piece->analysis->row;
	const struct sg_row_gpu *gpu = piece->gpu;
	bool is_measured = !isnan(gpu->gpu_seconds), is_untouched = sg_row_is_untouched(gpu);
	double held = piece->part * sg_row_seconds_held(row, gpu), *figures = sum->figures;

	if (piece->has_start && sum->last_job != job)
		count_job(figures, piece->analysis);
	figures[SG_USED_TIME] += piece->part * sg_or_zero(gpu->gpu_seconds);
	figures[SG_HELD_TIME] += held;
	figures[SG_WASTED_TIME] += piece->part * sg_or_zero(sg_row_seconds_wasted(row, gpu));
	figures[SG_UNTOUCHED] += piece->has_start && is_untouched;
	figures[SG_UNTOUCHED_HELD] += is_untouched ? held : 0;
	figures[SG_HELD_BACK] += piece->part * sg_or_zero(gpu->held_back_seconds);
	figures[SG_UNMEASURED_GPUS] += piece->has_start && !is_measured;
	if (gpu->peak_memory_bytes > figures[SG_PEAK])
		figures[SG_PEAK] = gpu->peak_memory_bytes;
	sum->measured_gpus += is_measured;
	sum->measured_held += is_measured ? held : 0;
	renew_ratio(sum);
	sum->last_job = job;
}

static void add_by_days(struct sg_sums *sums, struct job_piece piece)
{
	const struct sg_row *row = piece.analysis->row;
	double start = row->start_time + sg_or_zero(row->part_offset_seconds), at = start;

	for (int splits = 1;; splits++) {
		struct sg_day day = sg_day_at(at);
		struct sg_period period = {day.start, day.end,
		                           splits < MOST_SPLITS && day.end > at};

		piece.day = day.text;
		piece.part = sg_period_part(&period, start, row->wall_seconds);
		add_piece(sum_for(sums, &piece), &piece, sums->job_count);
		if (!period.has_until || day.end >= start + row->wall_seconds)
			return;
		piece.has_start = false;
		at = day.end;
	}
}

bool sg_sums_are_by_time(const struct sg_sums *sums)
{
	for (int i = 0; i < sums->key_count; i++)
		if (sums->keys[i] == SG_BY_DAY || sums->keys[i] == SG_BY_MONTH)
			return true;
	return false;
}

void sg_sums_add(struct sg_sums *sums, const struct sg_analysis *analysis)
{
	sums->total = sums->total ?: make_sum("total", sizeof "total");
	sums->job_count++;
	SG_EACH_ROW_GPU(gpu, analysis->row) {
		struct job_piece piece = {analysis, gpu, 1,
		                          sg_or_zero(analysis->row->part_offset_seconds) == 0, ""};

		add_piece(sums->total, &piece, sums->job_count);
		if (sg_sums_are_by_time(sums))
			add_by_days(sums, piece);
		else if (sums->key_count)
			add_piece(sum_for(sums, &piece), &piece, sums->job_count);
	}
}

void sg_sum_merge(struct sg_sum *sum, const struct sg_sum *other)
{
	for (enum sg_figure i = 0; i < SG_FIGURE_COUNT; i++)
		if (i != SG_PEAK)
			sum->figures[i] += other->figures[i];
		else if (other->figures[i] > sum->figures[i])
			sum->figures[i] = other->figures[i];
	sum->measured_gpus += other->measured_gpus;
	sum->measured_held += other->measured_held;
	renew_ratio(sum);
}

double sg_sum_known(const struct sg_sum *sum, enum sg_figure figure)
{
	bool is_unmeasured = sum->measured_gpus == 0 && sum->figures[SG_HELD_TIME] > 0;

	if (is_unmeasured && (figure == SG_USED_TIME || figure == SG_WASTED_TIME))
		return NAN;
	return sum->figures[figure];
}

/* ---- Sorting ---- */

double sg_sum_rank(const struct sg_sum *sum, enum sg_order order)
{
	static const enum sg_figure figures[] = {
		[SG_MOST_HELD] = SG_HELD_TIME,     [SG_MOST_USED] = SG_USED_TIME,
		[SG_MOST_WASTED] = SG_WASTED_TIME, [SG_MOST_MEMORY] = SG_PEAK,
		[SG_MOST_JOBS] = SG_JOBS,          [SG_LEAST_EFFICIENT] = SG_RATIO};
	double figure = sum->figures[figures[order]];

	return isnan(figure) ? INFINITY : order == SG_LEAST_EFFICIENT ? figure : -figure;
}

static int compare(const struct sg_sum *a, const struct sg_sum *b, enum sg_order order)
{
	if (order != SG_BY_NAME && sg_sum_rank(a, order) != sg_sum_rank(b, order))
		return sg_sum_rank(a, order) < sg_sum_rank(b, order) ? -1 : 1;
	return strverscmp(a->names[0], b->names[0]) ?: strverscmp(a->names[1], b->names[1]);
}

void sg_sums_sort(struct sg_sums *sums, enum sg_order order)
{
#define IN_ORDER(a, b) compare(a, b, order)
	HASH_SORT(sums->by_name, IN_ORDER);
}

void sg_sums_free(struct sg_sums *sums)
{
	SG_HASH_FREE(sums->by_name);
	free(sums->total);
	sums->total = NULL;
	sums->job_count = 0;
}
