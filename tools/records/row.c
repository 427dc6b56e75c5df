#include "records/row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>
#include <yajl/yajl_tree.h>

#include "core/base/array.h"
#include "core/base/text.h"
#include "records/key_set.h"
#include "records/period.h"
#include "records/record.h"
#include "util/cli.h"
#include "util/json.h"

#define LARGEST_FIGURE 1e19
#define DEEPEST_NESTING 2048

enum value_kind { TEXT, NUMBER, TRUTH, NOTHING, OBJECT, ARRAY };

struct field {
	const char *name;
	size_t length, offset;
	enum value_kind kind;
};

#define JOB_FIELD(name, kind) {#name, sizeof #name - 1, offsetof(struct sg_row, name), kind},
#define GPU_FIELD(name, kind) {#name, sizeof #name - 1, offsetof(struct sg_row_gpu, name), kind},

static const struct field job_fields[] = {SG_JOB_FIELDS(JOB_FIELD)};
static const struct field gpu_fields[] = {SG_GPU_FIELDS(GPU_FIELD)};

#define ABSENT_TEXT ""
#define ABSENT_NUMBER NAN
#define ABSENT_TRUTH NAN
#define ABSENT(name, kind) .name = ABSENT_##kind,

const struct sg_row_gpu sg_row_no_gpu = {SG_GPU_FIELDS(ABSENT)};

/* How many objects and arrays are open around each part of a record. */
enum { IN_JOB = 1, IN_GPU_LIST, IN_GPU };

struct row_parser {
	struct sg_row *row;
	char *next_text; /* in row->texts */
	int depth;
	bool is_in_gpus, has_gpus, has_odd_gpu;
	const struct field *field; /* that the next value belongs to, or NULL */
	size_t guess; /* the place of the one after that, which usually follows in the line too */
	const char *wrong_field; /* the first whose value does not fit */
};

/* ---- yajl's callbacks. One that returns false makes the line count as not JSON. ---- */

static int take_value(struct row_parser *parser, enum value_kind kind, const char *text,
                      double number)
{
	struct sg_row *row = parser->row;
	const struct field *field = parser->field;

	parser->field = NULL;
	if (parser->is_in_gpus && parser->depth == IN_JOB) {
		parser->is_in_gpus = parser->has_gpus = kind == ARRAY;
		row->gpu_count = 0;
	} else if (parser->is_in_gpus && parser->depth == IN_GPU_LIST) {
		parser->has_odd_gpu |= kind != OBJECT;
		row->gpus = sg_or_die(sg_array_grow(row->gpus, row->gpu_count, sizeof *row->gpus));
		row->gpus[row->gpu_count++] = sg_row_no_gpu;
	}
	if (!field) /* a lone number or word is the remains of a torn line */
		return parser->depth > 0 || kind == OBJECT || kind == ARRAY;

	char *object =
		parser->depth == IN_JOB ? (char *)row : (char *)&row->gpus[row->gpu_count - 1];

	if ((kind != field->kind && kind != NOTHING) || number < 0 || number >= LARGEST_FIGURE)
		parser->wrong_field = parser->wrong_field ?: field->name;
	else if (field->kind == TEXT)
		*(const char **)(object + field->offset) = text;
	else
		*(double *)(object + field->offset) = number;
	return true;
}

static int on_null(void *parser)
{
	return take_value(parser, NOTHING, ABSENT_TEXT, ABSENT_NUMBER);
}

static int on_boolean(void *parser, int truth)
{
	return take_value(parser, TRUTH, NULL, truth);
}

static int on_integer(void *parser, long long number)
{
	return take_value(parser, NUMBER, NULL, (double)number);
}

static int on_double(void *parser, double number)
{
	return take_value(parser, NUMBER, NULL, number);
}

