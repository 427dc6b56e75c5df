/* A report's text and tables. */
#include <math.h>
#include <time.h>

#include "records/advice.h"
#include "records/causes.h"
#include "records/job_id.h"
#include "records/words.h"
#include "report/html.h"

/* These keep the file small, whatever the records hold. */
#define MOST_ROWS 500
#define LONGEST_NAME 64
#define LONGEST_SENTENCE 400

#define HOURS_HEADINGS "Hours held", "Hours used", "Hours wasted", "Efficiency"

/* ---- Cells ---- */

/* Everything that came from a record goes through here. */
static void put_text(FILE *out, const char *text, size_t most)
{
	size_t length = strnlen(text, most);

	while (length && (text[length] & 0xc0) == 0x80) /* inside a UTF-8 character */
		length--;

	SG_AUTO_FREE char *kept = sg_text("%.*s%s", (int)length, text, text[length] ? "..." : "");

	sg_make_printable(kept);
	for (const char *c = kept; *c; c++)
		fprintf(out, strchr("<>&'\"", *c) ? "&#%d;" : "%c", *c);
}

static void put_name(FILE *out, const char *name)
{
	fputs("<td class='text'>", out);
	put_text(out, *name ? name : "(none)", LONGEST_NAME);
}

static void put_figure(FILE *out, double figure, const char *text)
{
	if (!isfinite(figure)) {
		fputs("<td>not known", out);
		return;
	}
	fprintf(out, "<td data-v='%.12g'>", figure);
	put_text(out, text, LONGEST_NAME);
}

/* 12,345 or 67.8 */
static struct sg_words grouped(double number, int decimals)
{
	struct sg_words plain, made = {""};
	char *to = made.text;

	SG_FORMAT(plain.text, "%.*f", decimals, number < 1e30 ? number : 1e30);
	for (const char *from = plain.text; *from; from++) {
		size_t left = strspn(from, "0123456789");

		*to++ = *from;
		if (left > 1 && left % 3 == 1)
			*to++ = ',';
	}
	return made;
}

static struct sg_words hours(double seconds)
{
	return seconds >= SG_HOUR_SECONDS / 10 ? grouped(seconds / SG_HOUR_SECONDS, 1)
	                                       : sg_words_hours(seconds);
}

static void put_hours(FILE *out, double seconds)
{
	put_figure(out, seconds / SG_HOUR_SECONDS, hours(seconds).text);
}

static void put_use(FILE *out, const struct sg_sum *sum)
{
	put_hours(out, sum->figures[SG_HELD_TIME]);
	put_hours(out, sg_sum_known(sum, SG_USED_TIME));
	put_hours(out, sg_sum_known(sum, SG_WASTED_TIME));
	put_figure(out, sum->figures[SG_RATIO], sg_words_percent(sum->figures[SG_RATIO]).text);
}

/* A heading that starts with '<' is over text. The list ends in NULL. */
static void begin_table(FILE *out, const char *id, const char *const *headings)
{
	fprintf(out, "<div class='table'><table id='%s'><thead><tr>", id);
	for (; *headings; headings++)
		fprintf(out, "<th%s><button>%s</button>", **headings == '<' ? " class='text'" : "",
		        *headings + (**headings == '<'));
	fputs("<tbody>\n", out);
}

#define BEGIN_TABLE(out, id, ...) begin_table(out, id, (const char *const[]){__VA_ARGS__, NULL})
#define END_TABLE "</table></div>\n"

/* ---- Sections ---- */

static void put_tile(FILE *out, const char *id, const char *title, double figure, const char *text)
{
	fprintf(out, "<div><dt>%s</dt><dd id='%s' data-v='%.12g'>", title, id, figure);
	put_text(out, isnan(figure) ? "not known" : text, LONGEST_NAME);
	fputs("</dd></div>\n", out);
}

static void put_hours_tile(FILE *out, const char *id, const char *title, double seconds)
{
	double count = seconds / SG_HOUR_SECONDS;

	put_tile(out, id, title, count, (count >= 1000 ? grouped(count, 0) : hours(seconds)).text);
}

