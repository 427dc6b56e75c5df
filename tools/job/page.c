#include "job/page.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

#include "records/advice.h"
#include "records/causes.h"
#include "records/job_id.h"
#include "records/record.h"
#include "records/words.h"
#include "util/json.h"
#include "util/table.h"
#include "util/terminal.h"

#define GRAPH_WIDTH 32
#define WIDTH 80
#define INDENT 2

static void print_paragraph(int indent, struct sg_buffer *buffer)
{
	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(buffer));

	sg_print_wrapped(indent, text);
}

static void print_title(const struct sg_row *row)
{
	struct sg_buffer out = {0};
	char id[SG_SHORT_ID_SIZE], start[32] = "";
	struct tm parts;

	if (localtime_r(&(time_t){(time_t)row->start_time}, &parts))
		strftime(start, sizeof start, "%Y-%m-%d %H:%M", &parts);
	sg_buffer_add(&out, "Job %s of %s %s for %s on %s, %s %s.", sg_row_short_id(row, id),
	              row->user, *row->end ? "ran" : "has run",
	              sg_words_duration(row->wall_seconds).text, row->host,
	              *row->end ? "from" : "since", start);
	if (row->attempt > 1)
		sg_buffer_add(&out, " This is its run %.0f.", row->attempt);
	if (row->part > 0)
		sg_buffer_add(&out, " That is only the part of it which was exported.");
	if (*row->parent)
		sg_buffer_add(&out, " It is inside job %s, whose limits hold too.", row->parent);
	if (row->paused == 1)
		sg_buffer_add(&out, " It is paused.");
	print_paragraph(0, &out);
}

/* ---- Given ---- */

static void add_card(struct sg_table *table, const struct sg_row_gpu *gpu)
{
	if (isnan(gpu->number))
		sg_table_add_text(table, "");
	else
		sg_table_add_number(table, gpu->number, 0, "");
}

static void print_limits(const struct sg_analysis *analysis)
{
	const struct sg_row_gpu *gpu = analysis->row->gpus;
	struct sg_buffer out = {0};

	/* The first release did not record these. */
	if (*gpu->class) {
		sg_buffer_add(&out, "Class %s, ", gpu->class);
		sg_buffer_add(&out, isnan(gpu->weight) ? "no weight, " : "weight %.0f, ",
		              gpu->weight);
		sg_buffer_add(&out,
		              isnan(gpu->limit) ? "no time limit."
		                                : "limited to %s of a card's time.",
		              sg_words_percent(gpu->limit).text);
	} else {
		sg_buffer_add(&out, "Its class, weight and time limit were not recorded.");
	}
	if (analysis->is_observed)
		sg_buffer_add(&out, " It was only observed, so none of this was enforced.");
	print_paragraph(INDENT, &out);
}

static void print_given(const struct sg_analysis *analysis)
{
	static const char *const headings[] = {">  GPU", "ID", "MODEL", ">SHARE", ">MEMORY CAP"};
	struct sg_table table = {
		.headings = headings, .columns = SG_COUNT(headings), .most_width = WIDTH};

	puts("\nGiven");
	SG_EACH_ROW_GPU(gpu, analysis->row) {
		if (!sg_row_is_given(analysis->row, gpu))
			continue;
		add_card(&table, gpu);
		sg_table_add_text(&table, sg_row_gpu_id(gpu));
		sg_table_add_text(&table, gpu->name);
		sg_table_add_text(
			&table, analysis->is_backfill ? "lent" : sg_words_percent(gpu->share).text);
		sg_table_add_text(&table, isnan(gpu->memory_limit_bytes)
		                                  ? "none"
		                                  : sg_words_size(gpu->memory_limit_bytes).text);
	}
	sg_table_print(&table);
	print_limits(analysis);
}

/* ---- Used ---- */

/* The last step ends with the job, so it gets fewer columns. */
static void add_graph(struct sg_table *table, const struct sg_row *row,
                      const struct sg_row_gpu *gpu)
{
	size_t steps = strspn(gpu->timeline, "0123456789");
	double life =
		row->wall_seconds / (row->part > 0 ? row->part : 1) / gpu->timeline_step_seconds;
	bool has_blocks = sg_terminal_has_blocks();
	char graph[4 * GRAPH_WIDTH] = "", *end = graph;

	life = life < (double)steps ? life : (double)steps;
	for (int column = 0; steps && column < GRAPH_WIDTH; column++) {
		size_t step = (size_t)((column + 0.5) * life / GRAPH_WIDTH);

		end = stpcpy(end, sg_graph_column((gpu->timeline[step] - '0') / 9.0, has_blocks));
	}
	sg_table_add_text(table, graph);
}

