#include "core/setup/marker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/export.h"

#define VERSION "1"
#define BACKFILL "backfill"

static const char list_keys[SG_LIST_COUNT][8] = {"given", "whole", "rank", "bare"};

/* ---- Fields ---- */

static void add_escaped(struct sg_buffer *out, const char *value)
{
	static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
				    "0123456789._:/-";

	while (*value) {
		int length = (int)strspn(value, plain);

		sg_buffer_add(out, "%.*s", length, value);
		value += length;
		if (*value)
			sg_buffer_add(out, "%%%02X", (unsigned char)*value++);
	}
}

static void add_field(struct sg_buffer *out, const char *key, const char *value)
{
	if (value) {
		sg_buffer_add(out, "+%s=", key);
		add_escaped(out, value);
	}
}

/* Reads one character of a field, and 0 at its end. */
static inline char next_char(const char **text)
{
	const char *at = *text;

	if (!*at || *at == '+')
		return '\0';
	if (*at != '%' || sg_hex_digit(at[1]) < 0 || sg_hex_digit(at[2]) < 0)
		return *(*text)++;
	*text += 3;
	return (char)(sg_hex_digit(at[1]) * 16 + sg_hex_digit(at[2]));
}

static char *unescape(char *value)
{
	const char *from = value;

	for (char *to = value; to && (*to = next_char(&from));)
		to++;
	return value;
}

/* Every process comes here, and importing strchr or strstr would cost more than these loops. */
const char *sg_marker_field(const char *text, const char *key)
{
	while (text && *text) {
		if (*text++ != '+')
			continue;

		const char *letter = key;

		for (; *letter && *letter == *text; letter++)
			text++;
		if (!*letter && *text == '=')
			return text + 1;
	}
	return NULL;
}

bool sg_marker_field_equals(const char *field, const char *value)
{
	while (field && next_char(&field) == *value)
		if (!*value++)
			return true;
	return false;
}

bool sg_marker_records(const char *text, char *const *env, const char *variable)
{
	return sg_marker_field_equals(sg_marker_field(text, variable),
	                              sg_env_get(env, variable) ?: "");
}

void sg_marker_field_copy(const char *field, char *to, size_t size)
{
	while (--size && (*to = next_char(&field)))
		to++;
	*to = '\0';
}

bool sg_marker_is_whole(const char *text)
{
	return sg_marker_field(text, "end") && sg_skip_prefix(text, VERSION "+");
}

void sg_marker_name_machine(struct sg_marker *marker)
{
	struct utsname system;

	if (uname(&system) == 0)
		SG_COPY(marker->host, system.nodename);
	sg_boot_id(marker->boot_id);
}

bool sg_marker_is_foreign(const char *text)
{
	const char *boot = sg_marker_field(text, "boot");
	char boot_id[SG_BOOT_ID_SIZE] = "";

	/* A container may have a name of its own, but it shares the kernel. */
	if (boot)
		sg_boot_id(boot_id);
	return boot_id[0] && !sg_marker_field_equals(boot, boot_id);
}

bool sg_marker_has_first_pid(const char *text, int pid)
{
	const char *field = sg_marker_field(text, "pid");
	uint64_t first;

	return field && sg_scan_number(field, &first) && first == (uint64_t)pid;
}

/* ---- Encoding ---- */

static void add_gpu(struct sg_buffer *out, const char *key, const struct sg_gpu *gpu)
{
	const char *const texts[] = {gpu->id, gpu->pci, gpu->uuid, gpu->model};

	/* Adding 1 keeps SG_UNKNOWN from needing a sign. */
	sg_buffer_add(out, "+%s=%u@%d@%d@%d@%" PRIu64 "@%d@%d", key,
	              sg_vendor(gpu->vendor)->marker_number, gpu->minor + 1, gpu->runtime_index + 1,
	              gpu->shares_uuid, gpu->memory_bytes, gpu->first_unit, gpu->unit_count);
	for (size_t i = 0; i < SG_COUNT(texts); i++) {
		sg_buffer_add(out, "@");
		add_escaped(out, texts[i]);
	}
	if (sg_limits_any(&gpu->part))
		sg_buffer_add(out, "@%" PRIu64 "@%u", gpu->part.memory_bytes, gpu->part.memory_ppm);
}

static void add_limits(struct sg_buffer *out, const char *key, const struct sg_limits *limits,
                       uint32_t last)
{
	sg_buffer_add(out, "+%s=%" PRIu64 "@%u@%u@%u@%u", key, limits->memory_bytes,
	              limits->memory_ppm, limits->weight, limits->time_ppm, last);
	if (sg_limits_are_backfill(limits))
		sg_buffer_add(out, "@" BACKFILL);
}

