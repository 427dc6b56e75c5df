/* `slotgpu usage --prometheus`: the running jobs. */
#include <stdlib.h>
#include <string.h>

#include "records/key_set.h"
#include "records/record.h"
#include "usage/reports.h"
#include "util/array.h"

#define OF_JOB(member) false, offsetof(struct sg_row, member)
#define OF_GPU(member) true, offsetof(struct sg_row_gpu, member)
#define CLASS offsetof(struct sg_row_gpu, class) /* the one that is no number */

static const struct metric {
	const char *name;
	bool is_of_gpu;
	size_t offset;
	const char *help;
} metrics[] = {
	{"job_start_time_seconds", OF_JOB(start_time), "When the job started."},
	{"job_refused_allocations_total", OF_JOB(refused_allocations),
         "Allocations that failed, at the cap or on a full card."},
	{"job_guarded_calls_total", OF_JOB(guarded_calls), "Requests for a GPU outside the slot."},
	{"job_degraded", OF_JOB(degraded), "1 if the job's figures may lack something."},
	{"job_paused", OF_JOB(paused), "1 while the job is paused."},
	{"job_gpu_share_ratio", OF_GPU(share), "The part of the card that the job holds."},
	{"job_gpu_seconds_total", OF_GPU(gpu_seconds), "The job's own time on the GPU."},
	{"job_gpu_contended_seconds_total", OF_GPU(contended_seconds),
         "How much of that is an even split of time shared with other jobs."},
	{"job_gpu_held_back_seconds_total", OF_GPU(held_back_seconds),
         "Time in which the job waited for its turn, its limit or an owner."},
	{"job_gpu_memory_bytes", OF_GPU(memory_bytes), "Memory that the job holds on the GPU."},
	{"job_gpu_memory_peak_bytes", OF_GPU(peak_memory_bytes), "The most that it has held."},
	{"job_gpu_memory_limit_bytes", OF_GPU(memory_limit_bytes), "Its cap."},
	{"job_gpu_memory_parked_bytes", OF_GPU(parked_bytes),
         "Memory of the job's that is parked in the host's RAM."},
	{"job_gpu_idle_seconds", OF_GPU(idle_seconds),
         "Time since the job's last work on the GPU."},
	{"job_gpu_paused_seconds_total", OF_GPU(paused_seconds),
         "Time for which the job was paused."},
	{"job_gpu_parked_seconds_total", OF_GPU(parked_seconds),
         "Time for which any of its memory was parked."},
	{"job_gpu_backfill", true, CLASS, "1 if the job's class is backfill, and 0 for an owner."},
};

/* A metric's samples must stand together, so all are gathered first. */
struct all_series {
	struct series {
		char *labels;
		bool is_of_gpu;
		double values[SG_COUNT(metrics)];
	} * at;
	size_t count, job_count;
	struct sg_key_set seen;
};

/* Prometheus keeps the label `job` for itself. */
static char *labels_of(const struct sg_row *row, const struct sg_row_gpu *gpu)
{
	struct sg_buffer labels = {0};
	char uid[32] = "";

	if (row->uid >= 0)
		SG_FORMAT(uid, "%.0f", row->uid);

	const char *const pairs[][2] = {{"job_id", row->job},
	                                {"run", row->run},
	                                {"parent", row->parent},
	                                {"user", row->user},
	                                {"uid", uid},
	                                {"group", row->group},
	                                {"slot", row->slot},
	                                {"gpu", gpu ? sg_row_gpu_id(gpu) : ""},
	                                {"uuid", gpu ? gpu->uuid : ""}};

	for (size_t i = 0; i < SG_COUNT(pairs); i++)
		sg_prometheus_label(&labels, pairs[i][0], pairs[i][1]);
	return sg_or_die(sg_buffer_take(&labels));
}

static void add_series(struct all_series *all, const struct sg_row *row,
                       const struct sg_row_gpu *gpu)
{
	struct series series = {.labels = labels_of(row, gpu), .is_of_gpu = gpu};
	const char *figures = gpu ? (const char *)gpu : (const char *)row;

	/* Prometheus rejects a file that repeats a series, which a forged ledger could cause. */
	if (!sg_key_set_add(&all->seen, sg_key_of(series.is_of_gpu, sg_hash(series.labels)))) {
		free(series.labels);
		return;
	}
	for (size_t i = 0; i < SG_COUNT(metrics); i++)
		if (metrics[i].is_of_gpu == series.is_of_gpu)
			series.values[i] = gpu && metrics[i].offset == CLASS
			                           ? strcmp(gpu->class, "backfill") == 0
			                           : *(const double *)(figures + metrics[i].offset);
	SG_APPEND(all, series);
}

static void gather(const struct sg_row *row, void *context)
{
	struct all_series *all = context;

	if (*row->end || !row->gpu_count)
		return;
	all->job_count += !*row->parent;
	add_series(all, row, NULL);
	SG_EACH_ROW_GPU(gpu, row)
		add_series(all, row, gpu);
}

void sg_usage_metrics(struct sg_jobs *jobs)
{
	struct all_series all = {0};

	jobs->skips_past = true;
	sg_jobs_visit(jobs, gather, &all);
	sg_prometheus_family("format_version", "The version of these metrics.");
	sg_prometheus_sample("format_version", "", SG_RECORD_VERSION);
	sg_prometheus_family("running_jobs",
	                     "Jobs that have a GPU, less those inside another job.");
	sg_prometheus_sample("running_jobs", "", (double)all.job_count);
	sg_prometheus_node();
	for (size_t m = 0; m < SG_COUNT(metrics); m++) {
		sg_prometheus_family(metrics[m].name, metrics[m].help);
		SG_EACH(series, &all)
			if (series->is_of_gpu == metrics[m].is_of_gpu)
				sg_prometheus_sample(metrics[m].name, series->labels,
				                     series->values[m]);
	}
	SG_EACH(series, &all)
		free(series->labels);
	free(all.at);
	sg_key_set_free(&all.seen);
}
