/* Prometheus's text format. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base/system.h"
#include "usage/reports.h"
#include "util/cli.h"

void sg_prometheus_label(struct sg_buffer *labels, const char *name, const char *value)
{
	SG_AUTO_FREE char *text = sg_or_die(strdup(value));

	if (!*text)
		return;
	sg_make_printable(text);
	sg_buffer_add(labels, "%s%s=\"", labels->length ? "," : "", name);
	for (const char *at = text; *at;) {
		int plain = (int)strcspn(at, "\\\"");

		sg_buffer_add(labels, "%.*s", plain, at);
		at += plain;
		if (*at)
			sg_buffer_add(labels, "\\%c", *at++);
	}
	sg_buffer_add(labels, "\"");
}

void sg_prometheus_family(const char *name, const char *help)
{
	printf("# HELP slotgpu_%s %s\n# TYPE slotgpu_%s %s\n", name, help, name,
	       strcmp(strrchr(name, '_') ?: "", "_total") == 0 ? "counter" : "gauge");
}

void sg_prometheus_sample(const char *name, const char *labels, double value)
{
	if (!isnan(value))
		printf("slotgpu_%s%s%s%s %.15g\n", name, *labels ? "{" : "", labels,
		       *labels ? "}" : "", value);
}
