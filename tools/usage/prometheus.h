/* Prometheus's text format. */
#ifndef SG_TOOLS_USAGE_PROMETHEUS_H
#define SG_TOOLS_USAGE_PROMETHEUS_H

#include "core/base/text.h"

/* Adds `name="value"`, after a comma if it is not the first. An empty value adds nothing. */
void sg_prometheus_label(struct sg_buffer *labels, const char *name, const char *value);

/* Prints what goes before a metric's samples. One whose name ends in _total is a counter. */
void sg_prometheus_family(const char *name, const char *help);

/* A figure that is NaN has no sample. */
void sg_prometheus_sample(const char *name, const char *labels, double value);

#endif