char *sg_marker_encode(const struct sg_marker *marker, char *const *env)
{
	const struct sg_slot *slot = &marker->slot;
	struct sg_buffer out = {0};
	char value[SG_AMOUNT_SIZE];

	sg_buffer_add(&out, SG_MARKER_VARIABLE "=" VERSION "+pid=%d", marker->first_pid);
	add_field(&out, "host", marker->host[0] ? marker->host : NULL);
	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++)
		SG_EACH_JOB_VARIABLE(i, row) {
			const struct sg_job_variable *variable =
				&sg_schedulers[row]->job_variables[i];

			add_field(&out, variable->name,
			          sg_job_variable_part(variable, sg_env_get(env, variable->name)));
		}
	for (int i = 0; i < SG_SETTING_COUNT; i++)
		add_field(&out, sg_setting_names[i].variable,
		          sg_env_get(env, sg_setting_names[i].variable));
	for (int i = 0; i < SG_VARIABLE_COUNT; i++)
		add_field(&out, sg_variable_names[i], marker->exported.value[i]);

	for (int i = 0; sg_policy_key(i); i++)
		if (sg_policy_get(&marker->policy, i, value, sizeof value))
			add_field(&out, sg_policy_key(i), value);
	for (int i = 0; i < SG_LIST_COUNT; i++)
		add_field(&out, list_keys[i], marker->lists[i]);
	add_field(&out, "boot", marker->boot_id[0] ? marker->boot_id : NULL);
	add_field(&out, "job", marker->job);
	add_field(&out, "slot", slot->name);
	add_field(&out, "note", marker->note[0] ? marker->note : NULL);
	add_limits(&out, "limits", &slot->limits, slot->turn_ppm);
	if (marker->inner.name[0]) {
		add_field(&out, "inner", marker->inner.name);
		add_limits(&out, "asked", &marker->inner.limits, marker->inner.depths);
	}
	for (int i = 0; i < marker->ledger_count; i++) {
		add_field(&out, "ledger", marker->ledgers[i]);
		sg_buffer_add(&out, "+run=%" PRIu64, marker->runs[i]);
	}
	SG_EACH_GPU(gpu, &slot->gpus)
		add_gpu(&out, "gpu", gpu);
	SG_EACH_GPU(gpu, &marker->siblings)
		add_gpu(&out, "sibling", gpu);
	add_field(&out, "end", ""); /* so that a marker that was cut short is noticed */
	return sg_buffer_take(&out);
}

/* ---- Decoding ---- */

static bool cut_numbers(char **rest, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *text = sg_strsep(rest, "@");

		if (!text || !sg_scan_number(text, &numbers[i]))
			return false;
	}
	return true;
}

static bool read_gpu(struct sg_gpus *gpus, char *rest, bool has_room)
{
	enum sg_vendor vendor = 0;
	uint64_t numbers[7];

	if (!cut_numbers(&rest, numbers, SG_COUNT(numbers)) || numbers[1] > INT32_MAX ||
	    numbers[2] > INT32_MAX || !rest || gpus->count == SG_MAX_GPUS)
		return false;
	while (sg_vendor(vendor)->marker_number != numbers[0])
		if (++vendor == SG_VENDOR_COUNT)
			return false;

	struct sg_gpu gpu = sg_gpu_make(vendor, unescape(sg_strsep(&rest, "@")));

	gpu.number = gpus->count;
	gpu.minor = (int)numbers[1] - 1;
	gpu.runtime_index = (int)numbers[2] - 1;
	gpu.shares_uuid = numbers[3];
	gpu.memory_bytes = numbers[4];
	gpu.first_unit = (uint16_t)numbers[5];
	gpu.unit_count = (uint16_t)numbers[6];
	SG_COPY(gpu.pci, unescape(sg_strsep(&rest, "@")));
	SG_COPY(gpu.uuid, unescape(sg_strsep(&rest, "@")));
	SG_COPY(gpu.model, unescape(sg_strsep(&rest, "@")));
	if (cut_numbers(&rest, numbers, 2))
		gpu.part = (struct sg_limits){.memory_bytes = numbers[0],
		                              .memory_ppm = (uint32_t)numbers[1]};
	if (has_room)
		gpus->at[gpus->count++] = gpu;
	return has_room || sg_gpus_add(gpus, &gpu);
}

