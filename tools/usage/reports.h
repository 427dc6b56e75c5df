/* The reports of `slotgpu usage`. Each visits the jobs and prints to standard output. */
#pragma once

#include "core/base/text.h"
#include "records/jobs.h"

#define SG_HOUR_SECONDS 3600.0

enum sg_format { SG_AS_TABLE, SG_AS_JSON, SG_AS_CSV, SG_AS_CLASSAD, SG_AS_PROMETHEUS };

/* Each job by itself, in any format but Prometheus's. */
void sg_usage_list(struct sg_jobs *jobs, enum sg_format format);

/* Each running job by itself, for Prometheus. */
void sg_usage_metrics(struct sg_jobs *jobs);

/* What --by takes; NULL-terminated. */
extern const char *const sg_usage_keys[];

/* `key` is a position among those. */
void sg_usage_sum(struct sg_jobs *jobs, int key, enum sg_format format);

/* ---- Prometheus's text format ---- */

/* Adds `name="value"`, after a comma if it is not the first. An empty value adds nothing. */
void sg_prometheus_label(struct sg_buffer *labels, const char *name, const char *value);

/* Prints what goes before a metric's samples. One whose name ends in _total is a counter. */
void sg_prometheus_family(const char *name, const char *help);

/* A figure that is NaN has no sample. */
void sg_prometheus_sample(const char *name, const char *labels, double value);
