/* Whether a file can run here: on this CPU, with these libraries, and on each GPU at hand. */
#pragma once

#include "inspect/cards.h"
#include "inspect/subject.h"

/* From the best to the worst. */
enum sg_answer { SG_YES, SG_PARTLY, SG_UNCLEAR, SG_NO };

extern const char *const sg_answer_words[];

struct sg_verdict {
	const char *about;                 /* "cpu", "libraries" or "gpu" */
	const struct sg_judged_card *card; /* NULL for the others, and if there is none */
	enum sg_answer answer;
	struct sg_error reason;    /* may be empty for SG_YES */
	struct sg_error condition; /* the part of the reason on PTX or generic code, if any */
};

struct sg_verdicts {
	struct sg_verdict *at;
	size_t count;
	enum sg_answer overall; /* the worst of the CPU, the libraries and the GPUs together */
};

/* Whether the verdicts depend on the node's GPUs. */
bool sg_verdicts_need_gpus(const struct sg_subject *subject);

/* For a subject with parts. Free `at`. */
struct sg_verdicts sg_verdicts_make(const struct sg_subject *subject,
                                    const struct sg_judged_cards *cards);

/* The two that are not about a GPU. The second is by the first problem, or else the first doubt. */
struct sg_verdict sg_verdict_on_cpu(const struct sg_subject *subject);
struct sg_verdict sg_verdict_on_libraries(const struct sg_strings *problems,
                                          const struct sg_expected_libraries *expected);

/* For a node or a job with no GPU. */
struct sg_verdict sg_verdict_on_no_gpu(const struct sg_judged_cards *cards, bool has_gpu_code);

/* Sets `overall`. */
void sg_verdicts_conclude(struct sg_verdicts *verdicts);

/* The flags with spaces between them, for the caller to free. */
char *sg_features_text(uint64_t features);

/* It reads only the subject's parts, and of those not `object`. */
struct sg_verdict sg_verdict_on_gpu(const struct sg_subject *subject,
                                    const struct sg_judged_card *card);
