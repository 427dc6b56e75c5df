/* `slotgpu usage --by`: sums for each user, group, slot, GPU or host. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/hash.h"
#include "core/base/system.h"
#include "core/gpu/limits.h"
#include "records/record.h"
#include "usage/reports.h"
#include "util/classad.h"
#include "util/cli.h"
#include "util/json.h"
#include "util/table.h"

enum sum_key { BY_USER, BY_GROUP, BY_SLOT, BY_GPU, BY_HOST, BY_UID };

const char *const sg_usage_keys[] = {"user", "group", "slot", "gpu", "host", "uid", NULL};

enum figure {
	JOBS,
	USED,
	HELD,
	RATIO,
	UNTOUCHED,
	UNTOUCHED_HELD,
	HELD_BACK,
	PEAK,
	UNMEASURED,
	FIGURE_COUNT
};

/* A figure is in seconds or bytes, as Prometheus wants it. The other forms divide by a unit. */
static const struct column {
	const char *field, *attribute, *heading, *metric;
	bool is_whole;
	double unit;
	int decimals; /* under the heading */
	const char *help;
} columns[FIGURE_COUNT] = {
	{"jobs", "Jobs", ">JOBS", "usage_jobs", true, 1, 0, "Jobs that started."},
	{"gpu_seconds", "GPUsSeconds", ">GPU_S", "usage_gpu_seconds", false, 1, 2,
         "GPU time used."},
	{"gpu_hours_held", "GPUsHoursHeld", ">GPU_HOURS", "usage_held_seconds", false,
         SG_HOUR_SECONDS, 3, "GPU time held: wall time by the share of each card."},
	{"use_ratio", "GPUsUseRatio", ">RATIO", "usage_use_ratio", false, 1, 2,
         "Time used over time held, where use was measured."},
	{"untouched_gpus", "GPUsUntouched", ">UNTOUCHED", "usage_untouched_gpus", true, 1, 0,
         "Cards that a job held and never touched."},
	{"untouched_gpu_hours", "GPUsHoursUntouched", ">UNTOUCHED_HOURS", "usage_untouched_seconds",
         false, SG_HOUR_SECONDS, 3, "GPU time held on such cards."},
	{"held_back_seconds", "GPUsSecondsHeldBack", ">HELD_S", "usage_held_back_seconds", false, 1,
         2, "Time in which jobs waited for their turn or their limit."},
	{"peak_memory_mib", "GPUsMemoryUsage", ">PEAK_MIB", "usage_memory_peak_bytes", false,
         SG_MIB, 0, "The most memory that one job held on one card."},
	{"unmeasured_gpus", "GPUsUnmeasured", ">UNMEASURED", "usage_unmeasured_gpus", true, 1, 0,
         "Cards whose use by a job could not be measured."},
};

struct sum {
	double figures[FIGURE_COUNT], measured_held;
	size_t last_job; /* the number of the last one counted */
	UT_hash_handle hh;
	char name[];
};

struct sums {
	const struct sg_jobs *jobs;
	enum sum_key key;
	struct sum *by_name, *total;
};

/* ---- Adding up ---- */

static struct sum *make_sum(const char *name)
{
	size_t size = strlen(name) + 1;
	struct sum *sum = sg_or_die(calloc(1, sizeof *sum + size));

	memcpy(sum->name, name, size);
	return sum;
}

static struct sum *sum_for(struct sums *sums, const struct sg_row *row,
                           const struct sg_row_gpu *gpu)
{
	const char *const texts[] = {row->user, row->group, row->slot, "", row->host, ""};
	char name[512];
	struct sum *sum;

	/* The nodes of a cluster have their cards at the same addresses. */
	if (sums->key == BY_GPU)
		SG_FORMAT(name, "%s/%s", row->host, sg_row_gpu_id(gpu));
	else if (sums->key == BY_UID && row->uid >= 0)
		SG_FORMAT(name, "%llu", (unsigned long long)row->uid);
	else
		SG_COPY(name, texts[sums->key]);
	sg_make_printable(name);
	HASH_FIND_STR(sums->by_name, name, sum);
	if (!sum) {
		sum = make_sum(name);
		HASH_ADD_STR(sums->by_name, name, sum);
		sg_or_die(sum->hh.tbl);
	}
	return sum;
}

/* A job's seconds are split between periods. Its counts go to the period in which it began. */
static void add_gpu(struct sum *sum, const struct sg_jobs *jobs, const struct sg_row *row,
                    const struct sg_row_gpu *gpu)
{
	bool began = sg_or_zero(row->part_offset_seconds) == 0,
	     is_measured = !isnan(gpu->gpu_seconds);
	bool is_untouched = sg_row_is_untouched(gpu);
	double held = sg_row_seconds_held(row, gpu), *figures = sum->figures;

	figures[JOBS] += began && sum->last_job != jobs->count;
	figures[USED] += sg_or_zero(gpu->gpu_seconds);
	figures[HELD] += held;
	figures[UNTOUCHED] += began && is_untouched;
	figures[UNTOUCHED_HELD] += is_untouched ? held : 0;
	figures[HELD_BACK] += sg_or_zero(gpu->held_back_seconds);
	figures[UNMEASURED] += began && !is_measured;
	if (gpu->peak_memory_bytes > figures[PEAK])
		figures[PEAK] = gpu->peak_memory_bytes;
	sum->measured_held += is_measured ? held : 0;
	figures[RATIO] = sum->measured_held > 0 ? figures[USED] / sum->measured_held : NAN;
	sum->last_job = jobs->count;
}

