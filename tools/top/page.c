#include "top/page.h"

#include <math.h>

#include "core/base/text.h"
#include "records/period.h"
#include "records/row.h"
#include "util/array.h"
#include "util/table.h"

#define NEAR_CAP 0.9
#define WIDEST_NAME 16 /* bytes; one long name must not push everybody's figures off the screen */

enum order { BY_USE, BY_MEMORY, BY_HELD, BY_TIME, BY_USER, BY_SLOT, BY_JOB };

const char *const sg_top_orders[] = {"use", "memory", "held", "time", "user", "slot", "job", NULL};

static int larger_first(double a, double b)
{
	return (sg_or_zero(a) < sg_or_zero(b)) - (sg_or_zero(a) > sg_or_zero(b));
}

static int compare(const struct sg_job_row *a, const struct sg_job_row *b,
                   const struct sg_page_style *style)
{
	const int by[] = {
		[BY_USE] = larger_first(a->use, b->use),
		[BY_MEMORY] = larger_first(a->memory_bytes, b->memory_bytes),
		[BY_HELD] = larger_first(a->held_back_seconds, b->held_back_seconds),
		[BY_TIME] = larger_first(a->wall_seconds, b->wall_seconds),
		[BY_USER] = strverscmp(a->user, b->user),
		[BY_SLOT] = strverscmp(a->slot, b->slot),
		[BY_JOB] = strverscmp(a->id, b->id),
	};
	int order = by[style->order] ?: by[BY_JOB];

	return a->card != b->card ? a->card - b->card : style->is_reversed ? -order : order;
}

/* The newest sample is on the right. The smallest use is rounded up, to differ from none. */
static void add_graph(struct sg_table *table, const struct sg_job_row *job,
                      const struct sg_page_style *style)
{
	static const char *const levels[2][9] = {{"_", ".", ".", ":", "-", "=", "+", "*", "#"},
	                                         {"_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
	char graph[4 * SG_TOP_HISTORY] = "", *end = graph;

	for (int age = style->graph_width - 1; age >= 0; age--) {
		double use = age < job->history_count ? job->history[age] : NAN;

		end = stpcpy(end,
		             isnan(use) ? " " : levels[style->has_blocks][(int)(8 * use + 0.95)]);
	}
	sg_table_add_text(table, graph);
}

static void add_name(struct sg_table *table, const char *indent, const char *name)
{
	int length = (int)strnlen(name, WIDEST_NAME);

	while (length && (name[length] & 0xc0) == 0x80) /* inside a UTF-8 character */
		length--;
	sg_table_add(table, "%s%.*s%s", indent, length, name, name[length] ? "+" : "");
}

static void add_duration(struct sg_table *table, double seconds)
{
	char text[SG_TIME_SIZE];

	sg_duration_format(sg_or_zero(seconds), text);
	sg_table_add_text(table, isnan(seconds) ? "" : text);
}

/* As "(paused 5m)" while it lasts, and "(was paused 5m)" afterwards. */
static void note_time(struct sg_buffer *notes, const char *state, bool is_now, double seconds)
{
	char text[SG_TIME_SIZE];

	sg_duration_format(sg_or_zero(seconds), text);
	if (is_now || seconds >= 1)
		sg_buffer_add(notes, " (%s%s %s)", is_now ? "" : "was ", state, text);
}

static void add_job(struct sg_table *table, const struct sg_job_row *job)
{
	struct sg_buffer notes = {0};

	sg_buffer_add(&notes, "%s%s%s%s", job->id, job->is_nested ? " (inner)" : "",
	              job->is_degraded ? " (degraded)" : "", job->is_backfill ? " (backfill)" : "");
	note_time(&notes, "paused", job->is_paused, job->paused_seconds);
	note_time(&notes, "parked", job->parked_bytes > 0, job->parked_seconds);
	if (*job->unparkable)
		sg_buffer_add(&notes, " (cannot be parked: it %s)", job->unparkable);

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&notes));

	sg_table_add_text(table, text);
}

