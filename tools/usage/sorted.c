/* `slotgpu usage --sort` for single jobs. A long history would not fit in memory, so a file holds
 * it. */
#include <stdlib.h>

#include "usage/reports.h"

struct spool {
	enum sg_order order;
	FILE *file;
	long size;
	struct spooled {
		double rank;
		char *name; /* to sort by, or NULL */
		long offset;
		size_t length;
	} * at;
	size_t count;
};

static _Noreturn void fail(void)
{
	exit(SG_EXIT(SG_EXIT_FAILURE, "cannot keep the jobs in a temporary file, to sort them: %s",
	             strerror(errno)));
}

static double rank_of(const struct sg_row *row, enum sg_order order)
{
	struct sg_sums own = {0};

	sg_sums_add(&own, &(struct sg_analysis){.row = row});

	double rank = sg_sum_rank(own.total, order);

	sg_sums_free(&own);
	return rank;
}

static void keep(const struct sg_row *row, void *context)
{
	struct spool *spool = context;
	bool is_by_name = spool->order == SG_BY_NAME;
	size_t length = strlen(row->line);

	SG_APPEND(spool, (struct spooled){is_by_name ? 0 : rank_of(row, spool->order),
	                                  is_by_name ? sg_text("%s", row->job) : NULL, spool->size,
	                                  length});
	if (fwrite(row->line, 1, length, spool->file) != length)
		fail();
	spool->size += (long)length;
}

static int by_rank(const void *a, const void *b)
{
	const struct spooled *left = a, *right = b;

	if (left->rank != right->rank)
		return left->rank < right->rank ? -1 : 1;
	return (left->name ? strverscmp(left->name, right->name) : 0)
	               ?: (left->offset > right->offset) - (left->offset < right->offset);
}

void sg_usage_visit(struct sg_usage *usage, sg_jobs_visit_fn *visit, void *context)
{
	struct spool spool = {.order = usage->order};
	struct sg_row row = {0};
	struct sg_error unused;

	if (!usage->is_sorted)
		return sg_jobs_visit(&usage->jobs, visit, context);
	if (!(spool.file = tmpfile()))
		fail();
	sg_jobs_visit(&usage->jobs, keep, &spool);
	SG_SORT(&spool, by_rank);
	SG_EACH(job, &spool) {
		SG_AUTO_FREE char *line = sg_or_die(calloc(1, job->length + 1));

		if (fseek(spool.file, job->offset, SEEK_SET) != 0 ||
		    fread(line, 1, job->length, spool.file) != job->length)
			fail();
		if (sg_row_parse(&row, line, job->length, &unused))
			visit(&row, context);
		free(job->name);
	}
	sg_row_free(&row);
	free(spool.at);
	fclose(spool.file);
}
