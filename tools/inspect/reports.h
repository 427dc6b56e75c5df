/* The three forms of inspect's output. Verdicts are empty for a subject with no parts. */
#pragma once

#include <jansson.h>

#include "inspect/verdict.h"

void sg_report_text(const struct sg_subject *subject, const struct sg_verdicts *verdicts);
json_t *sg_report_json(const struct sg_subject *subject, const struct sg_verdicts *verdicts);

/* Submit lines. Those of several files add up. */
void sg_report_requirements(const struct sg_subject *subject);

/* Prints one line, with control characters replaced: file names and files hold anything. */
void sg_report_line(const char *format, ...) SG_PRINTF(1);