static void add_row(struct sg_table *table, const struct sg_job_row *job,
                    const struct sg_page_style *style)
{
	add_name(table, "  ", job->user);
	add_name(table, "", job->slot);
	sg_table_add_number(table, 100 * job->use, 0, "%");
	if (style->graph_width)
		add_graph(table, job, style);
	sg_table_add(table, isnan(job->limit_bytes) ? "%.0f/-" : "%.0f/%.0f",
	             job->memory_bytes / SG_MIB, job->limit_bytes / SG_MIB);
	sg_table_add_number(table, 100 * job->share, 0, "%");
	add_duration(table, job->held_back_seconds);
	add_duration(table, job->idle_seconds);
	add_duration(table, job->wall_seconds);
	add_job(table, job);
}

static char *job_lines(const struct sg_top *top, const struct sg_page_style *style)
{
	static const char *const with_graph[] = {"  USER", "SLOT",  ">USE",  "HISTORY", ">MIB/CAP",
	                                         ">SHARE", ">HELD", ">IDLE", ">TIME",   "JOB"};
	const char *headings[SG_COUNT(with_graph)];
	struct sg_table table = {.headings = headings};

	for (size_t i = 0; i < SG_COUNT(with_graph); i++)
		if (style->graph_width || strcmp(with_graph[i], "HISTORY") != 0)
			headings[table.columns++] = with_graph[i];
	for (const struct sg_job_row *job = top->job_rows; job; job = job->hh.next)
		add_row(&table, job, style);
	return sg_table_text(&table);
}

/* `job` is the card's first row, if it has any. */
static char *card_line(const struct sg_top *top, int position, const struct sg_job_row *job)
{
	const struct sg_gpu *card = &top->cards.at[position];
	struct sg_buffer line = {0};
	double use = 0, bytes = 0;
	int count = 0;

	for (; job && job->card == position; job = job->hh.next) {
		if (!job->is_nested) {
			count++;
			use += sg_or_zero(job->use);
			bytes += sg_or_zero(job->memory_bytes);
		}
	}
	if (position < top->node_card_count)
		sg_buffer_add(&line, "GPU %d  ", card->number);
	sg_buffer_add(&line, "%s  %s%s", card->id, card->model, *card->model ? "  " : "");
	if (count) {
		sg_buffer_add(&line, "%d job%s, use %.0f%%, %.0f", count, count == 1 ? "" : "s",
		              100 * (use < 1 ? use : 1), bytes / SG_MIB);
		sg_buffer_add(&line, card->memory_bytes ? "/%.0f MiB" : " MiB",
		              (double)card->memory_bytes / SG_MIB);
	} else {
		sg_buffer_add(&line, "no job");
	}
	return sg_buffer_take(&line);
}

static void add_line(struct sg_page *page, char *text, enum sg_page_role role)
{
	sg_make_printable(sg_or_die(text));
	SG_APPEND(page, (struct sg_page_line){text, role});
}

struct sg_page sg_page_make(struct sg_top *top, const struct sg_page_style *style)
{
#define IN_STYLE(a, b) compare(a, b, style)
	HASH_SORT(top->job_rows, IN_STYLE);

	SG_AUTO_FREE char *text = job_lines(top, style);
	char *rest = text;
	const struct sg_job_row *job = top->job_rows;
	struct sg_page page = {0};

	add_line(&page, strdup(sg_strsep(&rest, "\n")), SG_PAGE_HEADINGS);
	for (int card = 0; card < top->cards.count; card++) {
		add_line(&page, card_line(top, card, job), SG_PAGE_CARD);
		for (; job && job->card == card; job = job->hh.next)
			add_line(&page, strdup(sg_strsep(&rest, "\n")),
			         job->memory_bytes >= NEAR_CAP * job->limit_bytes
			                 ? SG_PAGE_JOB_NEAR_CAP
			                 : SG_PAGE_JOB);
	}
	return page;
}

void sg_page_free(struct sg_page *page)
{
	for (int i = 0; i < page->count; i++)
		free(page->at[i].text);
	free(page->at);
}
