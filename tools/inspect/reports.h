/* The three forms of inspect's output. Verdicts are empty for a subject with no parts. */
#pragma once

#include <jansson.h>

#include "inspect/verdict.h"

void sg_report_text(const struct sg_subject *subject, const struct sg_verdicts *verdicts);
json_t *sg_report_json(const struct sg_subject *subject, const struct sg_verdicts *verdicts);

/* Submit lines. Those of several files add up. */
void sg_report_requirements(const struct sg_subject *subject);

/* ---- Pieces for other reports ---- */

/* Prints a row under the label, which it then blanks for the rows that follow. */
#define SG_ROW(label, format, ...) \
	(sg_report_line("  %-13s" format, label, __VA_ARGS__), (label) = "")

/* The first few, and how many more there are, for the caller to free. It empties `strings`. */
char *sg_report_join(struct sg_strings *strings, const char *separator, size_t most);

/* The names of all targets, for the caller to free. */
char *sg_report_targets(const struct sg_gpu_code *code);

/* The note on files with `hides_runtime`, if there are any. It empties `names`. */
void sg_report_hidden_runtimes(const char **label, struct sg_strings *names);
void sg_report_expected(const struct sg_expected_libraries *expected);

/* The verdict on libraries is followed by the other problems, up to `most` in all. */
void sg_report_verdicts(const struct sg_verdicts *verdicts, const struct sg_strings *problems,
                        size_t most);

json_t *sg_report_strings_json(const struct sg_strings *strings);
json_t *sg_report_targets_json(const struct sg_gpu_code *code);

/* Adds `problems`, `expected`, `runs` and `verdicts`. */
void sg_report_add_answers(json_t *report, const struct sg_verdicts *verdicts,
                           const struct sg_strings *problems,
                           const struct sg_expected_libraries *expected);

/* Prints one line, with control characters replaced: file names and files hold anything. */
void sg_report_line(const char *format, ...) SG_PRINTF(1);
