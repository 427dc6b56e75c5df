#include "slurm/gres_conf.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "core/base/plain_text.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/container.h"
#include "slurm/hostlist.h"
#include "util/cli.h"

#define DEEPEST_INCLUDE 8

enum gres_key { NODE_NAME, NAME, FILES, MULTIPLE_FILES, COUNT, AUTO_DETECT, GRES, KEY_COUNT };

struct gres_line {
	struct sg_gres_conf *conf;
	char *value[KEY_COUNT];
	int shards_each, files;
	bool is_full;
};

void sg_slurm_node_name(char name[SG_HOST_SIZE])
{
	const char *given = sg_env_setting(environ, "SLURMD_NODENAME");

	memset(name, 0, SG_HOST_SIZE);
	if (given)
		sg_copy(name, SG_HOST_SIZE, given);
	else if (gethostname(name, SG_HOST_SIZE - 1) == 0)
		name[strcspn(name, ".")] = '\0';
}

/* Blanks may surround "=", and a value may be quoted. */
static void split_line(char *text, struct gres_line *line)
{
	static const char *const keys[KEY_COUNT] = {
		"NodeName", "Name", "File", "MultipleFiles", "Count", "AutoDetect", "Gres"};

	for (char *key; (key = sg_strsep(&text, "=")) && text;) {
		text += strspn(text, " \t");

		bool is_quoted = *text == '"';

		text += is_quoted;

		char *value = sg_strsep(&text, is_quoted ? "\"" : " \t");

		key = sg_trim(key);
		for (enum gres_key i = 0; i < KEY_COUNT; i++)
			if (sg_same_word(key, keys[i]) ||
			    (i == FILES && sg_same_word(key, "Files")))
				line->value[i] = value;
	}
}

static bool add_gpu(const char *file, void *context)
{
	struct gres_line *line = context;
	struct sg_gres_conf *conf = line->conf;
	bool has_several = line->value[MULTIPLE_FILES];
	enum sg_vendor vendor;
	int minor;

	/* Of one GPU's several files, we need the card's. */
	if (has_several && !sg_device_file_parse(file, &vendor, &minor))
		return true;
	line->is_full = conf->count == SG_MAX_GPUS;
	if (line->is_full)
		return false;
	conf->gpus[conf->count].is_instance =
		has_several && strstr(line->value[MULTIPLE_FILES], "nvidia-cap");
	sg_copy(conf->gpus[conf->count++].file, SG_ID_SIZE, file);
	return !has_several;
}

static bool count_file(const char *file, void *context)
{
	(void)file;
	return ++((struct gres_line *)context)->files <= SG_MAX_GPUS;
}

static bool give_shards(const char *file, void *context)
{
	const struct gres_line *line = context;

	for (int i = 0; i < line->conf->count; i++)
		if (strcmp(line->conf->gpus[i].file, file) == 0)
			line->conf->gpus[i].shards = line->shards_each;
	return true;
}

static bool take_shards(struct gres_line *line, struct sg_error *error)
{
	const char *files = line->value[FILES];
	int count;

	if (!sg_parse_int(line->value[COUNT], &count))
		return SG_FAIL(error,
		               "a line with Name=shard needs a Count that is a whole number");
	if (!files) {
		line->conf->spread_shards = count;
		return true;
	}
	if (!sg_hostlist_each(files, count_file, line) || !line->files)
		return SG_FAIL(error, "'%.80s' is not a list of files, such as /dev/nvidia[0,2-3]",
		               files);
	if (line->files > SG_MAX_GPUS)
		return SG_FAIL(error, "a node has at most %d GPUs", SG_MAX_GPUS);
	line->shards_each = count / line->files;
	return sg_hostlist_each(files, give_shards, line);
}

/* slurm.conf has Gres=gpu:2,shard:16, where a type may come before the count. */
static void take_node_line(struct gres_line *line)
{
	char *rest = line->value[GRES];
	int count, total = 0;

	for (const char *gres; (gres = sg_strsep(&rest, ","));)
		if (sg_skip_prefix_any_case(gres, "shard:") &&
		    sg_parse_int(strrchr(gres, ':') + 1, &count))
			total = (int)sg_min((uint64_t)total + count, INT_MAX);
	line->conf->spread_shards = total;
}

/* Shards name GPUs that a later line may bring, so they are taken in a second pass. */
static bool take_line(struct sg_gres_conf *conf, char *text, bool takes_shards,
                      struct sg_error *error)
{
	struct gres_line line = {.conf = conf};

	split_line(text, &line);

	const char *nodes = line.value[NODE_NAME], *name = line.value[NAME] ?: "";
	const char *files = line.value[FILES] ?: line.value[MULTIPLE_FILES];

