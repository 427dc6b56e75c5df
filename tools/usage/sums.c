/* `slotgpu usage --by`: prints the sums for each user, day and so on. */
#include <ctype.h>
#include <math.h>

#include "records/record.h"
#include "records/words.h"
#include "usage/reports.h"
#include "util/classad.h"
#include "util/json.h"

/* A figure is in seconds or bytes, as Prometheus wants it. The other forms divide by a unit. */
static const struct column {
	const char *field, *attribute, *metric;
	bool is_whole;
	double unit;
	const char *help;
} columns[SG_FIGURE_COUNT] = {
	{"jobs", "Jobs", "usage_jobs", true, 1, "Jobs that started."},
	{"gpu_seconds", "GPUsSeconds", "usage_gpu_seconds", false, 1, "GPU time used."},
	{"gpu_hours_held", "GPUsHoursHeld", "usage_held_seconds", false, SG_HOUR_SECONDS,
         "GPU time held: wall time by the share of each card."},
	{"use_ratio", "GPUsUseRatio", "usage_use_ratio", false, 1,
         "Time used over time held, where use was measured."},
	{"untouched_gpus", "GPUsUntouched", "usage_untouched_gpus", true, 1,
         "Cards that a job held and never touched."},
	{"untouched_gpu_hours", "GPUsHoursUntouched", "usage_untouched_seconds", false,
         SG_HOUR_SECONDS, "GPU time held on such cards."},
	{"held_back_seconds", "GPUsSecondsHeldBack", "usage_held_back_seconds", false, 1,
         "Time in which jobs waited for their turn or their limit."},
	{"peak_memory_mib", "GPUsMemoryUsage", "usage_memory_peak_bytes", false, SG_MIB,
         "The most memory that one job held on one card."},
	{"unmeasured_gpus", "GPUsUnmeasured", "usage_unmeasured_gpus", true, 1,
         "Cards whose use by a job could not be measured."},
	{"gpu_hours_wasted", "GPUsHoursWasted", "usage_wasted_seconds", false, SG_HOUR_SECONDS,
         "GPU time held and not used, where use was measured."},
	{"observed_jobs", "JobsObserved", "usage_observed_jobs", true, 1,
         "Jobs that ran under mode = observe."},
	{"would_be_refused_jobs", "JobsWouldBeRefused", "usage_would_be_refused_jobs", true, 1,
         "Of those, jobs that passed their memory cap."},
	{"would_be_slowed_jobs", "JobsWouldBeSlowed", "usage_would_be_slowed_jobs", true, 1,
         "Of those, jobs that passed their time limit."},
	{"strayed_jobs", "JobsStrayed", "usage_strayed_jobs", true, 1,
         "Of those, jobs that used or asked for a GPU outside their slot."},
	{"out_of_memory_jobs", "JobsOutOfMemory", "usage_out_of_memory_jobs", true, 1,
         "Jobs in which an allocation really failed."},
};

/* The released fields say 0 where nothing was measured, beside `unmeasured_gpus`. */
static double figure_of(const struct sg_sum *sum, enum sg_figure figure)
{
	return figure == SG_WASTED_TIME ? sg_sum_known(sum, figure) : sum->figures[figure];
}

static double shown(const struct sg_sum *sum, enum sg_figure figure)
{
	return figure_of(sum, figure) / columns[figure].unit;
}

/* ---- For people ---- */

static void add_row(struct sg_table *table, const struct sg_sums *sums, const struct sg_sum *sum)
{
	for (int i = 0; i < sums->key_count; i++) {
		const char *name = sum->names[i], *id = strrchr(name, '/');

		if (sums->keys[i] == SG_BY_GPU && id && !isnan(sum->gpu_number))
			sg_table_add(table, "%.*s %.0f (%s)", (int)(id - name), name,
			             sum->gpu_number, id + 1);
		else
			sg_table_add_text(table, name);
	}
	sg_table_add_number(table, sum->figures[SG_JOBS], 0, "");
	sg_usage_add_hours(table, sum->figures[SG_HELD_TIME], sg_sum_known(sum, SG_USED_TIME),
	                   sg_sum_known(sum, SG_WASTED_TIME));
	sg_table_add_text(table, sg_words_percent(sum->figures[SG_RATIO]).text);
}

static void print_table(const struct sg_sums *sums)
{
	const char *headings[] = {"", "", ">JOBS", SG_HOURS_HEADINGS};
	char capitals[SG_MOST_SUM_KEYS][16];
	int unused = SG_MOST_SUM_KEYS - sums->key_count;
	struct sg_table table = {.headings = headings + unused,
	                         .columns = SG_COUNT(headings) - unused,
	                         .most_width = SG_TABLE_WIDTH};
	const struct sg_sum *total = sums->total;
	double unmeasured = total->figures[SG_HELD_TIME] - total->measured_held;

	for (int i = 0; i < sums->key_count; i++) {
		SG_COPY(capitals[i], sg_sum_keys[sums->keys[i]]);
		for (char *c = capitals[i]; *c; c++)
			*c = (char)toupper(*c);
		headings[unused + i] = capitals[i];
	}
	SG_EACH_SUM(sum, sums)
		add_row(&table, sums, sum);
	add_row(&table, sums, total);
	sg_table_print(&table);
	if (total->figures[SG_UNTOUCHED_HELD] > 0)
		printf("\nOf the hours wasted, %s were on cards that their job never touched.\n",
		       sg_words_hours(total->figures[SG_UNTOUCHED_HELD]).text);
	if (unmeasured > 0)
		printf("\nUse was not measured in %s of the hours held. They count only as held.\n",
		       sg_words_hours(unmeasured).text);
}

