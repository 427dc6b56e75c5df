/* A report's charts. */
#include <math.h>

#include "records/words.h"
#include "report/html.h"
#include "util/array.h"

#define WIDTH 960
#define LEFT 64
#define RIGHT (WIDTH - 8)
#define TOP 34
#define LABEL_WIDTH 90
#define LEGEND_STEP 190
#define MOST_GRID_LINES 5

struct chart {
	FILE *out;
	const struct sg_bars *bars;
	double bottom, most; /* the y of 0, and the value at the top */
};

static double y_of(const struct chart *chart, double value)
{
	return chart->bottom - (chart->bottom - TOP) * value / chart->most;
}

static double bar_width(const struct chart *chart)
{
	return (double)(RIGHT - LEFT) / (double)chart->bars->count;
}

static double x_of(const struct chart *chart, const struct sg_bar *bar)
{
	return LEFT + bar_width(chart) * (double)(bar - chart->bars->at);
}

/* 1, 2 or 5 times a power of ten. */
static double grid_step(double most)
{
	double step = 0.0001;

	for (int i = 0; step * MOST_GRID_LINES < most; i++)
		step *= i % 3 == 1 ? 2.5 : 2;
	return step;
}

static void begin(struct chart *chart, const char *title, const char *unit)
{
	double step = grid_step(chart->most);
	int lines = (int)(chart->most / step + 0.999) ?: 1;
	size_t every = 1 + (size_t)(LABEL_WIDTH / bar_width(chart));

	chart->most = step * lines;
	fprintf(chart->out, "<figure><svg viewBox='0 0 %d %.0f' role='img' aria-label='%s'>\n",
	        WIDTH, chart->bottom + 26, title);
	for (int i = 0; i <= lines; i++) {
		double y = y_of(chart, i * step);

		fprintf(chart->out,
		        "<line class='grid' x1='%d' x2='%d' y1='%.1f' y2='%.1f'/>"
		        "<text x='%d' y='%.1f' text-anchor='end'>%g%s</text>\n",
		        LEFT, RIGHT, y, y, LEFT - 8, y + 4, i * step, unit);
	}
	for (size_t i = 0; i < chart->bars->count; i += every) {
		double x = x_of(chart, &chart->bars->at[i]) + bar_width(chart) / 2;

		if (x + LABEL_WIDTH / 2.0 < WIDTH)
			fprintf(chart->out,
			        "<text x='%.1f' y='%.0f' text-anchor='middle'>%s</text>\n", x,
			        chart->bottom + 20, chart->bars->at[i].name);
	}
}

static void add_legend(const struct chart *chart, int place, const char *kind, const char *text,
                       bool is_line)
{
	int x = LEFT + place * LEGEND_STEP;

	if (is_line)
		fprintf(chart->out, "<path class='%s' d='M%d 12h24'/>", kind, x);
	else
		fprintf(chart->out, "<rect class='%s' x='%d' y='5' width='24' height='14'/>", kind,
		        x);
	fprintf(chart->out, "<text x='%d' y='17'>%s</text>\n", x + 32, text);
}

static void add_bar(const struct chart *chart, const struct sg_bar *bar, const char *kind,
                    double seconds)
{
	double y = y_of(chart, seconds / SG_HOUR_SECONDS), width = bar_width(chart);

	if (seconds > 0)
		fprintf(chart->out,
		        "<rect class='%s' x='%.1f' y='%.1f' width='%.1f' height='%.1f'/>", kind,
		        x_of(chart, bar) + 0.08 * width, y, 0.84 * width, chart->bottom - y);
}

void sg_chart_hours(FILE *out, const struct sg_bars *bars)
{
	struct chart chart = {out, bars, 260, 0};

	SG_EACH(bar, bars) {
		const double seconds[] = {bar->capacity, bar->sum->figures[SG_HELD_TIME],
		                          bar->sum->figures[SG_USED_TIME]};

		for (size_t i = 0; i < SG_COUNT(seconds); i++)
			if (seconds[i] / SG_HOUR_SECONDS > chart.most)
				chart.most = seconds[i] / SG_HOUR_SECONDS;
	}
	begin(&chart, "Card-hours of capacity, held and used", "");
	add_legend(&chart, 0, "capacity", "Capacity", false);
	add_legend(&chart, 1, "held", "Held by jobs", false);
	add_legend(&chart, 2, "used", "Used", false);
	SG_EACH(bar, bars) {
		double used = sg_sum_known(bar->sum, SG_USED_TIME) / SG_HOUR_SECONDS;

		fprintf(out, "<g><title>%s: %.1f card-hours held, ", bar->name,
		        bar->sum->figures[SG_HELD_TIME] / SG_HOUR_SECONDS);
		fprintf(out, isnan(used) ? "use not known</title>" : "%.1f used</title>", used);
		add_bar(&chart, bar, "capacity", bar->capacity);
		add_bar(&chart, bar, "held", bar->sum->figures[SG_HELD_TIME]);
		add_bar(&chart, bar, "used", bar->sum->figures[SG_USED_TIME]);
		fputs("</g>\n", out);
	}
	fputs("</svg></figure>\n", out);
}

/* The line has a gap where the figure is not known. */
static void add_line(const struct chart *chart, const char *kind, enum sg_figure figure)
{
	bool is_drawing = false;

	fprintf(chart->out, "<path class='%s' d='", kind);
	SG_EACH(bar, chart->bars) {
		double percent = 100 * sg_sum_known(bar->sum, figure) / bar->capacity;

		if (isfinite(percent))
			fprintf(chart->out, is_drawing ? "L%.1f %.1f" : "M%.1f %.1fh0",
			        x_of(chart, bar) + bar_width(chart) / 2,
			        y_of(chart, percent < 100 ? percent : 100));
		is_drawing = isfinite(percent);
	}
	fputs("'/>\n", chart->out);
}

void sg_chart_parts(FILE *out, const struct sg_bars *bars)
{
	struct chart chart = {out, bars, 160, 99};

	begin(&chart, "The parts of the capacity that were held and used", "%");
	add_legend(&chart, 0, "held", "Held, of the capacity", true);
	add_legend(&chart, 1, "used", "Used, of the capacity", true);
	add_line(&chart, "held", SG_HELD_TIME);
	add_line(&chart, "used", SG_USED_TIME);
	fputs("</svg></figure>\n", out);
}
