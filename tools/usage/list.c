/* `slotgpu usage` with no --by: a line for each job, or a row for each job and GPU. */
#include <math.h>
#include <string.h>

#include "core/base/text.h"
#include "core/gpu/limits.h"
#include "records/job_ad.h"
#include "records/job_id.h"
#include "records/words.h"
#include "usage/reports.h"
#include "util/classad.h"
#include "util/json.h"
#include "util/table.h"

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : NAN;
}

/* ---- The table ---- */

struct job_table {
	struct sg_table table;
	const struct sg_usage *usage;
	struct sg_sums observed;
	size_t shown;
};

static void add_notes(struct sg_table *table, const struct sg_analysis *analysis)
{
	const struct sg_row *row = analysis->row;
	const struct {
		bool holds;
		const char *word;
	} notes[] = {{!*row->end, ",running"},
	             {*row->parent, ",inner"},
	             {row->degraded == 1, ",degraded"},
	             {sg_analysis_was_refused(analysis), ",refused"},
	             {analysis->is_observed && analysis->causes & SG_CAUSE(OWN_CAP), ",over-cap"},
	             {sg_analysis_has_strayed(analysis), ",strayed"}};
	char text[80] = ",", *end = text;

	for (size_t i = 0; i < SG_COUNT(notes); i++)
		if (notes[i].holds)
			end = stpcpy(end, notes[i].word);
	sg_table_add_text(table, text + 1);
}

static void add_readable_row(struct sg_table *table, const struct sg_analysis *analysis,
                             const struct sg_row_gpu *gpu)
{
	const struct sg_row *row = analysis->row;
	double held = sg_row_seconds_held(row, gpu);
	char id[SG_SHORT_ID_SIZE];

	if (row->attempt > 1)
		sg_table_add(table, "%s (%.0f)", sg_row_short_id(row, id), row->attempt);
	else
		sg_table_add_text(table, sg_row_short_id(row, id));
	sg_table_add_text(table, row->user);
	if (isnan(gpu->number))
		sg_table_add_text(table, sg_row_gpu_id(gpu));
	else
		sg_table_add_number(table, gpu->number, 0, "");
	sg_usage_add_hours(table, held, gpu->gpu_seconds, sg_row_seconds_wasted(row, gpu));
	sg_table_add_text(table, sg_row_is_untouched(gpu)
	                                 ? "untouched"
	                                 : sg_words_percent(ratio(gpu->gpu_seconds, held)).text);
	add_notes(table, analysis);
}

static void add_readable_rows(const struct sg_row *row, void *context)
{
	struct job_table *list = context;

	if (!row->gpu_count && !list->usage->with_cpu_jobs && !list->usage->jobs.job)
		return;

	struct sg_analysis analysis = sg_analyse(row);

	for (size_t i = 0; i == 0 || i < row->gpu_count; i++)
		add_readable_row(&list->table, &analysis,
		                 row->gpu_count ? &row->gpus[i] : &sg_row_no_gpu);
	if (analysis.is_observed && sg_jobs_count_in_sums(&list->usage->jobs, row))
		sg_sums_add(&list->observed, &analysis);
	list->shown++;
	sg_table_spill(&list->table, false);
}

static void print_table(struct sg_usage *usage)
{
	static const char *const headings[] = {"JOB", "USER", "GPU", SG_HOURS_HEADINGS, "NOTE"};
	struct job_table list = {.table = {.headings = headings,
	                                   .columns = SG_COUNT(headings),
	                                   .most_width = SG_TABLE_WIDTH},
	                         .usage = usage,
	                         .observed = {.keys = {SG_BY_USER}, .key_count = 1}};

	sg_usage_visit(usage, add_readable_rows, &list);
	if (list.shown)
		sg_table_print(&list.table);
	else if (usage->jobs.count)
		sg_complain("none of the jobs had a GPU; --all shows them");
	sg_usage_print_observed(&list.observed);
	sg_sums_free(&list.observed);
}

/* ---- For programs ---- */

/* New columns go at the end. */
/* clang-format off */
#define CSV_COLUMNS(COLUMN) \
	COLUMN(text, row, job) COLUMN(number, row, attempt) COLUMN(text, row, parent) \
	COLUMN(text, row, host) COLUMN(text, row, slot) COLUMN(text, row, user) \
	COLUMN(text, row, group) COLUMN(number, row, uid) COLUMN(text, row, mode) \
	COLUMN(text, row, start) COLUMN(text, row, end) COLUMN(number, row, wall_seconds) \
	COLUMN(number, row, guarded_calls) COLUMN(number, row, refused_allocations) \
	COLUMN(truth, row, degraded) COLUMN(text, gpu, id) COLUMN(text, gpu, pci) \
	COLUMN(text, gpu, uuid) COLUMN(text, gpu, name) COLUMN(number, gpu, share) \
	COLUMN(number, gpu, gpu_seconds) COLUMN(number, gpu, contended_seconds) \
	COLUMN(number, gpu, held_back_seconds) COLUMN(text, gpu, method) \
	COLUMN(number, gpu, peak_memory_bytes) COLUMN(number, gpu, memory_limit_bytes) \
	COLUMN(number, gpu, memory_bytes) COLUMN(text, row, run) \
	COLUMN(text, row, claimed_user) COLUMN(number, row, part) \
	COLUMN(number, derived, gpu_hours_held) COLUMN(number, derived, use_ratio) \
	COLUMN(truth, derived, untouched) COLUMN(text, row, last_refusal) \
	COLUMN(number, row, part_offset_seconds) COLUMN(number, gpu, weight) \
	COLUMN(number, gpu, limit) COLUMN(text, gpu, class) COLUMN(number, gpu, idle_seconds) \
	COLUMN(number, gpu, paused_seconds) COLUMN(number, gpu, parked_seconds) \
	COLUMN(number, row, changes) COLUMN(text, row, eviction_asked) \
	COLUMN(truth, row, unguarded_runtime) COLUMN(text, row, short_id) \
	COLUMN(number, gpu, number) COLUMN(number, gpu, card_memory_bytes) \
	COLUMN(number, gpu, limit_wait_seconds) COLUMN(number, gpu, neighbour_wait_seconds)
