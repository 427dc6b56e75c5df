#include "records/row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "record.h"
#include "records/period.h"
#include "records/runs.h"
#include "util/cli.h"
#include "util/json.h"

#define MOST_EXACT_DIGITS 15
#define LARGEST_FIGURE 1e19

enum kind { TEXT, NUMBER, TRUTH };

struct field {
	const char *name;
	size_t length, offset;
	enum kind kind;
};

#define JOB_FIELD(name, kind) {#name, sizeof #name - 1, offsetof(struct sg_row, name), kind},
#define GPU_FIELD(name, kind) {#name, sizeof #name - 1, offsetof(struct sg_row_gpu, name), kind},

static const struct field job_fields[] = {SG_JOB_FIELDS(JOB_FIELD){0}};
static const struct field gpu_fields[] = {SG_GPU_FIELDS(GPU_FIELD){0}};

static void *member(void *object, const struct field *field)
{
	return (char *)object + field->offset;
}

static void clear(void *object, const struct field *fields)
{
	for (; fields->name; fields++) {
		if (fields->kind == TEXT)
			*(const char **)member(object, fields) = "";
		else
			*(double *)member(object, fields) = NAN;
	}
}

static struct sg_row_gpu *add_gpu(struct sg_row *row)
{
	if (row->gpu_count == row->gpu_capacity) {
		row->gpu_capacity = 2 * row->gpu_capacity + 8;
		row->gpus =
			sg_or_die(reallocarray(row->gpus, row->gpu_capacity, sizeof *row->gpus));
	}
	return &row->gpus[row->gpu_count++];
}

/*
 * ---- The short way, for a line of known fields, plain ASCII and plain numbers. Each function
 * returns what follows, or NULL to leave the line to jansson. ----
 */

static char *skip_spaces(char *at)
{
	while (*at == ' ')
		at++;
	return at;
}

static char *scan_text(char *at, const char **text)
{
	if (*at != '"')
		return NULL;
	*text = ++at;
	while ((signed char)*at >= ' ' && *at != '"' && *at != '\\')
		at++;
	if (*at != '"')
		return NULL;
	*at = '\0';
	return at + 1;
}

/* Both operands are exact, so the quotient is the nearest double. */
static char *scan_number(char *at, double *number)
{
	const char *first = at;
	uint64_t digits = 0, divisor = 1;

	if (!sg_is_digit(*at) || (*at == '0' && sg_is_digit(at[1])))
		return NULL;
	for (; *at >= '0' && *at <= '9'; at++)
		digits = 10 * digits + (uint64_t)(*at - '0');
	if (*at == '.' && sg_is_digit(at[1]))
		for (at++; *at >= '0' && *at <= '9'; at++, divisor *= 10)
			digits = 10 * digits + (uint64_t)(*at - '0');
	if (at - first > MOST_EXACT_DIGITS)
		return NULL;
	*number = (double)digits / (double)divisor;
	return at;
}

static char *scan_value(char *at, void *object, const struct field *field)
{
	if (*at == 'n')
		return (char *)sg_skip_prefix(at, "null");
	if (field->kind == TEXT)
		return scan_text(at, member(object, field));
	if (field->kind == NUMBER)
		return scan_number(at, member(object, field));
	*(double *)member(object, field) = *at == 't';
	return (char *)sg_skip_prefix(at, *at == 't' ? "true" : "false");
}

static bool is_key(const char *at, const char *name, size_t length)
{
	return at[0] == '"' && at[length + 1] == '"' && at[length + 2] == ':' &&
	       memcmp(at + 1, name, length) == 0;
}

/* Fields must keep their order. Stops before the first key that is none of them. */
static char *scan_fields(char *at, void *object, const struct field *fields)
{
	clear(object, fields);
	if (*at != '{')
		return NULL;
	for (at++; fields->name; fields++) {
		if (!is_key(at, fields->name, fields->length))
			continue;
		at = scan_value(skip_spaces(at + fields->length + 3), object, fields);
		if (!at || *at != ',')
			return at && *at == '}' ? at : NULL;
		at = skip_spaces(at + 1);
		if (*at != '"')
			return NULL;
	}
	return at;
}

static bool scan(struct sg_row *row, const char *line, size_t length)
{
	const size_t padding = 32; /* is_key looks that far ahead */

	if (row->scratch_size < length + padding) {
		row->scratch_size = 2 * (length + padding);
		row->scratch = sg_or_die(realloc(row->scratch, row->scratch_size));
	}
	memcpy(row->scratch, line, length);
	memset(row->scratch + length, 0, padding);

	char *at = scan_fields(row->scratch, row, job_fields);

	if (!at || !is_key(at, "gpus", 4) || *(at = skip_spaces(at + 7)) != '[')
		return false;
	for (at++; *at != ']';) {
		if (row->gpu_count && *at++ != ',')
			return false;
		at = scan_fields(skip_spaces(at), add_gpu(row), gpu_fields);
		if (!at || *at++ != '}')
			return false;
	}
	return at[1] == '}' && at + 2 == row->scratch + length;
}

