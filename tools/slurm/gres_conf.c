#include "slurm/gres_conf.h"

#include <stdlib.h>
#include <unistd.h>

#include "slurm/gres_lines.h"
#include "util/cli.h"
#include "util/hostlist.h"

/* A count without a type in slurm.conf takes the lines of any type. */
static bool is_of_type(const char *type, const struct sg_gres_count *wanted)
{
	return !wanted->type || sg_same_word(type ?: "", wanted->type);
}

/* ---- GPUs ---- */

/*
 * Each type of slurm.conf in turn takes its first files. What it counts beyond them is left for
 * AutoDetect to find, and the files beyond its count are dropped.
 */
static void take_counted(struct sg_gres_devices *named, const struct sg_gres_count *wanted,
                         struct sg_gres_devices *gpus)
{
	struct sg_gres_device fileless = {.link = SG_UNKNOWN};
	int left = wanted->count;

	for (struct sg_gres_device *gpu = named->at; gpu < named->at + named->count && left;
	     gpu++) {
		if (gpu->is_taken || !is_of_type(gpu->type, wanted))
			continue;
		if (!wanted->type)
			gpu->type[0] = '\0';
		gpu->is_taken = sg_gres_devices_add(gpus, gpu);
		left--;
	}
	SG_COPY(fileless.type, wanted->type);
	while (left && sg_gres_devices_add(gpus, &fileless))
		left--;
}

static void take_listed(struct sg_gres_conf *conf, struct sg_gres_devices *named, const char *gres,
                        struct sg_gres_devices *gpus)
{
	SG_AUTO_GRES_COUNTS struct sg_gres_counts counts = sg_gres_counts_parse(gres, "gpu");

	for (int i = 0; i < counts.count; i++) {
		take_counted(named, &counts.at[i], gpus);
		conf->listed_count =
			(int)sg_min((uint64_t)conf->listed_count + counts.at[i].count, INT_MAX);
	}
}

static void drop_fileless(struct sg_gres_devices *gpus)
{
	int kept = 0;

	for (int i = 0; i < gpus->count; i++)
		if (gpus->at[i].written[0])
			gpus->at[kept++] = gpus->at[i];
	gpus->count = kept;
}

static bool has_file(const struct sg_gres_devices *gpus)
{
	for (int i = 0; i < gpus->count; i++)
		if (gpus->at[i].written[0])
			return true;
	return false;
}

static void detect(struct sg_gres_conf *conf, struct sg_gres_devices *gpus,
                   const struct sg_gres_lines *lines, const struct sg_slurm_file *slurm_conf)
{
	SG_AUTO_FREE struct sg_gres_devices *found = sg_or_die(calloc(1, sizeof *found));
	enum sg_autodetect way = sg_autodetect_settle(lines->autodetect, lines->node, slurm_conf);

	/* With no file named, a node that runs GPU jobs has the plugin in some other place. */
	conf->missing_plugin = sg_autodetect_missing_plugin(way, slurm_conf);
	if (conf->missing_plugin && has_file(gpus))
		return;

	/* A map names MIG instances by other means, so a gres.conf alone gives their cards. */
	sg_autodetect_find(way, lines->node, slurm_conf->count > 0, found);
	if (!conf->is_listed && !gpus->count)
		*gpus = *found;
	if (found->count)
		sg_autodetect_merge(gpus, found);
}

/* ---- Shards ---- */

struct shard_giving {
	struct sg_gres_devices *gpus;
	int files_left, each;
};

static bool give_to_file(const char *file, void *context)
{
	struct shard_giving *giving = context;

	for (int i = 0; i < giving->gpus->count; i++) {
		struct sg_gres_device *device = &giving->gpus->at[i];

		if (!device->gpu.shards && strcmp(device->expanded, file) == 0)
			device->gpu.shards = giving->each;
	}
	return --giving->files_left > 0;
}

/* Where the count does not divide, the last GPUs get one more. */
static void spread_shards(struct sg_gres_devices *gpus, int count)
{
	for (int i = 0; i < gpus->count; i++) {
		gpus->at[i].gpu.shards = count / (gpus->count - i);
		count -= gpus->at[i].gpu.shards;
	}
}

/* `count` is less than the line's if slurm.conf has no more. Then its list of files is cut too. */
static void give_shards(struct sg_gres_devices *gpus, const struct sg_shard_line *line, int count)
{
	int files = count < line->count ? (int)sg_min(line->file_count, count) : line->file_count;

	if (!line->files)
		spread_shards(gpus, count);
	else if (files)
		sg_hostlist_each(line->files, give_to_file,
		                 &(struct shard_giving){gpus, files, count / files});
}