static void put_summary(FILE *out, const struct sg_pool *pool, const struct sg_bars *bars)
{
	const struct sg_sum *total = pool->sums[SG_POOL_USERS].total;
	double unmeasured = total->figures[SG_HELD_TIME] - total->measured_held;
	double freeable = isnan(sg_sum_known(total, SG_USED_TIME)) ? NAN : pool->freeable;

	fprintf(out, "<p class='note'>%s to %s. %s jobs began, on %s with %s.</p>\n<dl>",
	        sg_day_at(bars->since).text,
	        sg_day_at(bars->until - (bars->until > bars->since + 1)).text,
	        grouped(total->figures[SG_JOBS], 0).text,
	        sg_words_count((double)pool->capacity.node_count, "node").text,
	        sg_words_count((double)pool->capacity.card_count, "card").text);
	put_hours_tile(out, "capacity", "Hours of capacity", bars->capacity);
	put_hours_tile(out, "held", "Hours held", total->figures[SG_HELD_TIME]);
	put_hours_tile(out, "used", "Hours used", sg_sum_known(total, SG_USED_TIME));
	put_hours_tile(out, "wasted", "Hours wasted", sg_sum_known(total, SG_WASTED_TIME));
	put_tile(out, "efficiency", "Efficiency", total->figures[SG_RATIO],
	         sg_words_percent(total->figures[SG_RATIO]).text);
	put_hours_tile(out, "freeable", "Sharing would free", freeable);
	if (isnan(freeable)) {
		fputs("</dl>\n<p>Use was not measured in any of the hours held.</p>\n", out);
		return;
	}
	fprintf(out, "</dl>\n<p>Smaller shares of a card would have freed %s card-hours.",
	        hours(freeable).text);
	if (pool->maybe_freeable > 0)
		fprintf(out,
		        " They might have freed up to %s more, on cards whose size was not recorded.",
		        hours(pool->maybe_freeable).text);
	fprintf(out, " Another %s were held on cards that their job never touched.",
	        hours(total->figures[SG_UNTOUCHED_HELD]).text);
	if (unmeasured > 0)
		fprintf(out,
		        " Use was not measured in %s of the hours held, which count only as held.",
		        hours(unmeasured).text);
	fputs("</p>\n", out);
}

static void put_charts(FILE *out, const struct sg_bars *bars)
{
	const char *step = bars->are_months ? "month" : "day";

	fprintf(out, "<h2>Card-hours by %s</h2>\n", step);
	sg_chart_hours(out, bars);
	sg_chart_parts(out, bars);
	fprintf(out, "<details><summary>The figures for each %s</summary>\n", step);
	BEGIN_TABLE(out, "days", bars->are_months ? "<Month" : "<Day", "Hours of capacity",
	            HOURS_HEADINGS);
	SG_EACH(bar, bars) {
		fputs("\n<tr>", out);
		put_name(out, bar->name);
		put_hours(out, bar->capacity);
		put_use(out, bar->sum);
	}
	fputs(END_TABLE "</details>\n", out);
}

static void put_sum(FILE *out, const char *name, const struct sg_sum *sum)
{
	fputs("\n<tr>", out);
	put_name(out, name);
	put_figure(out, sum->figures[SG_JOBS], grouped(sum->figures[SG_JOBS], 0).text);
	put_use(out, sum);
	put_hours(out, sum->figures[SG_UNTOUCHED_HELD]);
}

static void put_sums(FILE *out, struct sg_sums *sums, const char *heading)
{
	const char *key = sg_sum_keys[sums->keys[0]];
	SG_AUTO_FREE struct sg_sum *rest = sg_or_die(calloc(1, sizeof *rest));
	size_t count = 0;

	sg_sums_sort(sums, SG_MOST_HELD);
	fprintf(out, "<h2>By %s</h2>\n", key);
	BEGIN_TABLE(out, key, heading, "Jobs", HOURS_HEADINGS, "Hours untouched");
	SG_EACH_SUM(sum, sums)
		if (count++ < MOST_ROWS)
			put_sum(out, sum->names[0], sum);
		else
			sg_sum_merge(rest, sum);
	fputs("<tfoot>", out);
	if (count > MOST_ROWS)
		put_sum(out, sg_words_count((double)(count - MOST_ROWS), "other").text, rest);
	put_sum(out, "Total", sums->total);
	fputs(END_TABLE, out);
}

