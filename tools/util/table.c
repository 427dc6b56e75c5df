#include "util/table.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "util/cli.h"

#define MOST_DECIMALS 6
#define LARGEST_WITH_DECIMALS 1e13
#define SPILL_CELLS 150000

static FILE *stream_of(struct sg_table *table)
{
	if (!table->stream)
		table->stream = sg_or_die(open_memstream(&table->text, &table->size));
	return table->stream;
}

void sg_table_add_text(struct sg_table *table, const char *text)
{
	FILE *stream = stream_of(table);

	fputs_unlocked(text, stream);
	if (putc_unlocked('\0', stream) == EOF)
		sg_or_die(NULL);
	table->count++;
}

void sg_table_add(struct sg_table *table, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stream_of(table), format, args);
	va_end(args);
	sg_table_add_text(table, "");
}

/* Without the zeros at its end, and without the point if nothing follows it. */
static void print_needed_decimals(FILE *out, double number)
{
	char text[32];
	int length = snprintf(text, sizeof text, "%.*f", MOST_DECIMALS, number);

	while (text[length - 1] == '0')
		length--;
	fwrite_unlocked(text, 1, length - (text[length - 1] == '.'), out);
}

static void print_number(FILE *out, double number, int decimals)
{
	/* printf rounds a half to even, and an eighth of a card should show as 13%. */
	double nudged = number * (1 + DBL_EPSILON);

	if (number == 0) /* most figures are, and printf takes most of a long table's time */
		fwrite_unlocked("0.000000", 1, decimals > 0 ? 2 + decimals : 1, out);
	else if (number < 0 || number >= LARGEST_WITH_DECIMALS)
		fprintf(out, "%.0f", number);
	else if (decimals <= 0 && number == (double)(long)number)
		fprintf(out, "%ld", (long)number); /* several times faster than %f */
	else if (decimals == SG_NEEDED_DECIMALS)
		print_needed_decimals(out, nudged);
	else
		fprintf(out, "%.*f", decimals, nudged);
}

void sg_table_add_number(struct sg_table *table, double number, int decimals, const char *unit)
{
	if (!isnan(number))
		print_number(stream_of(table), number, decimals);
	sg_table_add_text(table, isnan(number) ? "" : unit);
}

/* ---- Printing ---- */

static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80; /* not inside a UTF-8 character */
	return width ? width : 1;
}

static void pad(FILE *out, int count)
{
	for (; count > 0; count--)
		putc_unlocked(' ', out);
}

static void print_aligned(const struct sg_table *table, size_t column, const char *text, FILE *out)
{
	int padding = table->widths[column] - width_of(text);
	bool is_right = table->headings[column][0] == '>';

	pad(out, is_right ? padding : 0);
	fputs_unlocked(*text ? text : "-", out);
	if (column + 1 < table->columns)
		pad(out, (is_right ? 0 : padding) + 2);
}

static void print_csv(const struct sg_table *table, size_t column, const char *text, FILE *out)
{
	bool is_quoted = strchr(text, ',') || strchr(text, '"');

	if (is_quoted)
		putc_unlocked('"', out);

	/* A spreadsheet would run a job's name as a formula. */
	if (*text == '=' || *text == '+' || *text == '-' || *text == '@')
		putc_unlocked('\'', out);
	for (; *text; text++) {
		if (*text == '"')
			putc_unlocked('"', out);
		putc_unlocked(*text, out);
	}
	if (is_quoted)
		putc_unlocked('"', out);
	if (column + 1 < table->columns)
		putc_unlocked(',', out);
}

static const char *heading(const struct sg_table *table, size_t column)
{
	return table->headings[column] + (table->headings[column][0] == '>');
}

static void print_headings(const struct sg_table *table, bool as_csv, FILE *out)
{
	bool is_bold = !as_csv && out == stdout && isatty(STDOUT_FILENO) &&
	               !sg_env_setting(environ, "NO_COLOR");

	fputs(is_bold ? "\033[1m" : "", out);
	for (size_t i = 0; i < table->columns; i++)
		(as_csv ? print_csv : print_aligned)(table, i, heading(table, i), out);
	fputs(is_bold ? "\033[0m\n" : "\n", out);
}

static void widen(int *width, int needed)
{
	*width = needed > *width ? needed : *width;
}

/* Makes the cells printable, and widens the columns to hold them. */
static void prepare_cells(struct sg_table *table, bool as_csv)
{
	char *cell = table->text;

	for (size_t i = 0; i < table->count; i++, cell += strlen(cell) + 1) {
		sg_make_printable(cell);
		if (!as_csv)
			widen(&table->widths[i % table->columns], width_of(cell));
	}
}

static void print_cells(struct sg_table *table, bool as_csv, FILE *out)
{
	bool is_first = !table->widths;

	if (fclose(stream_of(table)) != 0)
		sg_or_die(NULL);
	if (is_first) {
		table->widths = sg_or_die(calloc(table->columns, sizeof *table->widths));
		for (size_t i = 0; i < table->columns; i++)
			table->widths[i] = width_of(heading(table, i));
	}
	prepare_cells(table, as_csv);
	if (is_first)
		print_headings(table, as_csv, out);

	const char *cell = table->text;

	for (size_t column = 0; table->count; table->count--, cell += strlen(cell) + 1) {
		(as_csv ? print_csv : print_aligned)(table, column, cell, out);
		if (++column == table->columns) {
			putc_unlocked('\n', out);
			column = 0;
		}
	}
	free(table->text);
	table->stream = NULL;
}

static void finish(struct sg_table *table, bool as_csv, FILE *out)
{
	print_cells(table, as_csv, out);
	free(table->widths);
	table->widths = NULL;
}

void sg_table_print(struct sg_table *table)
{
	finish(table, false, stdout);
}

void sg_table_print_csv(struct sg_table *table)
{
	finish(table, true, stdout);
}

char *sg_table_text(struct sg_table *table)
{
	char *text = NULL;
	size_t size;
	FILE *out = sg_or_die(open_memstream(&text, &size));

	finish(table, false, out);
	fclose(out);
	return sg_or_die(text);
}

void sg_table_spill(struct sg_table *table, bool as_csv)
{
	if (table->count >= SPILL_CELLS)
		print_cells(table, as_csv, stdout);
}