static bool read_limits(struct sg_limits *limits, uint32_t *last, char *rest)
{
	uint64_t numbers[5];

	if (!cut_numbers(&rest, numbers, SG_COUNT(numbers)))
		return false;
	*limits = (struct sg_limits){numbers[0], (uint32_t)numbers[1], (uint32_t)numbers[2],
	                             (uint32_t)numbers[3],
	                             rest && sg_skip_prefix(rest, BACKFILL) ? SG_BACKFILL : 0};
	*last = (uint32_t)numbers[4];
	return true;
}

static char *keep(const struct sg_marker *marker, char *value)
{
	return marker->is_borrowed ? value : strdup(value);
}

static bool read_field(struct sg_marker *marker, const char *key, char *value)
{
	struct sg_error unused;

	if (strcmp(key, "gpu") == 0)
		return read_gpu(&marker->slot.gpus, value, marker->is_borrowed);
	if (strcmp(key, "sibling") == 0)
		return marker->is_borrowed || read_gpu(&marker->siblings, value, false);
	if (strcmp(key, "limits") == 0)
		return read_limits(&marker->slot.limits, &marker->slot.turn_ppm, value);
	if (strcmp(key, "asked") == 0)
		return read_limits(&marker->inner.limits, &marker->inner.depths, value);
	if (strcmp(key, "run") == 0)
		return !marker->ledger_count ||
		       sg_scan_number(value, &marker->runs[marker->ledger_count - 1]);
	unescape(value);
	if (strcmp(key, "ledger") == 0)
		return marker->ledger_count < SG_MAX_NESTING &&
		       (marker->ledgers[marker->ledger_count++] = keep(marker, value));
	for (int i = 0; sg_policy_key(i); i++)
		if (strcmp(key, sg_policy_key(i)) == 0)
			return sg_policy_set(&marker->policy, key, value, &unused);
	if (strcmp(key, "pid") == 0)
		return sg_parse_int(value, &marker->first_pid);
	for (int i = 0; i < SG_VARIABLE_COUNT; i++)
		if (strcmp(key, sg_variable_names[i]) == 0)
			return !marker->exported.value[i] &&
			       (marker->exported.value[i] = keep(marker, value));
	for (int i = 0; i < SG_LIST_COUNT; i++)
		if (strcmp(key, list_keys[i]) == 0)
			return !marker->lists[i] && (marker->lists[i] = keep(marker, value));
	if (strcmp(key, "job") == 0)
		SG_COPY(marker->job, value);
	else if (strcmp(key, "inner") == 0)
		SG_COPY(marker->inner.name, value);
	else if (strcmp(key, "host") == 0)
		SG_COPY(marker->host, value);
	else if (strcmp(key, "boot") == 0)
		SG_COPY(marker->boot_id, value);
	else if (strcmp(key, "slot") == 0)
		SG_COPY(marker->slot.name, value);
	else if (strcmp(key, "note") == 0)
		SG_COPY(marker->note, value);
	return true;
}

/* Cuts `rest` into pieces. */
static bool read_fields(struct sg_marker *marker, char *rest)
{
	if (!sg_marker_is_whole(rest))
		return false;
	sg_strsep(&rest, "+");
	for (char *value; (value = sg_strsep(&rest, "+"));) {
		const char *key = sg_strsep(&value, "=");

		if (!value || !read_field(marker, key, value))
			return false;
	}
	return true;
}

bool sg_marker_decode(struct sg_marker *marker, const char *text)
{
	char *copy = strdup(text);

	*marker = (struct sg_marker){.slot.is_granted = true};

	bool is_read = read_fields(marker, copy);

	free(copy);
	return is_read;
}

static size_t room_for_gpus(const char *text)
{
	size_t bytes = 0;

	while ((text = sg_marker_field(text, "gpu")))
		bytes += sizeof(struct sg_gpu);
	return bytes;
}

size_t sg_marker_room(const char *text)
{
	return room_for_gpus(text) + strlen(text) + 1;
}

bool sg_marker_decode_in(struct sg_marker *marker, const char *text, void *room)
{
	*marker = (struct sg_marker){.slot.gpus.at = room, .is_borrowed = true};
	return read_fields(marker,
	                   memcpy((char *)room + room_for_gpus(text), text, strlen(text) + 1));
}

void sg_marker_free(struct sg_marker *marker)
{
	sg_gpus_free(&marker->slot.gpus);
	sg_gpus_free(&marker->siblings);
	for (int i = 0; i < SG_LIST_COUNT; i++)
		free(marker->lists[i]);
	sg_export_free(&marker->exported);
	for (int i = 0; i < marker->ledger_count; i++)
		free(marker->ledgers[i]);
	*marker = (struct sg_marker){0};
}