static void add_job(const struct sg_row *row, void *context)
{
	struct sums *sums = context;
	struct sum *sum = NULL;

	/* An inner job's work is in its parent's record too. */
	if (*row->parent && (!sums->jobs->job || strcmp(row->parent, sums->jobs->job) == 0))
		return;
	SG_EACH_ROW_GPU(gpu, row) {
		if (!sum || sums->key == BY_GPU)
			sum = sum_for(sums, row, gpu);
		add_gpu(sum, sums->jobs, row, gpu);
		add_gpu(sums->total, sums->jobs, row, gpu);
	}
}

static int by_time_held(const struct sum *a, const struct sum *b)
{
	if (a->figures[HELD] != b->figures[HELD])
		return a->figures[HELD] > b->figures[HELD] ? -1 : 1;
	return strverscmp(a->name, b->name);
}

/* ---- Printing ---- */

#define EACH_SUM(each, sums) \
	for (const struct sum *(each) = (sums)->by_name; (each); (each) = (each)->hh.next)

static double shown(const struct sum *sum, enum figure figure)
{
	return sum->figures[figure] / columns[figure].unit;
}

static void add_row(struct sg_table *table, const struct sum *sum, bool as_csv)
{
	sg_table_add_text(table, sum->name);
	for (enum figure i = 0; i < FIGURE_COUNT; i++)
		sg_table_add_number(table, shown(sum, i),
		                    as_csv ? SG_NEEDED_DECIMALS : columns[i].decimals, "");
}

static void print_table(const struct sums *sums, bool as_csv)
{
	static const char *const capitals[] = {"USER", "GROUP", "SLOT", "GPU", "HOST", "UID"};
	const char *headings[1 + FIGURE_COUNT] = {(as_csv ? sg_usage_keys : capitals)[sums->key]};
	struct sg_table table = {.headings = headings, .columns = SG_COUNT(headings)};

	for (enum figure i = 0; i < FIGURE_COUNT; i++)
		headings[1 + i] = as_csv ? columns[i].field : columns[i].heading;
	EACH_SUM(sum, sums)
		add_row(&table, sum, as_csv);
	if (as_csv) {
		sg_table_print_csv(&table);
	} else if (sums->jobs->count) {
		add_row(&table, sums->total, false);
		sg_table_print(&table);
	}
}

static void print_json(const char *key, const struct sum *sum)
{
	json_auto_t *object = sg_or_die(json_pack("{si ss so}", "version", SG_RECORD_VERSION, "by",
	                                          key, key, sg_json_text(sum->name)));

	for (enum figure i = 0; i < FIGURE_COUNT; i++)
		json_object_set_new(object, columns[i].field,
		                    columns[i].is_whole ? json_integer((json_int_t)shown(sum, i))
		                                        : json_real(shown(sum, i)) ?: json_null());
	sg_json_print(object);
}

static void print_ad(const char *key, const struct sum *sum)
{
	printf("SlotgpuVersion = %d\n", SG_RECORD_VERSION);
	sg_classad_print_string("SlotgpuBy", key);
	sg_classad_print_string("Name", sum->name);
	for (enum figure i = 0; i < FIGURE_COUNT; i++)
		if (!isnan(shown(sum, i)))
			printf("%s = %.*f\n", columns[i].attribute, columns[i].is_whole ? 0 : 6,
			       shown(sum, i));
	putchar('\n');
}

static void print_metrics(const struct sums *sums)
{
	for (enum figure i = 0; i < FIGURE_COUNT; i++) {
		sg_prometheus_family(columns[i].metric, columns[i].help);
		EACH_SUM(sum, sums) {
			struct sg_buffer buffer = {0};

			/* A long name may have been cut inside a character. */
			json_auto_t *text = sg_json_text(sum->name);

			sg_prometheus_label(&buffer, sg_usage_keys[sums->key],
			                    json_string_value(text) ?: "");

			SG_AUTO_FREE char *labels = sg_or_die(sg_buffer_take(&buffer));

			sg_prometheus_sample(columns[i].metric, labels, sum->figures[i]);
		}
	}
}

void sg_usage_sum(struct sg_jobs *jobs, int key, enum sg_format format)
{
	SG_AUTO_FREE struct sum *total = make_sum("total");
	struct sums sums = {.jobs = jobs, .key = (enum sum_key)key, .total = total};

	jobs->skips_messages = true;
	sg_jobs_visit(jobs, add_job, &sums);
	HASH_SORT(sums.by_name, by_time_held);
	if (format == SG_AS_PROMETHEUS)
		print_metrics(&sums);
	else if (format == SG_AS_TABLE || format == SG_AS_CSV)
		print_table(&sums, format == SG_AS_CSV);
	else
		EACH_SUM(sum, &sums)
			(format == SG_AS_JSON ? print_json : print_ad)(sg_usage_keys[key], sum);
	SG_HASH_FREE(sums.by_name);
}