	if (nodes && !sg_same_word(nodes, "DEFAULT") && !sg_hostlist_has(nodes, conf->node_name)) {
		conf->has_other_nodes |= sg_same_word(name, "gpu") || line.value[AUTO_DETECT];
		return true;
	}
	if (takes_shards)
		return !sg_same_word(name, "shard") || take_shards(&line, error);
	if (line.value[AUTO_DETECT])
		conf->detects = !sg_same_word(line.value[AUTO_DETECT], "off");
	if (line.value[GRES])
		take_node_line(&line);
	if (!sg_same_word(name, "gpu") || !files)
		return true;
	if (!sg_hostlist_each(files, add_gpu, &line))
		return SG_FAIL(error, "'%.80s' is not a list of files, such as /dev/nvidia[0,2-3]",
		               files);
	return !line.is_full || SG_FAIL(error, "a node has at most %d GPUs", SG_MAX_GPUS);
}

static bool include(struct sg_gres_conf *conf, const char *name, const char *from,
                    struct sg_error *error)
{
	char directory[PATH_MAX], path[PATH_MAX];

	SG_COPY(directory, from);
	SG_FORMAT(path, "%s%s%s", *name == '/' ? "" : dirname(directory), *name == '/' ? "" : "/",
	          name);
	if (conf->depth == DEEPEST_INCLUDE)
		return SG_FAIL(error, "files include each other");
	conf->depth++;

	bool ok = sg_gres_conf_read(conf, path, error);

	conf->depth--;
	return ok;
}

/* Joins the first line to those that a backslash continues it with, and counts them. */
static int join_lines(char *text)
{
	int joints = 0;

	for (char *end = text; (end = strchr(end, '\n')) && end > text && end[-1] == '\\'; joints++)
		end[-1] = end[0] = ' ';
	return joints;
}

static bool parse_pass(struct sg_gres_conf *conf, char *text, const char *path, bool takes_shards,
                       struct sg_error *error)
{
	for (int number = 1, joints; text; number += 1 + joints) {
		joints = join_lines(text);

		char *line = sg_strsep(&text, "\n");

		line[strcspn(line, "#")] = '\0';
		line = sg_trim(line);

		char *included = (char *)sg_skip_prefix_any_case(line, "Include");
		bool ok = included && sg_is_space(*included)
		                  ? takes_shards || include(conf, sg_trim(included), path, error)
		                  : take_line(conf, line, takes_shards, error);

		if (!ok)
			return SG_FAIL_IN(error, "%s:%d: ", path, number);
	}
	return true;
}

bool sg_gres_conf_parse(struct sg_gres_conf *conf, char *text, const char *path,
                        struct sg_error *error)
{
	SG_AUTO_FREE char *copy = sg_or_die(strdup(text));

	return parse_pass(conf, text, path, false, error) &&
	       parse_pass(conf, copy, path, true, error);
}

bool sg_gres_conf_read(struct sg_gres_conf *conf, const char *path, struct sg_error *error)
{
	size_t size;
	SG_AUTO_FREE char *bytes = sg_read_file(path, &size);

	if (!bytes)
		return SG_FAIL(error, "cannot read %s: %s", path, strerror(errno));

	SG_AUTO_FREE char *text = sg_plain_text(path, bytes, size, error);

	return text ? sg_gres_conf_parse(conf, text, path, error) : SG_FAIL_IN(error, "%s: ", path);
}

/* What Slurm detects by itself, it numbers in PCI order, as the node's list is. */
static void follow_node(struct sg_gres_conf *conf, const struct sg_gpus *node)
{
	bool takes_all = !conf->count;
	char file[SG_DEVICE_FILE_SIZE];
	int placed = 0;

	SG_EACH_GPU(gpu, node) {
		sg_gpu_device_file(gpu, file);
		if (takes_all && file[0] && !sg_gpu_is_mig(gpu) && !sg_container_lacks(gpu) &&
		    conf->count < SG_MAX_GPUS)
			sg_copy(conf->gpus[conf->count++].file, SG_ID_SIZE, file);
		for (int i = placed; i < conf->count; i++) {
			struct sg_gres_gpu found = conf->gpus[i];

			if (strcmp(found.file, file) == 0) {
				conf->gpus[i] = conf->gpus[placed];
				conf->gpus[placed++] = found;
			}
		}
	}
}

void sg_gres_conf_complete(struct sg_gres_conf *conf, const struct sg_gpus *node)
{
	if (conf->detects)
		follow_node(conf, node);
	for (int i = 0; i < conf->count; i++)
		if (conf->gpus[i].shards)
			return;
	for (int i = 0; i < conf->count; i++)
		conf->gpus[i].shards = conf->spread_shards / conf->count;
}

void sg_gres_conf_load_own(struct sg_gres_conf *conf, const struct sg_gpus *node)
{
	char slurm_conf[PATH_MAX], gres_conf[PATH_MAX];
	struct sg_error unused;

	/* Slurm has accepted these files. If we cannot read them, the usual order holds. */
	sg_slurm_node_name(conf->node_name);
	SG_COPY(slurm_conf, sg_env_setting(environ, "SLURM_CONF") ?: "/etc/slurm/slurm.conf");
	sg_gres_conf_read(conf, slurm_conf, &unused);
	SG_FORMAT(gres_conf, "%s/gres.conf", dirname(slurm_conf));
	sg_gres_conf_read(conf, gres_conf, &unused);
	sg_gres_conf_complete(conf, node);
}