/* yajl lets through a zero, a surrogate and an overlong character. jansson could not write them. */
static bool is_text(const unsigned char *bytes, size_t length)
{
	bool is_ascii = true;

	for (size_t i = 0; i < length; i++)
		is_ascii &= (signed char)bytes[i] > 0;
	if (is_ascii)
		return true;

	json_auto_t *checked = json_stringn((const char *)bytes, length);

	return checked && !memchr(bytes, '\0', length);
}

static int on_string(void *context, const unsigned char *bytes, size_t length)
{
	struct row_parser *parser = context;
	char *text = memcpy(parser->next_text, bytes, length);

	text[length] = '\0';
	parser->next_text += length + 1;
	return is_text(bytes, length) && take_value(parser, TEXT, text, 0);
}

static const struct field *find_field(const struct field *fields, size_t count, size_t *guess,
                                      const unsigned char *name, size_t length)
{
	for (size_t tried = 0, i = *guess; tried < count; tried++, i++) {
		i = i < count ? i : 0;
		if (fields[i].length == length && memcmp(fields[i].name, name, length) == 0) {
			*guess = i + 1;
			return &fields[i];
		}
	}
	return NULL;
}

static int on_key(void *context, const unsigned char *name, size_t length)
{
	struct row_parser *parser = context;

	if (parser->depth == IN_JOB) {
		parser->field =
			find_field(job_fields, SG_COUNT(job_fields), &parser->guess, name, length);
		parser->is_in_gpus = length == strlen("gpus") && memcmp(name, "gpus", length) == 0;
	} else if (parser->depth == IN_GPU && parser->is_in_gpus) {
		parser->field =
			find_field(gpu_fields, SG_COUNT(gpu_fields), &parser->guess, name, length);
	}
	return parser->field || is_text(name, length);
}

static int enter(struct row_parser *parser, enum value_kind kind)
{
	take_value(parser, kind, NULL, 0);
	return ++parser->depth <= DEEPEST_NESTING;
}

static int on_object(void *parser)
{
	return enter(parser, OBJECT);
}

static int on_array(void *parser)
{
	return enter(parser, ARRAY);
}

static int on_end(void *context)
{
	struct row_parser *parser = context;

	parser->depth--;
	return true;
}

/* ---- Rows ---- */

static bool parse_json(struct row_parser *parser, const char *line, size_t length)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_integer = on_integer,
		.yajl_double = on_double,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_end,
		.yajl_start_array = on_array,
		.yajl_end_array = on_end,
	};
	yajl_handle handle = sg_or_die(yajl_alloc(&callbacks, NULL, parser));
	bool is_json = yajl_parse(handle, (const unsigned char *)line, length) == yajl_status_ok &&
	               yajl_complete_parse(handle) == yajl_status_ok;

	yajl_free(handle);

	/* yajl takes these two for white space, and JSON does not. */
	return is_json && !strchr(line, '\v') && !strchr(line, '\f');
}

bool sg_row_parse(struct sg_row *row, const char *line, size_t length, struct sg_error *error)
{
	struct row_parser parser = {.row = row, .next_text = sg_or_die(malloc(length + 1))};

	sg_row_free(row);
	*row = (struct sg_row){SG_JOB_FIELDS(ABSENT).line = line, .texts = parser.next_text};
	if (!parse_json(&parser, line, length))
		return SG_FAIL(error, "it is torn, or it is not JSON");
	if (row->version > SG_RECORD_VERSION)
		return SG_FAIL(error, "it is version %g, and this slotgpu reads version %d",
		               row->version, SG_RECORD_VERSION);
	if (parser.wrong_field)
		return SG_FAIL(error, "its '%s' is wrong", parser.wrong_field);
	if (!parser.has_gpus || parser.has_odd_gpu || row->version != SG_RECORD_VERSION ||
	    !*row->job || isnan(row->wall_seconds))
		return SG_FAIL(error, "it is not a usage record");
	return sg_date_parse(row->start, &row->start_time) ||
	       SG_FAIL(error, "its 'start' is wrong");
}