/* Shards are counted out as GPUs are. A type picks lines, and never the cards that get them. */
static void give_listed_shards(struct sg_gres_devices *gpus, struct sg_gres_lines *lines,
                               const char *gres)
{
	SG_AUTO_GRES_COUNTS struct sg_gres_counts counts = sg_gres_counts_parse(gres, "shard");

	for (int i = 0; i < counts.count; i++) {
		int left = counts.at[i].count;

		for (int at = 0; at < lines->shard_lines && left; at++) {
			struct sg_shard_line *line = &lines->shards[at];
			int count = (int)sg_min(line->count, left);

			if (line->is_taken || !is_of_type(line->type, &counts.at[i]))
				continue;
			line->is_taken = true;
			give_shards(gpus, line, count);
			left -= count;
		}
		if (left)
			spread_shards(gpus, left);
	}
}

/* ---- Both files ---- */

static void number_backfill(struct sg_gres_conf *conf, const struct sg_gres_devices *backfill)
{
	conf->backfill_count = backfill->count;
	for (int i = 0; i < backfill->count; i++) {
		conf->backfill[i] = SG_UNKNOWN;
		for (int number = 0; number < conf->count; number++)
			if (!conf->gpus[number].is_instance &&
			    strcmp(conf->gpus[number].file, backfill->at[i].gpu.file) == 0)
				conf->backfill[i] = number;
	}
}

void sg_gres_conf_take(struct sg_gres_conf *conf, const struct sg_slurm_file *gres_conf,
                       const struct sg_slurm_file *slurm_conf, const struct sg_gpus *node)
{
	static const struct sg_slurm_file no_file;
	SG_AUTO_FREE struct sg_gres_lines *lines = sg_or_die(calloc(1, sizeof *lines));
	SG_AUTO_FREE struct sg_gres_devices *gpus = sg_or_die(calloc(1, sizeof *gpus));
	struct sg_error error;
	const char *gres;

	lines->node_name = conf->node_name;
	lines->node = node;
	if (!sg_gres_lines_take(lines, gres_conf, &error) && !conf->error.text[0])
		conf->error = error;
	conf->stray = lines->stray;
	conf->has_other_nodes = lines->has_other_nodes;
	conf->detects = lines->autodetect > SG_DETECT_OFF;

	/* A dynamic node has its Gres= on slurmd's command line, or else the default's. */
	conf->is_listed = sg_slurm_node_gres(slurm_conf ?: &no_file, conf->node_name, &gres);
	if (conf->is_listed)
		take_listed(conf, &lines->gpus, gres, gpus);
	else
		*gpus = lines->gpus;
	detect(conf, gpus, lines, slurm_conf ?: &no_file);
	drop_fileless(gpus);
	if (conf->is_listed || !lines->shard_lines)
		give_listed_shards(gpus, lines, gres);
	else
		for (int i = 0; i < lines->shard_lines; i++)
			give_shards(gpus, &lines->shards[i], lines->shards[i].count);
	for (conf->count = 0; conf->count < gpus->count; conf->count++)
		conf->gpus[conf->count] = gpus->at[conf->count].gpu;
	number_backfill(conf, &lines->backfill);
}

static void read_own(struct sg_gres_conf *conf, struct sg_slurm_file *file, const char *path)
{
	struct sg_error error;

	if (!sg_slurm_file_read(file, path, &error) && !conf->error.text[0])
		conf->error = error;
	if (file->closed_path[0])
		SG_COPY(conf->closed_path, file->closed_path);
}

void sg_gres_conf_load_own(struct sg_gres_conf *conf, const struct sg_gpus *node)
{
	SG_AUTO_SLURM_FILE struct sg_slurm_file slurm_conf = {0};
	SG_AUTO_SLURM_FILE struct sg_slurm_file gres_conf = {0};
	char path[PATH_MAX];

	sg_slurm_conf_path(path);
	read_own(conf, &slurm_conf, path);
	sg_slurm_node_name_in(&slurm_conf, conf->node_name);

	SG_AUTO_FREE char *gres_path = sg_slurm_file_locate(&slurm_conf, "gres.conf");
	const char *debug_flags = sg_slurm_file_value(&slurm_conf, "DebugFlags") ?: "";

	/* A node without GPUs needs no gres.conf. */
	gres_conf.skips_globs = sg_contains_word(debug_flags, "GLOB_SILENCE");
	if (access(gres_path, F_OK) == 0 || errno != ENOENT)
		read_own(conf, &gres_conf, gres_path);
	sg_gres_conf_take(conf, &gres_conf, &slurm_conf, node);
}