/* clang-format on */

#define CSV_HEADING(kind, from, name) #name,
#define CSV_CELL(kind, from, name) add_##kind(table, from->name);

static const char *const csv_headings[] = {CSV_COLUMNS(CSV_HEADING)};

static void add_text(struct sg_table *table, const char *text)
{
	sg_table_add_text(table, text);
}

static void add_number(struct sg_table *table, double number)
{
	sg_table_add_number(table, number, SG_NEEDED_DECIMALS, "");
}

static void add_truth(struct sg_table *table, double truth)
{
	sg_table_add_text(table, isnan(truth) ? "" : truth == 1 ? "true" : "false");
}

static void add_csv_row(struct sg_table *table, const struct sg_row *row,
                        const struct sg_row_gpu *gpu)
{
	double held = sg_row_seconds_held(row, gpu);
	const struct {
		double gpu_hours_held, use_ratio, untouched;
	} derived[1] = {
		{held / SG_HOUR_SECONDS, ratio(gpu->gpu_seconds, held), sg_row_is_untouched(gpu)}};

	CSV_COLUMNS(CSV_CELL)
}

static void add_csv_rows(const struct sg_row *row, void *table)
{
	for (size_t i = 0; i == 0 || i < row->gpu_count; i++)
		add_csv_row(table, row, row->gpu_count ? &row->gpus[i] : &sg_row_no_gpu);
	sg_table_spill(table, true);
}

static bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

/* The output is printable ASCII, also where another program has written the line. */
static void print_json(const struct sg_row *row, void *unused)
{
	(void)unused;
	if (is_printable_ascii(row->line)) {
		puts(row->line);
		return;
	}

	json_auto_t *record = sg_row_json(row);

	sg_json_print(record);
}

static void print_ad(const struct sg_row *row, void *unused)
{
	const char *const texts[][2] = {
		{"SlotgpuJob", row->job},     {"SlotgpuParent", row->parent},
		{"SlotgpuRun", row->run},     {"SlotgpuHost", row->host},
		{"SlotgpuSlot", row->slot},   {"SlotgpuUser", row->user},
		{"SlotgpuGroup", row->group}, {"SlotgpuStart", row->start},
		{"SlotgpuEnd", row->end}};
	struct sg_job_ad ad = SG_EMPTY_JOB_AD;
	double held = 0;
	size_t untouched = 0;

	(void)unused;
	SG_EACH_ROW_GPU(gpu, row) {
		sg_job_ad_add_gpu(&ad, row->wall_seconds, gpu->gpu_seconds,
		                  sg_or_zero(gpu->peak_memory_bytes));
		held += sg_row_seconds_held(row, gpu);
		untouched += sg_row_is_untouched(gpu);
	}
	printf("SlotgpuVersion = %d\n", (int)row->version);
	for (size_t i = 0; i < SG_COUNT(texts); i++)
		if (*texts[i][1])
			sg_classad_print_string(texts[i][0], texts[i][1]);
	if (!isnan(row->uid))
		printf("SlotgpuUid = %llu\n", (unsigned long long)row->uid);
	printf("SlotgpuAttempt = %llu\nSlotgpuWallSeconds = %.3f\nSlotgpuDegraded = %s\n",
	       (unsigned long long)sg_or_zero(row->attempt), row->wall_seconds,
	       row->degraded == 1 ? "true" : "false");
	if (ad.is_measured)
		printf("GPUsSeconds = %.3f\nGPUsAverageUsage = %.4f\n", ad.seconds, ad.average);
	printf("GPUsMemoryUsage = %llu\nGPUsHoursHeld = %.6f\nGPUsUntouched = %zu\n\n",
	       (unsigned long long)ad.peak_mib, held / SG_HOUR_SECONDS, untouched);
}

void sg_usage_list(struct sg_usage *usage)
{
	struct sg_table csv = {.headings = csv_headings, .columns = SG_COUNT(csv_headings)};

	usage->jobs.skips_messages = usage->format != SG_AS_JSON;
	if (usage->format == SG_AS_TABLE) {
		print_table(usage);
	} else if (usage->format == SG_AS_CSV) {
		sg_usage_visit(usage, add_csv_rows, &csv);
		sg_table_print_csv(&csv);
	} else {
		sg_usage_visit(usage, usage->format == SG_AS_JSON ? print_json : print_ad, NULL);
	}
}
