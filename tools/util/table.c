#include "util/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "util/cli.h"

#define MOST_DECIMALS 6
#define LARGEST_WITH_DECIMALS 1e13
#define LONGEST_HEADING 32
#define NARROWEST_CELL 4
#define SPILL_CELLS 150000
#define FIRST_CHUNK_BYTES (2 << 20) /* usually holds that many, so that none is moved */

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

static void extend_cell(struct sg_table *table, const char *text, int length)
{
	if (!table->cells.chunk)
		obstack_begin(&table->cells, FIRST_CHUNK_BYTES);
	obstack_grow(&table->cells, text, length);
}

void sg_table_add_text(struct sg_table *table, const char *text)
{
	extend_cell(table, text, (int)strlen(text) + 1);
	table->count++;
}

void sg_table_add(struct sg_table *table, const char *format, ...)
{
	SG_AUTO_FREE char *text = SG_TEXT_OF(format);

	sg_table_add_text(table, text);
}

/* As an integer: %f would take most of a long table's time, and show an eighth of a card as 12%. */
static void add_rounded(struct sg_table *table, double number, int decimals)
{
	static const double scales[MOST_DECIMALS + 1] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6};
	int places = decimals == SG_NEEDED_DECIMALS ? MOST_DECIMALS : decimals;
	uint64_t whole = (uint64_t)number;
	uint64_t scaled = whole * (uint64_t)scales[places] +
	                  (uint64_t)((number - (double)whole) * scales[places] + 0.5);
	char digits[32] = "0000000";

	for (; decimals == SG_NEEDED_DECIMALS && places && scaled % 10 == 0; places--)
		scaled /= 10;

	int length = scaled ? snprintf(digits, sizeof digits, "%0*" PRIu64, places + 1, scaled)
	                    : places + 1;

	extend_cell(table, digits, length - places);
	extend_cell(table, ".", places > 0);
	extend_cell(table, digits + length - places, places);
}

void sg_table_add_number(struct sg_table *table, double number, int decimals, const char *unit)
{
	if (isnan(number)) {
		sg_table_add_text(table, "");
	} else if (number < 0 || number >= LARGEST_WITH_DECIMALS) {
		sg_table_add(table, "%.0f%s", number, unit);
	} else {
		add_rounded(table, number, decimals);
		sg_table_add_text(table, unit);
	}
}

/* ---- Printing ---- */

static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80; /* not inside a UTF-8 character */
	return width ? width : 1;
}

static void pad(struct obstack *line, int count)
{
	obstack_blank(line, count);
	memset((char *)obstack_next_free(line) - count, ' ', count);
}

static const char *skip_characters(const char *text, int count)
{
	for (; count; count--)
		while ((*++text & 0xc0) == 0x80)
			;
	return text;
}

/* Names often differ only at their end. */
static void put_shortened(const char *text, int width, struct obstack *line)
{
	int head = (width - 1) / 2, tail = width - 2 - head;
	const char *end = skip_characters(text, width_of(text) - tail);

	obstack_grow(line, text, (int)(skip_characters(text, head) - text));
	obstack_grow(line, "..", 2);
	obstack_grow(line, end, (int)strlen(end));
}

static void put_aligned(const struct sg_table *table, size_t column, const char *text,
                        struct obstack *line)
{
	int padding = table->widths[column] - width_of(text);
	bool is_right = table->headings[column][0] == '>';

	pad(line, is_right ? padding : 0);
	if (padding < 0)
		put_shortened(text, table->widths[column], line);
	else
		obstack_grow(line, *text ? text : "-", (int)strlen(text) ?: 1);
	padding = padding < 0 ? 0 : padding;
	if (column + 1 < table->columns)
		pad(line, (is_right ? 0 : padding) + 2);
}

static bool looks_like_formula(const char *text)
{
	while (*text == ' ' || *text == '"')
		text++;
	return *text == '=' || *text == '+' || *text == '-' || *text == '@';
}

/*
 * A spreadsheet would run a job's name as a formula. Where ';' separates, as in most of Europe, it
 * starts a new cell at each one, even between our quotation marks.
 */
static void put_csv(const struct sg_table *table, size_t column, const char *text,
                    struct obstack *line)
{
	int plain = (int)strcspn(text, ",;\"");
	bool is_quoted = text[plain];