/* ---- For programs ---- */

static void print_csv(const struct sg_sums *sums)
{
	const char *headings[SG_MOST_SUM_KEYS + SG_FIGURE_COUNT];
	struct sg_table table = {.headings = headings};

	for (int i = 0; i < sums->key_count; i++)
		headings[table.columns++] = sg_sum_keys[sums->keys[i]];
	for (enum sg_figure i = 0; i < SG_FIGURE_COUNT; i++)
		headings[table.columns++] = columns[i].field;
	SG_EACH_SUM(sum, sums) {
		for (int i = 0; i < sums->key_count; i++)
			sg_table_add_text(&table, sum->names[i]);
		for (enum sg_figure i = 0; i < SG_FIGURE_COUNT; i++)
			sg_table_add_number(&table, shown(sum, i), SG_NEEDED_DECIMALS, "");
	}
	sg_table_print_csv(&table);
}

/* One text for each key, with commas between. The caller frees it. */
static char *join(const struct sg_sums *sums, const char *first, const char *second)
{
	return sg_text(sums->key_count > 1 ? "%s,%s" : "%s", first, second);
}

static char *join_keys(const struct sg_sums *sums)
{
	return join(sums, sg_sum_keys[sums->keys[0]], sg_sum_keys[sums->keys[1]]);
}

static void print_json(const struct sg_sums *sums, const struct sg_sum *sum)
{
	SG_AUTO_FREE char *keys = join_keys(sums);
	json_auto_t *object =
		sg_or_die(json_pack("{si ss}", "version", SG_RECORD_VERSION, "by", keys));

	for (int i = 0; i < sums->key_count; i++)
		sg_json_put(object, sg_sum_keys[sums->keys[i]], sg_json_text(sum->names[i]));
	for (enum sg_figure i = 0; i < SG_FIGURE_COUNT; i++)
		sg_json_put(object, columns[i].field,
		                    columns[i].is_whole ? json_integer((json_int_t)shown(sum, i))
		                                        : json_real(shown(sum, i)) ?: json_null());
	sg_json_print(object);
}

static void print_ad(const struct sg_sums *sums, const struct sg_sum *sum)
{
	SG_AUTO_FREE char *keys = join_keys(sums),
			  *names = join(sums, sum->names[0], sum->names[1]);

	printf("SlotgpuVersion = %d\n", SG_RECORD_VERSION);
	sg_classad_print_string("SlotgpuBy", keys);
	sg_classad_print_string("Name", names);
	for (enum sg_figure i = 0; i < SG_FIGURE_COUNT; i++)
		if (!isnan(shown(sum, i)))
			printf("%s = %.*f\n", columns[i].attribute, columns[i].is_whole ? 0 : 6,
			       shown(sum, i));
	putchar('\n');
}

static char *labels_of(const struct sg_sums *sums, const struct sg_sum *sum)
{
	struct sg_buffer labels = {0};

	for (int i = 0; i < sums->key_count; i++) {
		/* A long name may have been cut inside a character. */
		json_auto_t *text = sg_json_text(sum->names[i]);

		sg_prometheus_label(&labels, sg_sum_keys[sums->keys[i]],
		                    json_string_value(text) ?: "");
	}
	return sg_or_die(sg_buffer_take(&labels));
}

static void print_metrics(const struct sg_sums *sums)
{
	for (enum sg_figure i = 0; i < SG_FIGURE_COUNT; i++) {
		sg_prometheus_family(columns[i].metric, columns[i].help);
		SG_EACH_SUM(sum, sums) {
			SG_AUTO_FREE char *labels = labels_of(sums, sum);

			sg_prometheus_sample(columns[i].metric, labels, figure_of(sum, i));
		}
	}
}

/* ---- The command ---- */

struct summing {
	struct sg_usage *usage;
	struct sg_sums by_user; /* of the observed jobs */
};

static void add_job(const struct sg_row *row, void *context)
{
	struct summing *summing = context;

	if (!sg_jobs_count_in_sums(&summing->usage->jobs, row))
		return;

	struct sg_analysis analysis = sg_analyse(row);

	sg_sums_add(&summing->usage->sums, &analysis);
	if (analysis.is_observed)
		sg_sums_add(&summing->by_user, &analysis);
}

void sg_usage_sum(struct sg_usage *usage)
{
	struct summing summing = {usage, {.keys = {SG_BY_USER}, .key_count = 1}};
	struct sg_sums *sums = &usage->sums;
	enum sg_order usual = sg_sums_are_by_time(sums) ? SG_BY_NAME : SG_MOST_HELD;

	usage->jobs.skips_messages = true;
	sg_jobs_visit(&usage->jobs, add_job, &summing);
	sg_sums_sort(sums, usage->is_sorted ? usage->order : usual);
	if (usage->format == SG_AS_PROMETHEUS) {
		print_metrics(sums);
	} else if (usage->format == SG_AS_CSV) {
		print_csv(sums);
	} else if (usage->format != SG_AS_TABLE) {
		SG_EACH_SUM(sum, sums)
			(usage->format == SG_AS_JSON ? print_json : print_ad)(sums, sum);
	} else if (sums->by_name) {
		print_table(sums);
		sg_usage_print_observed(&summing.by_user);
	} else if (usage->jobs.count) {
		sg_complain("none of the jobs had a GPU");
	}
	sg_sums_free(&summing.by_user);
	sg_sums_free(sums);
}
