#include "top/page.h"

#include <math.h>

#include "core/base/text.h"
#include "records/period.h"
#include "records/row.h"
#include "util/array.h"
#include "util/table.h"
#include "util/terminal.h"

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

/* The newest sample is on the right. */
static void add_graph(struct sg_table *table, const struct sg_job_row *job,
                      const struct sg_page_style *style)
{
	char graph[4 * SG_TOP_HISTORY] = "", *end = graph;

	for (int age = style->graph_width - 1; age >= 0; age--) {
		double use = age < job->history_count ? job->history[age] : NAN;

		end = stpcpy(end, isnan(use) ? " " : sg_graph_column(use, style->has_blocks));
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

static void add_command(struct sg_table *table, const struct sg_job_row *job)
{
	struct sg_buffer notes = {0};

	sg_buffer_add(&notes, "%s%s%s", job->is_nested ? " (inner)" : "",
	              job->is_degraded ? " (degraded)" : "", job->is_backfill ? " (backfill)" : "");
	note_time(&notes, "paused", job->is_paused, job->paused_seconds);
	note_time(&notes, "parked", job->parked_bytes > 0, job->parked_seconds);
	if (*job->unparkable)
		sg_buffer_add(&notes, " (cannot be parked: it %s)", job->unparkable);
	sg_buffer_add(&notes, " %s", job->command);

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&notes));

	sg_table_add_text(table, sg_trim(text));
}

static void add_row(struct sg_table *table, const struct sg_job_row *job,
                    const struct sg_page_style *style)
{
	add_name(table, "  ", job->id);
	add_name(table, "", job->user);
	sg_table_add_number(table, 100 * job->use, 0, "%");
	if (style->graph_width)
		add_graph(table, job, style);
	sg_table_add(table, isnan(job->limit_bytes) ? "%.0f/-" : "%.0f/%.0f",
	             job->memory_bytes / SG_MIB, job->limit_bytes / SG_MIB);
	sg_table_add_number(table, job->refusals, 0, "");
	add_duration(table, job->idle_seconds);
	if (!style->is_narrow) {
		add_duration(table, job->held_back_seconds);
		add_duration(table, job->wall_seconds);
		sg_table_add_number(table, 100 * job->share, 0, "%");
		add_name(table, "", job->slot);
	}
	sg_table_add_number(table, job->pid, 0, "");
	add_command(table, job);
}

static char *job_lines(const struct sg_top *top, const struct sg_page_style *style)
{
	const bool is_wide = !style->is_narrow;
	const struct {
		const char *heading;
		bool is_shown;
	} all[] = {{"  JOB", true},    {"USER", true},
	           {">USE", true},     {"HISTORY", style->graph_width},
	           {">MIB/CAP", true}, {">REFUSED", true},
	           {">IDLE", true},    {">WAITED", is_wide},
	           {">TIME", is_wide}, {">SHARE", is_wide},
	           {"SLOT", is_wide},  {">PID", true},
	           {"COMMAND", true}};
	const char *headings[SG_COUNT(all)];
	struct sg_table table = {.headings = headings};

	for (size_t i = 0; i < SG_COUNT(all); i++)
		if (all[i].is_shown)
			headings[table.columns++] = all[i].heading;
	for (const struct sg_job_row *job = top->job_rows; job; job = job->hh.next)
		if (!job->is_hidden)
			add_row(&table, job, style);
	return sg_table_text(&table);
}

/* `job` is the card's first row, if it has any. */
static char *card_line(const struct sg_top *top, int position, const struct sg_job_row *job)
{
	const struct sg_gpu *card = &top->cards.at[position].gpu;
	const char *why_lost = top->cards.at[position].why_lost;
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
	if (card->number != SG_UNKNOWN)
		sg_buffer_add(&line, "GPU %d  ", card->number);
	sg_buffer_add(&line, "%s  %s%s", card->id, card->model, *card->model ? "  " : "");
	if (why_lost) {
		sg_buffer_add(&line, "LOST: %s", why_lost);
	} else if (count) {
		sg_buffer_add(&line, "%d job%s, use %.0f%%, %.0f", count, count == 1 ? "" : "s",
		              100 * (use < 1 ? use : 1), bytes / SG_MIB);
		sg_buffer_add(&line, card->memory_bytes ? "/%.0f MiB" : " MiB",
		              (double)card->memory_bytes / SG_MIB);
	} else if (top->cards.at[position].is_unseen) {
		sg_buffer_add(&line, "cannot be checked in this container");
	} else {
		sg_buffer_add(&line, card->memory_bytes ? "no job, %.0f MiB" : "no job",
		              (double)card->memory_bytes / SG_MIB);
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
	for (int card = 0; card < (int)top->cards.count; card++) {
		add_line(&page, card_line(top, card, job),
		         top->cards.at[card].why_lost ? SG_PAGE_WARNING : SG_PAGE_CARD);
		for (; job && job->card == card; job = job->hh.next)
			if (!job->is_hidden)
				add_line(&page, strdup(sg_strsep(&rest, "\n")),
				         job->memory_bytes >= NEAR_CAP * job->limit_bytes
				                 ? SG_PAGE_WARNING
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
