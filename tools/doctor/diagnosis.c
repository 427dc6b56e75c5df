#include "diagnosis.h"

#include <stdio.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "records/words.h"
#include "util/array.h"
#include "util/cli.h"
#include "util/json.h"
#include "util/table.h"

#define FORMAT_VERSION 1
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@%="

/* ---- Phrases ---- */

static struct sg_strings phrases;

static const char *keep(char *text)
{
	SG_APPEND(&phrases, text);
	return text;
}

const char *sg_phrase(const char *format, ...)
{
	return keep(SG_TEXT_OF(format));
}

const char *sg_phrase_join(const char *list, const char *separator, const char *item)
{
	return sg_phrase("%s%s%s", list, *list && *item ? separator : "", item);
}

const char *sg_phrase_quoted(const char *word)
{
	struct sg_buffer quoted = {0};

	if (*word && !word[strspn(word, PLAIN)])
		return sg_phrase("%s", word);
	for (; *word; word++)
		sg_buffer_add(&quoted, *word == '\'' ? "'\\%c'" : "%c", *word);
	return sg_phrase("'%s'", keep(sg_or_die(sg_buffer_take(&quoted))));
}

const char *sg_phrase_count(int count, const char *singular)
{
	return sg_phrase("%s", sg_words_count(count, singular).text);
}

const char *sg_phrase_ids(const struct sg_gpus *gpus)
{
	return keep(sg_gpus_ids(gpus));
}

const char *sg_phrase_directory(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? sg_phrase("%.*s", (int)(slash - path) + (slash == path), path) : ".";
}

/* ---- Building ---- */

/* Much of the text comes from files, variables and records, and a fix gets pasted. */
static json_t *one_line(const char *text)
{
	SG_AUTO_FREE char *copy = sg_or_die(strdup(text));

	sg_make_printable(copy);
	return sg_json_text(copy);
}

void sg_diagnosis_begin(struct sg_diagnosis *diagnosis)
{
	*diagnosis = (struct sg_diagnosis){sg_or_die(json_array()), sg_or_die(json_array()),
	                                   sg_or_die(json_array()), sg_or_die(json_array()), ""};
}

void sg_diagnosis_set_gpus(struct sg_diagnosis *diagnosis, const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		json_array_append_new(diagnosis->gpus,
		                      sg_or_die(json_pack("{so ss so}", "id", one_line(gpu->id),
		                                          "vendor", sg_vendor(gpu->vendor)->word,
		                                          "name", one_line(gpu->model))));
}

void sg_diagnosis_add_layer(struct sg_diagnosis *diagnosis, const char *name,
                            const struct sg_gpus *gpus, const char *detail)
{
	json_t *ids = gpus ? sg_or_die(json_array()) : json_null();

	for (int i = 0; gpus && i < gpus->count; i++)
		json_array_append_new(ids, one_line(gpus->at[i].id));
	json_array_append_new(diagnosis->layers,
	                      sg_or_die(json_pack("{so so so}", "name", one_line(name), "gpus", ids,
	                                          "detail", one_line(detail))));
}

json_t *sg_diagnose(struct sg_diagnosis *diagnosis, enum sg_weight weight, const char *id,
                    const char *format, ...)
{
	json_t *finding =
		sg_or_die(json_pack("{ss so s[] ss}", "id", id, "summary",
	                            one_line(keep(SG_TEXT_OF(format))), "evidence", "fix", ""));

	if (json_array_append_new(weight == SG_FAULT ? diagnosis->findings : diagnosis->notes,
	                          finding) != 0)
		sg_or_die(NULL);
	return finding;
}

void sg_evidence(json_t *finding, const char *format, ...)
{
	json_array_append_new(json_object_get(finding, "evidence"),
	                      one_line(keep(SG_TEXT_OF(format))));
}

void sg_fix(json_t *finding, const char *format, ...)
{
	json_auto_t *line = one_line(keep(SG_TEXT_OF(format)));

	json_object_set_new(finding, "fix",
	                    json_sprintf("%s%s\n", sg_json_member_text(finding, "fix"),
	                                 json_string_value(line)));
}

/* ---- Printing ---- */

/* Addresses without the parts that are nearly always zeros; a long list is left to the JSON. */
static const char *short_ids(const json_t *ids)
{
	enum { MOST = 8 };
	const char *list = "";

	for (size_t i = 0; i < json_array_size(ids) && i < MOST; i++) {
		const char *id = json_string_value(json_array_get(ids, i));

		list = sg_phrase_join(list, " ",
		                      sg_skip_prefix(id, "MIG-") ? sg_phrase("%.12s", id)
		                                           : sg_skip_prefix(id, "0000:") ?: id);
	}
	return sg_phrase_join(list, " ", json_array_size(ids) > MOST ? "..." : "");
}

static void print_layers(const json_t *layers)
{
	static const char *const headings[] = {"LAYER", ">GPUS", "WHICH", "DETAIL"};
	struct sg_table table = {.headings = headings, .columns = SG_COUNT(headings)};
	const json_t *layer;
	size_t i;

	json_array_foreach(layers, i, layer) {
		const json_t *ids = json_object_get(layer, "gpus");
		const char *name = sg_json_member_text(layer, "name");

		sg_table_add(&table, strlen(name) > 44 ? "%.41s..." : "%s", name);
		sg_table_add(&table, "%s",
		             json_is_null(ids) ? "" : sg_phrase("%zu", json_array_size(ids)));
		sg_table_add(&table, "%s", short_ids(ids));
		sg_table_add(&table, "%s", sg_json_member_text(layer, "detail"));
	}
	if (table.count) {
		sg_table_print(&table);
		putchar('\n');
	}
}

static void print_entries(const json_t *entries, const char *kind)
{
	const json_t *entry, *line;
	size_t i, j;

	json_array_foreach(entries, i, entry) {
		const char *fix = sg_json_member_text(entry, "fix");

		printf("%s %s: %s\n", kind, sg_json_member_text(entry, "id"),
		       sg_json_member_text(entry, "summary"));
		json_array_foreach(json_object_get(entry, "evidence"), j, line)
			printf("  %s\n", json_string_value(line) ?: "");
		fputs(*fix ? "  fix:\n" : "", stdout);
		for (; *fix; fix += strcspn(fix, "\n") + 1)
			printf("    %.*s\n", (int)strcspn(fix, "\n"), fix);
		putchar('\n');
	}
}

int sg_diagnosis_finish(struct sg_diagnosis *diagnosis, bool as_json)
{
	int count = (int)json_array_size(diagnosis->findings);
	const char *summary = count ? sg_phrase_count(count, "finding") : diagnosis->all_clear;
	json_auto_t *all = sg_or_die(json_pack(
		"{si sb so so so so so}", "version", FORMAT_VERSION, "ok", !count, "summary",
		one_line(summary), "gpus", diagnosis->gpus, "layers", diagnosis->layers, "findings",
		diagnosis->findings, "notes", diagnosis->notes));

	if (as_json) {
		sg_json_print(all);
	} else {
		print_layers(diagnosis->layers);
		print_entries(diagnosis->findings, "finding");
		print_entries(diagnosis->notes, "note");
		printf("%s%s\n", count ? "" : "ok: ", sg_json_member_text(all, "summary"));
	}
	sg_strings_free(&phrases);
	return count ? SG_EXIT_FAILURE : SG_EXIT_OK;
}