/* ---- The long way ---- */

static bool take_fields(const json_t *from, void *object, const struct field *fields,
                        struct sg_error *error)
{
	clear(object, fields);
	for (; fields->name; fields++) {
		const json_t *value = json_object_get(from, fields->name);
		double number = json_number_value(value);

		if (fields->kind == TEXT && json_is_string(value))
			*(const char **)member(object, fields) = json_string_value(value);
		else if (fields->kind == NUMBER && json_is_number(value) && number >= 0 &&
		         number < LARGEST_FIGURE)
			*(double *)member(object, fields) = number;
		else if (fields->kind == TRUTH && json_is_boolean(value))
			*(double *)member(object, fields) = json_is_true(value);
		else if (value && !json_is_null(value))
			return SG_FAIL(error, "its '%s' is wrong", fields->name);
	}
	return json_is_object(from) || SG_FAIL(error, "it is not a usage record");
}

/* Keeps `record`. */
static bool take(struct sg_row *row, json_t *record, struct sg_error *error)
{
	const json_t *gpus = json_object_get(record, "gpus");

	json_decref(row->parsed);
	row->parsed = record;
	row->gpu_count = 0;
	free(row->scratch);
	row->line = row->scratch = sg_json_line(record);
	row->scratch_size = strlen(row->scratch);
	row->scratch[row->scratch_size - 1] = '\0';
	if (!take_fields(record, row, job_fields, error))
		return false;
	for (size_t i = 0; i < json_array_size(gpus); i++)
		if (!take_fields(json_array_get(gpus, i), add_gpu(row), gpu_fields, error))
			return false;
	return json_is_array(gpus) || SG_FAIL(error, "it is not a usage record");
}

bool sg_row_parse(struct sg_row *row, const char *line, size_t length, struct sg_error *error)
{
	row->line = line;
	row->gpu_count = 0;

	bool is_whole = scan(row, line, length);

	if (!is_whole) {
		json_t *record = json_loadb(line, length, 0, NULL);

		if (!record)
			return SG_FAIL(error, "it is torn, or it is not JSON");
		is_whole = take(row, record, error);
	}
	if (row->version > SG_RECORD_VERSION)
		return SG_FAIL(error, "it is version %g, and this slotgpu reads version %d",
		               row->version, SG_RECORD_VERSION);
	if (!is_whole)
		return false;
	if (row->version != SG_RECORD_VERSION || !*row->job || isnan(row->wall_seconds))
		return SG_FAIL(error, "it is not a usage record");
	return sg_date_parse(row->start, &row->start_time) ||
	       SG_FAIL(error, "its 'start' is wrong");
}

void sg_row_free(struct sg_row *row)
{
	json_decref(row->parsed);
	free(row->gpus);
	free(row->scratch);
	*row = (struct sg_row){0};
}

json_t *sg_row_json(const struct sg_row *row)
{
	return sg_or_die(json_loads(row->line, 0, NULL));
}

static void scale(json_t *object, const char *key, double part)
{
	const json_t *value = json_object_get(object, key);

	if (json_is_number(value))
		json_object_set_new(object, key, json_real(json_number_value(value) * part));
}

void sg_row_clip(struct sg_row *row, double part)
{
	json_t *record = sg_row_json(row), *gpus = json_object_get(record, "gpus");
	struct sg_error unused;

	scale(record, "wall_seconds", part);
	for (size_t i = 0; i < json_array_size(gpus); i++) {
		scale(json_array_get(gpus, i), "gpu_seconds", part);
		scale(json_array_get(gpus, i), "contended_seconds", part);
		scale(json_array_get(gpus, i), "held_back_seconds", part);
	}
	json_object_set_new(record, "part", json_real(part));
	take(row, record, &unused);
}

uint64_t sg_row_key(const struct sg_row *row)
{
	return *row->run ? sg_run_key((uint64_t)sg_or_zero(row->uid), strtoull(row->run, NULL, 16))
	                 : 0;
}

const char *sg_row_gpu_id(const struct sg_row_gpu *gpu)
{
	return *gpu->id ? gpu->id : *gpu->pci ? gpu->pci : gpu->uuid;
}

double sg_row_seconds_held(const struct sg_row *row, const struct sg_row_gpu *gpu)
{
	return row->wall_seconds * sg_or_zero(gpu->share);
}

bool sg_row_is_untouched(const struct sg_row_gpu *gpu)
{
	return strcmp(gpu->method, "unused") == 0 && sg_or_zero(gpu->peak_memory_bytes) == 0;
}
