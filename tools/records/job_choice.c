#include "records/job_choice.h"

#include "records/job_id.h"

#define MOST_NAMED 5

static int rank(const struct sg_jobs *jobs, const struct sg_line *line, struct sg_row *row)
{
	struct sg_error unused;

	if (!sg_row_parse(row, line->text, strlen(line->text), &unused))
		return SG_NO_FIT;

	enum sg_fit fit = sg_job_id_fit(jobs->job, row->job, row->short_id, row->run);

	return fit == SG_FITS_SHORT && jobs->prefers_schedulers ? SG_FITS_FULL + 1 : (int)fit;
}

static void complain(const char *id, const struct sg_strings *found)
{
	struct sg_buffer list = {0};

	for (size_t i = 0; i < found->count; i++)
		sg_buffer_add(&list, "%s%.100s", i ? ", " : "",
		              i < MOST_NAMED ? found->at[i] : "...");

	SG_AUTO_FREE char *names = sg_or_die(sg_buffer_take(&list));

	sg_complain("%.60s fits several jobs; name one of %s", id, names);
}

void sg_job_choose(struct sg_jobs *jobs, const struct sg_lines *fitting, sg_jobs_visit_fn *visit,
                   void *context)
{
	SG_AUTO_STRINGS struct sg_strings found = {0};
	struct sg_row row = {0};
	int best = SG_FITS_GROUP;

	SG_EACH(line, fitting)
		best = (int)sg_max(best, rank(jobs, line, &row));

	/* Slurm's full id of an array's task is a number that nobody knows. */
	SG_EACH(line, fitting)
		if (rank(jobs, line, &row) == best && found.count <= MOST_NAMED)
			sg_strings_add(&found, "%s",
			               best == SG_FITS_GROUP && strpbrk(row.short_id, "_+")
			                       ? row.short_id
			                       : row.job);
	jobs->count = 0;
	jobs->is_ambiguous = found.count > 1;
	if (jobs->is_ambiguous)
		complain(jobs->job, &found);
	SG_EACH(line, fitting) {
		if (!jobs->is_ambiguous && rank(jobs, line, &row) == best) {
			jobs->count++;
			visit(&row, context);
		}
	}
	sg_row_free(&row);
}
