/* The reports of `slotgpu usage`. Each visits the jobs and prints to standard output. */
#pragma once

#include "core/base/text.h"
#include "records/jobs.h"
#include "records/sums.h"
#include "util/table.h"

enum sg_format { SG_AS_TABLE, SG_AS_JSON, SG_AS_CSV, SG_AS_CLASSAD, SG_AS_PROMETHEUS };

struct sg_usage {
	struct sg_jobs jobs;
	struct sg_sums sums; /* by the keys of --by */
	enum sg_format format;
	bool is_sorted, with_cpu_jobs;
	enum sg_order order;
};

/* Each job by itself, in any format but Prometheus's. */
void sg_usage_list(struct sg_usage *usage);

/* The node, and each running job by itself, for Prometheus. */
void sg_usage_metrics(struct sg_jobs *jobs);

void sg_usage_sum(struct sg_usage *usage);

/* As sg_jobs_visit, but in the order that was asked for. */
void sg_usage_visit(struct sg_usage *usage, sg_jobs_visit_fn *visit, void *context);

/* ---- What the tables for people share ---- */

#define SG_TABLE_WIDTH 80
#define SG_HOURS_HEADINGS ">HOURS\nHELD", ">HOURS\nUSED", ">HOURS\nWASTED", ">EFFICIENCY"

/* The first three of those cells, from seconds. */
void sg_usage_add_hours(struct sg_table *table, double held, double used, double wasted);

/* What enforcing would have changed, for each user. It prints nothing unless a job was observed. */
void sg_usage_print_observed(struct sg_sums *by_user);

/* ---- Prometheus's text format ---- */

/* Adds `name="value"`, after a comma if it is not the first. An empty value adds nothing. */
void sg_prometheus_label(struct sg_buffer *labels, const char *name, const char *value);

/* Prints what goes before a metric's samples. One whose name ends in _total is a counter. */
void sg_prometheus_family(const char *name, const char *help);

/* A figure that is NaN has no sample. */
void sg_prometheus_sample(const char *name, const char *labels, double value);

/* The node's health and its cards. */
void sg_prometheus_node(void);