static void put_advice(FILE *out, const struct sg_analysis *analysis)
{
	SG_AUTO_ADVICE struct sg_advice advice = sg_advise(analysis);

	fputs("<td class='text'>", out);
	SG_EACH_CAUSE(cause, analysis->causes) {
		SG_AUTO_FREE char *text = sg_cause_text(analysis, cause);

		put_text(out, text, LONGEST_SENTENCE);
		fputc(' ', out);
	}
	SG_EACH(sentence, &advice.sentences) {
		put_text(out, *sentence, LONGEST_SENTENCE);
		fputc(' ', out);
	}
	SG_EACH(line, &advice.lines) {
		fputs("<code>", out);
		put_text(out, *line, LONGEST_SENTENCE);
		fputs("</code>", out);
	}
}

/* A report is passed around, so it leaves out the job's messages. */
static void put_job(FILE *out, const char *line)
{
	struct sg_row row = {0};
	struct sg_sums own = {0};
	struct sg_error unused;
	char id[SG_SHORT_ID_SIZE];

	if (sg_row_parse(&row, line, strlen(line), &unused)) {
		struct sg_analysis analysis = sg_analyse(&row);

		row.first_message = "";
		sg_sums_add(&own, &analysis);
		fputs("\n<tr>", out);
		put_name(out, sg_row_short_id(&row, id));
		put_name(out, row.user);
		put_use(out, own.total);
		put_advice(out, &analysis);
	}
	sg_sums_free(&own);
	sg_row_free(&row);
}

static void put_jobs(FILE *out, const struct sg_pool *pool)
{
	if (!pool->wasteful_count)
		return;
	fputs("<h2>The jobs that wasted most</h2>\n", out);
	BEGIN_TABLE(out, "jobs", "<Job", "<User", HOURS_HEADINGS,
	            "<What happened, and what to request");
	for (size_t i = 0; i < pool->wasteful_count; i++)
		put_job(out, pool->wasteful[i].line);
	fputs(END_TABLE, out);
}

static const char method[] =
	"<h2>How to read this</h2>\n"
	"<p class='note'>All hours are card-hours. A job <b>holds</b> its share of a card for as long as it lasts, and "
	"<b>uses</b> the card while that runs its work. It <b>wastes</b> what it holds and does not use. A job may use "
	"more than its share while its neighbours idle, and then wastes nothing. <b>Efficiency</b> is used divided by held. "
	"A job's hours are split evenly over its days.</p>\n"
	"<p class='note'><b>Capacity</b> counts the cards that the records know of, in every month from their node's first "
	"record to its last. It lacks a node that ran no job, and counts one that was down. <b>Sharing</b> would have given "
	"each job on one card the least of an eighth, a quarter or half of it that holds its peak memory and its average "
	"use, with room to spare.</p>\n";

char *sg_report_page(struct sg_pool *pool, const struct sg_bars *bars, bool is_incomplete)
{
	char *text = NULL;
	size_t size;
	FILE *out = sg_or_die(open_memstream(&text, &size));

	fprintf(out,
	        "<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>\n"
	        "<meta name='viewport' content='width=device-width'>\n"
	        "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
	        "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
	        "<title>GPU use of the pool</title>\n<style>\n%s</style>\n<h1>GPU use of the pool</h1>\n",
	        sg_report_style);
	if (is_incomplete)
		fputs("<p class='warning'>Some records could not be read, so these figures are too low.</p>\n",
		      out);
	if (bars) {
		put_summary(out, pool, bars);
		put_charts(out, bars);
		put_sums(out, &pool->sums[SG_POOL_GROUPS], "<Group");
		put_sums(out, &pool->sums[SG_POOL_USERS], "<User");
		put_sums(out, &pool->sums[SG_POOL_MODELS], "<Model");
		put_jobs(out, pool);
		fputs(method, out);
	} else {
		fputs("<p>No job with a GPU was recorded for this time.</p>\n", out);
	}
	fprintf(out,
	        "<p class='note'>Made by slotgpu %s on %s.</p>\n<script>\n%s</script>\n</html>\n",
	        sg_version, sg_day_at((double)time(NULL)).text, sg_report_script);
	fclose(out);
	return sg_or_die(text);
}