void sg_row_free(struct sg_row *row)
{
	free(row->gpus);
	free(row->texts);
	free(row->own_line);
	*row = (struct sg_row){0};
}

static json_t *to_jansson(yajl_val value)
{
	json_t *copy;

	switch (value->type) {
	case yajl_t_string:
		return json_string(value->u.string);
	case yajl_t_number:
		return YAJL_IS_INTEGER(value) ? json_integer(value->u.number.i)
		                              : json_real(value->u.number.d);
	case yajl_t_object:
		copy = json_object();
		for (size_t i = 0; i < value->u.object.len; i++)
			json_object_set_new(copy, value->u.object.keys[i],
			                    to_jansson(value->u.object.values[i]));
		return copy;
	case yajl_t_array:
		copy = json_array();
		for (size_t i = 0; i < value->u.array.len; i++)
			json_array_append_new(copy, to_jansson(value->u.array.values[i]));
		return copy;
	default:
		return YAJL_IS_NULL(value) ? json_null() : json_boolean(YAJL_IS_TRUE(value));
	}
}

/* Not json_loads: a second parser might refuse a line that the first has accepted. */
json_t *sg_row_json(const struct sg_row *row)
{
	yajl_val tree = sg_or_die(yajl_tree_parse(row->line, NULL, 0));
	json_t *record = sg_or_die(to_jansson(tree));

	yajl_tree_free(tree);
	return record;
}

void sg_row_replace(struct sg_row *row, const json_t *record)
{
	char *line = sg_trim(sg_json_line(record));
	struct sg_error unused;

	sg_row_parse(row, line, strlen(line), &unused);
	row->own_line = line;
}

static void scale(json_t *object, const char *key, double part)
{
	const json_t *value = json_object_get(object, key);

	if (json_is_number(value))
		json_object_set_new(object, key, json_real(json_number_value(value) * part));
}

void sg_row_clip(struct sg_row *row, double part, double offset_seconds)
{
	static const char *const spans[] = {"gpu_seconds",
	                                    "contended_seconds",
	                                    "held_back_seconds",
	                                    "paused_seconds",
	                                    "parked_seconds",
	                                    "limit_wait_seconds",
	                                    "neighbour_wait_seconds",
	                                    "memory_wait_seconds"};
	json_auto_t *record = sg_row_json(row);
	json_t *gpus = json_object_get(record, "gpus");

	scale(record, "wall_seconds", part);
	for (size_t i = 0; i < json_array_size(gpus); i++)
		for (size_t key = 0; key < SG_COUNT(spans); key++)
			scale(json_array_get(gpus, i), spans[key], part);
	json_object_set_new(record, "part", json_real(row->part > 0 ? row->part * part : part));
	json_object_set_new(record, "part_offset_seconds", json_real(offset_seconds));
	sg_row_replace(row, record);
}

uint64_t sg_row_key(const struct sg_row *row)
{
	return *row->run ? sg_key_of((uint64_t)sg_or_zero(row->uid), strtoull(row->run, NULL, 16))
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

double sg_row_seconds_wasted(const struct sg_row *row, const struct sg_row_gpu *gpu)
{
	double seconds = sg_row_seconds_held(row, gpu) - gpu->gpu_seconds;

	return seconds < 0 ? 0 : seconds;
}

/* Under `enforce` a job can use no other. It holds none of a card that Slurm does not give out. */
bool sg_row_is_given(const struct sg_row *row, const struct sg_row_gpu *gpu)
{
	return gpu->share > 0 || strcmp(gpu->class, "backfill") == 0 ||
	       (strcmp(row->mode, "observe") != 0 && !(row->guarded_calls > 0));
}

bool sg_row_is_untouched(const struct sg_row_gpu *gpu)
{
	return strcmp(gpu->method, "unused") == 0 && sg_or_zero(gpu->peak_memory_bytes) == 0;
}
