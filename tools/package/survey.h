/* All that is known of a wheel, a directory or an environment, and whether it can run. */
#pragma once

#include <jansson.h>

#include "inspect/verdict.h"
#include "package/imports.h"

enum sg_survey_kind { SG_WHEEL, SG_DIRECTORY, SG_ENVIRONMENT, SG_NOT_SURVEYED };

extern const char *const sg_survey_kind_words[];

/* A program or a library in it, or one elsewhere that has GPU code and that those load. */
struct sg_member {
	struct sg_tree_file file; /* an outsider has no package */
	char *name;               /* its path, made short */
	bool is_outsider;
	enum sg_file_kind kind;
	struct sg_part part;        /* without `object`; zeros if it cannot be read */
	struct sg_verdict cpu;      /* for it and all that it loads */
	struct sg_strings problems; /* with its libraries */
	bool is_broken; /* damaged, or built for a newer system or another PyTorch: never optional
	                 */
	struct sg_expected_libraries expected;
	struct {
		size_t *at; /* the other members that come with it */
		size_t count;
	} loads;
	bool is_optional; /* it may not load, and the rest does without it */
	bool knows_import;
	enum sg_python_import import; /* needs.c finds it out when it matters */
};

struct sg_survey {
	const char *path;
	enum sg_survey_kind kind;
	struct sg_error note; /* why it was not surveyed */
	struct sg_tree tree;
	struct sg_part_cache cache;
	struct {
		struct sg_member *at;
		size_t count;
	} members;
	struct sg_strings problems, unread;
	struct sg_strings optional; /* sentences on the optional files that would not run */
	struct sg_expected_libraries expected;
	struct sg_verdicts verdicts;
};

/* Whether the path is a directory or a wheel. */
bool sg_survey_takes(const char *path);

/* Reads it, and gives the verdicts on the CPU and the libraries. Only named cards matter here. */
void sg_survey_read(struct sg_survey *survey, const char *path,
                    const struct sg_judged_cards *cards);
void sg_survey_free(struct sg_survey *survey);

bool sg_survey_needs_gpus(struct sg_survey *survey);

/* Adds the verdicts on the GPUs, and the overall one. */
void sg_survey_judge_gpus(struct sg_survey *survey, const struct sg_judged_cards *cards);

void sg_survey_report_text(const struct sg_survey *survey);
json_t *sg_survey_report_json(const struct sg_survey *survey);

/* ---- From needs.c, for the files that judge ---- */

bool sg_member_loads(const struct sg_survey *survey, const struct sg_member *user,
                     const struct sg_member *used);

/* Whether nothing is known to keep it from loading. */
bool sg_member_is_sound(const struct sg_member *member);

/* Whether the user starts or imports it, where other members are loaded by those or by a name. */
bool sg_member_is_entry(const struct sg_member *member);

/* Whether it is such an entry, or one loads it. */
bool sg_member_is_used(const struct sg_survey *survey, const struct sg_member *member);

/* Whether `a` is the better one to name in a report on GPU code. */
bool sg_member_outranks(const struct sg_survey *survey, const struct sg_member *a,
                        const struct sg_member *b);

/* Whether its package would do without it, given which of the members work. */
bool sg_member_can_be_spared(struct sg_survey *survey, struct sg_member *member, const bool *works);

/* Whether it is only there because another package asked for its own, which has no module. */
bool sg_member_only_supports(const struct sg_survey *survey, const struct sg_member *member);

/* Adds the verdicts on the CPU and the libraries. */
void sg_survey_judge_loading(struct sg_survey *survey);
