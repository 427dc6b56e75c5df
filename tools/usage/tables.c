/* What the list of jobs and the table of sums share. */
#include "records/words.h"
#include "usage/reports.h"

void sg_usage_add_hours(struct sg_table *table, double held, double used, double wasted)
{
	sg_table_add_text(table, sg_words_hours(held).text);
	sg_table_add_text(table, sg_words_hours(used).text);
	sg_table_add_text(table, sg_words_hours(wasted).text);
}

static bool would_change(const struct sg_sum *sum)
{
	return sum->figures[SG_WOULD_REFUSE] > 0 || sum->figures[SG_WOULD_SLOW] > 0 ||
	       sum->figures[SG_STRAYED] > 0;
}

void sg_usage_print_observed(struct sg_sums *by_user)
{
	static const char *const headings[] = {
		"USER",     ">JOBS\nOBSERVED",       ">WOULD BE\nREFUSED", ">WOULD BE\nSLOWED",
		">STRAYED", ">REALLY OUT\nOF MEMORY"};
	struct sg_table table = {
		.headings = headings, .columns = SG_COUNT(headings), .most_width = SG_TABLE_WIDTH};
	const struct sg_sum *total = by_user->total;

	if (!total || total->figures[SG_OBSERVED] == 0)
		return;
	printf("\n%s ran under `mode = observe`. %s\n",
	       sg_words_count(total->figures[SG_OBSERVED], "job").text,
	       would_change(total) ? "Enforcing would have changed some:"
	                           : "None passed its limits or strayed.");
	sg_sums_sort(by_user, SG_BY_NAME);
	SG_EACH_SUM(sum, by_user) {
		if (!would_change(sum) && sum->figures[SG_OUT_OF_MEMORY] == 0)
			continue;
		sg_table_add_text(&table, sum->names[0]);
		for (enum sg_figure i = SG_OBSERVED; i <= SG_OUT_OF_MEMORY; i++)
			sg_table_add_number(&table, sum->figures[i], 0, "");
	}
	if (table.count)
		sg_table_print(&table);
}
