/* Whether a file can run here: on this CPU, with these libraries, and on each GPU at hand. */
#pragma once

#include "inspect/subject.h"
#include "query/node.h"

/* From the best to the worst. */
enum sg_answer { SG_YES, SG_PARTLY, SG_UNCLEAR, SG_NO };

extern const char *const sg_answer_words[];

struct sg_verdict {
	const char *about;        /* "cpu", "libraries" or "gpu" */
	const struct sg_gpu *gpu; /* NULL for the others, and if there is none */
	char architecture[SG_ARCHITECTURE_SIZE];
	enum sg_answer answer;
	struct sg_error reason; /* may be empty for SG_YES */
};

struct sg_verdicts {
	struct sg_verdict *at;
	size_t count;
	enum sg_answer overall; /* the worst of the CPU, the libraries and the GPUs together */
};

/* Whether the verdicts depend on the node's GPUs. */
bool sg_verdicts_need_gpus(const struct sg_subject *subject);

/* For a subject with parts. Free `at`. */
struct sg_verdicts sg_verdicts_make(const struct sg_subject *subject, const struct sg_node *node);

/* The flags with spaces between them, for the caller to free. */
char *sg_features_text(uint64_t features);

/* Fills in the answer and the reason for `verdict->gpu`. */
void sg_verdict_on_gpu(struct sg_verdict *verdict, const struct sg_subject *subject,
                       const struct sg_runtime_query *query);
