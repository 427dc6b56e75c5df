/* `slotgpu usage` with no --by: a line for each job, or a row for each job and GPU. */
#include <math.h>
#include <string.h>

#include "core/base/system.h"
#include "core/config/limits.h"
#include "records/job_ad.h"
#include "usage/reports.h"
#include "util/classad.h"
#include "util/cli.h"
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
	COLUMN(truth, derived, untouched) COLUMN(text, row, last_refusal)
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

#define ABSENT_TEXT ""
#define ABSENT_NUMBER NAN
#define ABSENT(name, kind) .name = ABSENT_##kind,

static void add_rows(const struct sg_row *row, void *context)
{
	static const struct sg_row_gpu no_gpu = {SG_GPU_FIELDS(ABSENT)};
	struct sg_table *table = context;
	bool as_csv = table->headings == csv_headings;

	for (size_t i = 0; i == 0 || i < row->gpu_count; i++)
		(as_csv ? add_csv_row : add_readable_row)(table, row,
		                                          row->gpu_count ? &row->gpus[i] : &no_gpu);
	sg_table_spill(table, as_csv);
}

static void print_json(const struct sg_row *row, void *unused)
{
	(void)unused;
	puts(row->line);
}

/* From only the fields that it needs: a whole record takes ten times as long to make. */
static struct sg_job_ad job_ad_of(const struct sg_row *row)
{
	json_t *gpus = sg_or_die(json_array());

	SG_EACH_ROW_GPU(gpu, row)
		json_array_append_new(
			gpus,
			json_pack("{so? sI}", "gpu_seconds", json_real(gpu->gpu_seconds),
		                  "peak_memory_bytes",
		                  (json_int_t)sg_min((uint64_t)sg_or_zero(gpu->peak_memory_bytes),
		                                     INT64_MAX)));

	json_t *record =
		sg_or_die(json_pack("{sf so}", "wall_seconds", row->wall_seconds, "gpus", gpus));
	struct sg_job_ad ad = sg_job_ad_from_record(record);

	json_decref(record);
	return ad;
}

/* Most text needs no escape, and a long history is several times quicker for knowing that. */
static void print_attribute(const char *name, const char *text)
{
	const char *at = text;

	while ((signed char)*at >= ' ' && *at < 0x7f && *at != '"' && *at != '\\')
		at++;
	if (*at)
		sg_classad_print_string(name, text);
	else if (*text)
		printf("%s = \"%s\"\n", name, text);
}

static void print_ad(const struct sg_row *row, void *unused)
{
	const char *const texts[][2] = {
		{"SlotgpuJob", row->job},     {"SlotgpuParent", row->parent},
		{"SlotgpuRun", row->run},     {"SlotgpuHost", row->host},
		{"SlotgpuSlot", row->slot},   {"SlotgpuUser", row->user},
		{"SlotgpuGroup", row->group}, {"SlotgpuStart", row->start},
		{"SlotgpuEnd", row->end}};
	struct sg_job_ad ad = job_ad_of(row);
	double held = 0;
	size_t untouched = 0;

	(void)unused;
	SG_EACH_ROW_GPU(gpu, row) {
		held += sg_row_seconds_held(row, gpu);
		untouched += sg_row_is_untouched(gpu);
	}
	printf("SlotgpuVersion = %d\n", (int)row->version);
	for (size_t i = 0; i < SG_COUNT(texts); i++)
		print_attribute(texts[i][0], texts[i][1]);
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

	sg_jobs_visit_rows(jobs,
	                   format == SG_AS_JSON      ? print_json
	                   : format == SG_AS_CLASSAD ? print_ad
	                                             : add_rows,
	                   &table);
	if (format == SG_AS_CSV)
		sg_table_print_csv(&table);
	else if (format == SG_AS_TABLE && jobs->count)
		sg_table_print(&table);
}
