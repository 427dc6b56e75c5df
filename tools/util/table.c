#include "table.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "core/base/system.h"
#include "core/base/text.h"

#define MOST_DECIMALS 6
#define SPILL_BYTES (1 << 20)

struct sg_table_cells {
	int *widths; /* NULL until the headings are printed */
	size_t length;
	char text[]; /* one cell after another, each terminated */
};

static void make_room(struct sg_table *table, size_t more)
{
	if (!table->cells)
		table->cells = sg_or_die(calloc(1, sizeof *table->cells));
	if (table->cells->length + more > table->capacity) {
		table->capacity = 2 * (table->cells->length + more) + 1024;
		table->cells =
			sg_or_die(realloc(table->cells, sizeof *table->cells + table->capacity));
	}
}

/* Returns where the cell's `length` bytes go. */
static char *add_cell(struct sg_table *table, size_t length)
{
	make_room(table, length + 1);

	char *cell = table->cells->text + table->cells->length;

	cell[length] = '\0';
	table->cells->length += length + 1;
	table->count++;
	return cell;
}

void sg_table_add_text(struct sg_table *table, const char *text)
{
	size_t length = strlen(text);

	sg_make_printable(memcpy(add_cell(table, length), text, length));
}

void sg_table_add(struct sg_table *table, const char *format, ...)
{
	SG_AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	sg_table_add_text(table, sg_or_die(text));
}

/* Not printf, which would take most of the time of a long table. */
void sg_table_add_number(struct sg_table *table, double number, int decimals, const char *unit)
{
	static const double scales[MOST_DECIMALS + 1] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6};
	int places = decimals == SG_NEEDED_DECIMALS ? MOST_DECIMALS : decimals;
	char digits[32], *end = digits + sizeof digits, *at = end;

	if (isnan(number)) {
		add_cell(table, 0);
		return;
	}
	if (number < 0 || number >= 1e13) {
		sg_table_add(table, "%.0f%s", number, unit);
		return;
	}

	uint64_t whole = (uint64_t)number;
	uint64_t scaled = whole * (uint64_t)scales[places] +
	                  (uint64_t)((number - (double)whole) * scales[places] + 0.5);

	for (; decimals == SG_NEEDED_DECIMALS && places && scaled % 10 == 0; places--)
		scaled /= 10;
	for (int i = 0; scaled || i <= places; i++, scaled /= 10) {
		if (i && i == places)
			*--at = '.';
		*--at = (char)('0' + scaled % 10);
	}

	size_t length = (size_t)(end - at);

	stpcpy(mempcpy(add_cell(table, length + strlen(unit)), at, length), unit);
}

/* ---- Printing ---- */

static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80; /* not inside a UTF-8 character */
	return width ? width : 1;
}

static void measure(struct sg_table *table)
{
	const char *cell = table->cells->text;

	for (size_t i = 0; i < table->count; i++, cell += strlen(cell) + 1) {
		int *widest = &table->cells->widths[i % table->columns], width = width_of(cell);

		if (width > *widest)
			*widest = width;
	}
}

static void pad(FILE *out, int count)
{
	for (; count > 0; count--)
		putc_unlocked(' ', out);
}

static void print_aligned(const struct sg_table *table, size_t column, const char *text, FILE *out)
{
	int padding = table->cells->widths[column] - width_of(text);
	bool is_right = table->headings[column][0] == '>';

	pad(out, is_right ? padding : 0);
	fputs_unlocked(*text ? text : "-", out);
	if (column + 1 < table->columns)
		pad(out, (is_right ? 0 : padding) + 2);
}

static void print_csv(const struct sg_table *table, size_t column, const char *text, FILE *out)
{
	bool is_quoted = strpbrk(text, ",\"");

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

static void print_cells(struct sg_table *table, bool as_csv, FILE *out)
{
	__typeof__(print_csv) *print = as_csv ? print_csv : print_aligned;
	bool is_first = !table->cells->widths;
	bool is_bold = !as_csv && out == stdout && isatty(STDOUT_FILENO) &&
	               !sg_env_setting(environ, "NO_COLOR");
	const char *cell = table->cells->text;

	if (is_first)
		table->cells->widths =
			sg_or_die(calloc(table->columns, sizeof *table->cells->widths));
	for (size_t i = 0; is_first && i < table->columns; i++)
		table->cells->widths[i] = width_of(heading(table, i));
	if (!as_csv)
		measure(table);
	if (is_first) {
		fputs(is_bold ? "\033[1m" : "", out);
		for (size_t i = 0; i < table->columns; i++)
			print(table, i, heading(table, i), out);
		fputs(is_bold ? "\033[0m\n" : "\n", out);
	}
	for (size_t column = 0; table->count; table->count--, cell += strlen(cell) + 1) {
		print(table, column, cell, out);
		if (++column == table->columns) {
			putc_unlocked('\n', out);
			column = 0;
		}
	}
	table->cells->length = 0;
}

static void finish(struct sg_table *table, bool as_csv, FILE *out)
{
	make_room(table, 0);
	print_cells(table, as_csv, out);
	free(table->cells->widths);
	free(table->cells);
	*table = (struct sg_table){.headings = table->headings, .columns = table->columns};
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
	if (table->cells && table->cells->length >= SPILL_BYTES)
		print_cells(table, as_csv, stdout);
}
