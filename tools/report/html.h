/* The parts of a report's page. */
#pragma once

#include "report/pool.h"

/* The whole page, for the caller to free. `bars` is NULL for a pool with no record. */
char *sg_report_page(struct sg_pool *pool, const struct sg_bars *bars, bool is_incomplete);

/* As inline SVG, each with its legend. */
void sg_chart_hours(FILE *out, const struct sg_bars *bars);
void sg_chart_parts(FILE *out, const struct sg_bars *bars);

/* What goes between the page's <style> tags, and between its <script> tags. */
extern const char sg_report_style[], sg_report_script[];