static void add_peak(struct sg_table *table, const struct sg_row_gpu *gpu)
{
	double most =
		gpu->memory_limit_bytes > 0 ? gpu->memory_limit_bytes : gpu->card_memory_bytes;

	if (isnan(gpu->peak_memory_bytes))
		sg_table_add_text(table, "");
	else
		sg_table_add(table, most > 0 ? "%s of %s" : "%s",
		             sg_words_size(gpu->peak_memory_bytes).text,
		             sg_words_size(sg_or_zero(most)).text);
}

static void print_process(const struct sg_row *row)
{
	double pid = row->gpus->pid;
	struct sg_buffer out = {0};
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof host - 1);
	if (*row->end || !(pid > 0 && pid < INT32_MAX) || strcmp(host, row->host) != 0)
		return;

	SG_AUTO_FREE char *command = sg_command_line_of((int)pid);

	sg_buffer_add(&out, "Process %.0f%s%.56s", pid, *command ? ": " : "", command);
	print_paragraph(INDENT, &out);
}

static void print_used(const struct sg_row *row)
{
	const char *const headings[] = {">  GPU", ">TIME", ">BUSY",
	                                *row->end ? "FROM START TO END" : "FROM START TO NOW",
	                                ">PEAK MEMORY"};
	struct sg_table table = {.headings = headings, .columns = SG_COUNT(headings)};

	puts("\nUsed");
	SG_EACH_ROW_GPU(gpu, row) {
		double use = gpu->gpu_seconds / row->wall_seconds;

		add_card(&table, gpu);
		sg_table_add_text(&table, isnan(gpu->gpu_seconds)
		                                  ? ""
		                                  : sg_words_duration(gpu->gpu_seconds).text);
		sg_table_add_text(&table, sg_words_percent(use > 1 ? 1 : use).text);
		add_graph(&table, row, gpu);
		add_peak(&table, gpu);
	}
	sg_table_print(&table);
	print_process(row);
}

/* ---- Why, and what to do ---- */

static void print_causes(const struct sg_analysis *analysis)
{
	puts(*analysis->row->end ? "\nWhat happened" : "\nSo far");
	SG_EACH_CAUSE(cause, analysis->causes) {
		SG_AUTO_FREE char *text = sg_cause_text(analysis, cause);

		sg_print_wrapped(INDENT, text);
	}
	if (!analysis->causes)
		sg_print_wrapped(INDENT, "No cap, limit or neighbour held it up much.");
}

static void print_advice(const struct sg_analysis *analysis)
{
	SG_AUTO_ADVICE struct sg_advice advice = sg_advise(analysis);

	puts(*analysis->row->end ? "\nNext time" : "\nNext time, if it goes on like this");
	SG_EACH(sentence, &advice.sentences)
		sg_print_wrapped(INDENT, *sentence);
	SG_EACH(line, &advice.lines) {
		sg_make_printable(*line);
		printf("%*s%s\n", 2 * INDENT, "", *line);
	}
}

void sg_job_print_page(const struct sg_row *row)
{
	struct sg_analysis analysis = sg_analyse(row);

	print_title(row);
	if (analysis.given)
		print_given(&analysis);
	if (row->gpu_count)
		print_used(row);
	print_causes(&analysis);
	print_advice(&analysis);
}

static json_t *describe_texts(const struct sg_strings *texts)
{
	json_t *list = sg_or_die(json_array());

	SG_EACH(text, texts)
		json_array_append_new(list, sg_json_text(*text));
	return list;
}

void sg_job_print_json(const struct sg_row *row)
{
	struct sg_analysis analysis = sg_analyse(row);
	SG_AUTO_ADVICE struct sg_advice advice = sg_advise(&analysis);
	json_t *causes = sg_or_die(json_array());

	SG_EACH_CAUSE(cause, analysis.causes) {
		SG_AUTO_FREE char *text = sg_cause_text(&analysis, cause);

		json_array_append_new(causes, json_pack("{ss so}", "id", sg_cause_ids[cause],
		                                        "text", sg_json_text(text)));
	}

	json_auto_t *result = sg_or_die(json_pack("{si so so so so}", "version", SG_RECORD_VERSION,
	                                          "record", sg_row_json(row), "causes", causes,
	                                          "advice", describe_texts(&advice.sentences),
	                                          "request", describe_texts(&advice.lines)));

	sg_json_print(result);
}
