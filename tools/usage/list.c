/* `slotgpu usage` with no --by: a line for each job, or a row for each job and GPU. */
#include <math.h>
#include <string.h>

#include "core/base/text.h"
#include "core/gpu/limits.h"
#include "records/job_ad.h"
#include "usage/reports.h"
#include "util/classad.h"
#include "util/json.h"
#include "util/table.h"

static const char *const readable_headings[] = {
	"JOB",     "USER",      "SLOT",     "STATE",    "GPU",      ">WALL_S",    ">GPU_S", ">USE",
	">HELD_S", ">PEAK_MIB", ">CAP_MIB", ">REFUSED", ">GUARDED", ">GPU_HOURS", ">RATIO"};

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : NAN;
}

static void add_readable_row(struct sg_table *table, const struct sg_row *row,
                             const struct sg_row_gpu *gpu)
{
	static const char *const states[2][2] = {{"running", "running,degraded"},
	                                         {"ended", "ended,degraded"}};
	double use = ratio(gpu->gpu_seconds, row->wall_seconds),
	       held = sg_row_seconds_held(row, gpu);

	if (row->attempt > 1)
		sg_table_add(table, "%s (%.0f)", row->job, row->attempt);
	else
		sg_table_add_text(table, row->job);
	sg_table_add_text(table, row->user);
	sg_table_add_text(table, row->slot);
	sg_table_add_text(table, states[*row->end != 0][row->degraded == 1]);
	sg_table_add_text(table, sg_row_gpu_id(gpu));
	sg_table_add_number(table, row->wall_seconds, 2, "");
	sg_table_add_number(table, gpu->gpu_seconds, 2, "");
	sg_table_add_number(table, use > 1 ? 100 : 100 * use, 0, "%");
	sg_table_add_number(table, sg_or_zero(gpu->held_back_seconds), 2, "");
	sg_table_add_number(table, gpu->peak_memory_bytes / SG_MIB, 0, "");
	sg_table_add_number(table, gpu->memory_limit_bytes / SG_MIB, 0, "");
	sg_table_add_number(table, row->refused_allocations, 0, "");
	sg_table_add_number(table, row->guarded_calls, 0, "");
	sg_table_add_number(table, held / SG_HOUR_SECONDS, 3, "");
	if (sg_row_is_untouched(gpu))
		sg_table_add_text(table, "untouched");
	else
		sg_table_add_number(table, ratio(gpu->gpu_seconds, held), 2, "");
}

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
	COLUMN(number, row, changes) COLUMN(text, row, eviction_asked)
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

static void add_rows(const struct sg_row *row, void *context)
{
	struct sg_table *table = context;
	bool as_csv = table->headings == csv_headings;

	for (size_t i = 0; i == 0 || i < row->gpu_count; i++)
		(as_csv ? add_csv_row : add_readable_row)(
			table, row, row->gpu_count ? &row->gpus[i] : &sg_row_no_gpu);
	sg_table_spill(table, as_csv);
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

void sg_usage_list(struct sg_jobs *jobs, enum sg_format format)
{
	struct sg_table table = {
		.headings = format == SG_AS_CSV ? csv_headings : readable_headings,
		.columns =
			format == SG_AS_CSV ? SG_COUNT(csv_headings) : SG_COUNT(readable_headings),
	};

	jobs->skips_messages = format != SG_AS_JSON;
	sg_jobs_visit(jobs,
	              format == SG_AS_JSON      ? print_json
	              : format == SG_AS_CLASSAD ? print_ad
	                                        : add_rows,
	              &table);
	if (format == SG_AS_CSV)
		sg_table_print_csv(&table);
	else if (format == SG_AS_TABLE && jobs->count)
		sg_table_print(&table);
}