	if (is_quoted)
		obstack_1grow(line, '"');
	if (looks_like_formula(text))
		obstack_1grow(line, '\'');
	obstack_grow(line, text, plain);
	for (text += plain; *text; text++) {
		if (*text == '"')
			obstack_1grow(line, '"');
		obstack_1grow(line, *text);
		if (*text == ';' && looks_like_formula(text + 1))
			obstack_1grow(line, '\'');
	}
	if (is_quoted)
		obstack_1grow(line, '"');
	if (column + 1 < table->columns)
		obstack_1grow(line, ',');
}

static void print_line(struct obstack *line, FILE *out)
{
	size_t length = obstack_object_size(line);
	char *text = obstack_finish(line);

	fwrite(text, 1, length, out);
	obstack_free(line, text);
}

/* The upper or lower line of a heading. One that has a single line leaves the upper one blank. */
static const char *heading(const struct sg_table *table, size_t column, bool is_upper,
                           char room[LONGEST_HEADING])
{
	const char *text = table->headings[column] + (table->headings[column][0] == '>');
	const char *newline = strchr(text, '\n');

	if (!is_upper)
		return newline ? newline + 1 : text;
	sg_format(room, LONGEST_HEADING, "%.*s", newline ? (int)(newline - text) : 1,
	          newline ? text : " ");
	return room;
}

static int heading_width(const struct sg_table *table, size_t column)
{
	char room[LONGEST_HEADING];

	return (int)sg_max(width_of(heading(table, column, true, room)),
	                   width_of(heading(table, column, false, room)));
}

static void print_headings(const struct sg_table *table, bool as_csv, struct obstack *line,
                           FILE *out)
{
	bool is_bold = !as_csv && out == stdout && isatty(STDOUT_FILENO) &&
	               !sg_env_setting(environ, "NO_COLOR");
	size_t upper_columns = 0;
	char room[LONGEST_HEADING];

	for (size_t i = 0; i < table->columns; i++)
		upper_columns = strchr(table->headings[i], '\n') ? i + 1 : upper_columns;
	fputs(is_bold ? "\033[1m" : "", out);
	for (size_t i = 0; i < upper_columns; i++)
		put_aligned(table, i, heading(table, i, true, room), line);
	if (upper_columns) {
		obstack_blank_fast(line, upper_columns < table->columns ? -2 : 0);
		obstack_1grow(line, '\n');
	}
	for (size_t i = 0; i < table->columns; i++)
		(as_csv ? put_csv : put_aligned)(table, i, heading(table, i, false, room), line);
	print_line(line, out);
	fputs(is_bold ? "\033[0m\n" : "\n", out);
}

static void narrow_to_fit(struct sg_table *table)
{
	int excess = -table->most_width - 2;

	for (size_t i = 0; i < table->columns; i++)
		excess += table->widths[i] + 2;
	for (; table->most_width && excess > 0; excess--) {
		int *widest = &(int){NARROWEST_CELL}, *least = widest;

		for (size_t i = 0; i < table->columns; i++)
			if (table->headings[i][0] != '>' && table->widths[i] > *widest &&
			    table->widths[i] > heading_width(table, i))
				widest = &table->widths[i];
		if (widest == least)
			return;
		--*widest;
	}
}

static void widen(int *width, int needed)
{
	*width = needed > *width ? needed : *width;
}

/* Makes the cells printable, and widens the columns to hold them. */
static void prepare_cells(struct sg_table *table, bool as_csv)
{
	char *cell = obstack_base(&table->cells);

	for (size_t i = 0; i < table->count; i++, cell += strlen(cell) + 1) {
		sg_make_printable(cell);
		if (!as_csv)
			widen(&table->widths[i % table->columns], width_of(cell));
	}
}

static void print_cells(struct sg_table *table, bool as_csv, FILE *out)
{
	bool is_first = !table->widths;
	struct obstack line;

	obstack_init(&line);
	if (is_first) {
		table->widths = sg_or_die(calloc(table->columns, sizeof *table->widths));
		for (size_t i = 0; i < table->columns; i++)
			table->widths[i] = heading_width(table, i);
	}
	prepare_cells(table, as_csv);
	narrow_to_fit(table);
	if (is_first)
		print_headings(table, as_csv, &line, out);

	const char *cell = obstack_base(&table->cells);

	for (size_t column = 0; table->count; table->count--, cell += strlen(cell) + 1) {
		(as_csv ? put_csv : put_aligned)(table, column, cell, &line);
		if (++column == table->columns) {
			obstack_1grow(&line, '\n');
			print_line(&line, out);
			column = 0;
		}
	}
	obstack_free(&line, NULL);
	if (table->cells.chunk)
		obstack_free(&table->cells, NULL);
	table->cells = (struct obstack){0};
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
