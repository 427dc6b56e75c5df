#include "slurm/gres_lines.h"

#include "core/scheduler/slurm.h"
#include "slurm/card_file.h"
#include "slurm/node_line.h"
#include "util/cli.h"
#include "util/hostlist.h"

#define TOO_MANY "a node has at most %d GPUs"

struct gres_line {
	struct sg_gres_lines *lines;
	struct sg_gres_devices *devices; /* that its GPUs are added to */
	const struct sg_slurm_line *source;
	const char *files;
	bool is_one_gpu; /* the files are MultipleFiles */
	int file_count;
	struct sg_gres_device device;
	bool has_card; /* the device's file is one of this node's */
};

/* ---- GPUs ---- */

/* In Links=, a GPU has -1 in its own place. Slurm ignores a list with none or several. */
static int own_link(const struct sg_slurm_line *line)
{
	const char *links = sg_slurm_line_value(line, "Link") ?: sg_slurm_line_value(line, "Links");
	int place = 0, own = SG_UNKNOWN, unused;

	SG_EACH_PART(link, links ?: "", ",") {
		if (strcmp(link, "-1") == 0 && own == SG_UNKNOWN)
			own = place;
		else if (!sg_parse_int(link, &unused))
			return SG_UNKNOWN;
		place++;
	}
	return own;
}

/* Of a GPU's several files, we need the card's. On another node, only the name can tell. */
static bool look_for_card(const char *file, void *context)
{
	struct gres_line *line = context;
	const struct sg_gpu *card = sg_card_of_file(line->lines->node, file);
	enum sg_vendor vendor;
	int minor;

	if (card)
		sg_gpu_device_file(card, line->device.gpu.file);
	else if (!line->device.gpu.file[0] || sg_device_file_parse(file, &vendor, &minor))
		SG_COPY(line->device.gpu.file, file);
	line->has_card = card && line->device.gpu.file[0];
	return !line->has_card;
}

static bool add_gpu(const char *files, void *context)
{
	struct gres_line *line = context;
	struct sg_error *stray = &line->lines->stray;

	line->device.gpu = (struct sg_gres_gpu){.is_instance = strstr(files, "nvidia-cap")};
	SG_COPY(line->device.expanded, files);

	/* Slurm leaves a list of one file as it is, so /dev/nvidia[0] is not the detected card. */
	SG_COPY(line->device.written, line->file_count == 1 ? line->files : files);
	sg_hostlist_each(files, look_for_card, line);
	if (!line->has_card && !stray->text[0])
		sg_error_set(stray, "%s:%d: %s is no GPU of this node", line->source->path,
		             line->source->number, files);
	return sg_gres_devices_add(line->devices, &line->device);
}

static bool take_gpus(struct gres_line *line, int count, struct sg_error *error)
{
	struct sg_gres_devices *gpus = line->devices;

	if (line->files && count != (line->is_one_gpu ? 1 : line->file_count))
		return SG_FAIL(error, "Count=%d is not the number of GPUs in '%.80s'", count,
		               line->files);
	if (count > SG_MAX_GPUS - gpus->count)
		return SG_FAIL(error, TOO_MANY, SG_MAX_GPUS);
	SG_COPY(line->device.type, sg_slurm_line_value(line->source, "Type"));
	line->device.link = own_link(line->source);
	if (line->files)
		return line->is_one_gpu ? add_gpu(line->files, line)
		                        : sg_hostlist_each(line->files, add_gpu, line);
	while (count--)
		sg_gres_devices_add(gpus, &line->device);
	return true;
}

static bool take_shards(const struct gres_line *line, int count, struct sg_error *error)
{
	struct sg_gres_lines *lines = line->lines;

	if (lines->shard_lines == SG_MAX_GPUS)
		return SG_FAIL(error, TOO_MANY, SG_MAX_GPUS);
	lines->shards[lines->shard_lines++] =
		(struct sg_shard_line){.files = line->files,
	                               .type = sg_slurm_line_value(line->source, "Type"),
	                               .count = count,
	                               .file_count = line->file_count};
	return true;
}

/* ---- A line ---- */

static bool count_file(const char *file, void *context)
{
	(void)file;
	return ++((struct gres_line *)context)->file_count <= SG_MAX_GPUS;
}

static bool find_files(struct gres_line *line, struct sg_error *error)
{
	const char *several = sg_slurm_line_value(line->source, "MultipleFiles");
	const char *files = sg_slurm_line_value(line->source, "File")
	                            ?: sg_slurm_line_value(line->source, "Files");

	if (files && several)
		return SG_FAIL(error, "a line has either File or MultipleFiles");
	line->files = files ?: several;
	line->is_one_gpu = several;
	if (line->files && (!sg_hostlist_each(line->files, count_file, line) || !line->file_count))
		return SG_FAIL(error, "'%.80s' is not a list of files, such as /dev/nvidia[0,2-3]",
		               line->files);
	return line->file_count <= SG_MAX_GPUS || SG_FAIL(error, TOO_MANY, SG_MAX_GPUS);
}

static bool take_resource(struct sg_gres_lines *lines, const struct sg_slurm_line *source,
                          struct sg_error *error)
{
	struct gres_line line = {.lines = lines, .source = source};
	const char *name = sg_slurm_line_value(source, "Name") ?: "";
	const char *written_count = sg_slurm_line_value(source, "Count");
	bool is_backfill = sg_same_word(name, SG_BACKFILL_GRES),
	     is_gpu = is_backfill || sg_same_word(name, "gpu");

	if (!is_gpu && !sg_same_word(name, "shard"))
		return true;
	if (!find_files(&line, error))
		return false;
	line.devices = is_backfill ? &lines->backfill : &lines->gpus;

	int count = line.files && !line.is_one_gpu ? line.file_count : 1;

	if (written_count && !sg_gres_parse_count(written_count, &count))
		return SG_FAIL(error, "the Count '%.80s' is not a whole number", written_count);
	return is_gpu ? take_gpus(&line, count, error) : take_shards(&line, count, error);
}

static bool is_known_key(const char *key)
{
	SG_EACH_PART(known,
	             "AutoDetect Cores Count CPUs File Files Flags Link Links MultipleFiles "
	             "Name Type",
	             " ")
		if (sg_same_word(key, known))
			return true;
	return false;
}

/* slurmd refuses these mistakes also in the lines of other nodes. */
static bool check_syntax(const struct sg_slurm_line *line, struct sg_error *error)
{
	if (*line->rest)
		return SG_FAIL(error, "'%.80s' is not of the form Key=Value", line->rest);
	if (!sg_slurm_line_starts(line, "Name") && !sg_slurm_line_starts(line, "NodeName") &&
	    !(sg_slurm_line_starts(line, "AutoDetect") && line->count == 1))
		return SG_FAIL(error,
		               "a line starts with Name= or NodeName=, or has only AutoDetect=");
	for (int i = 1; i < line->count; i++)
		if (!is_known_key(line->pairs[i].key))
			return SG_FAIL(error, "Slurm takes no key '%.80s' at this place",
			               line->pairs[i].key);
	return true;
}

static bool take_line(struct sg_gres_lines *lines, const struct sg_slurm_line *line,
                      struct sg_error *error)
{
	const char *nodes = sg_slurm_line_starts(line, "NodeName");
	const char *autodetect = sg_slurm_line_value(line, "AutoDetect");

	if (nodes && !sg_hostlist_has(nodes, lines->node_name)) {
		lines->has_other_nodes |=
			autodetect || sg_same_word(sg_slurm_line_value(line, "Name") ?: "", "gpu");
		return check_syntax(line, error);
	}
	if (nodes && !lines->autodetect)
		lines->autodetect = sg_autodetect_parse(autodetect);
	return take_resource(lines, line, error) && check_syntax(line, error);
}

bool sg_gres_lines_take(struct sg_gres_lines *lines, const struct sg_slurm_file *gres_conf,
                        struct sg_error *error)
{
	struct sg_error cause;
	bool ok = true;

	/* Slurm takes all of the lines for any node before those that start with NodeName. */
	for (int is_for_named = 0; is_for_named <= 1; is_for_named++) {
		SG_EACH_SLURM_LINE(line, gres_conf) {
			if ((sg_slurm_line_starts(line, "NodeName") != NULL) == is_for_named &&
			    !take_line(lines, line, &cause) && ok)
				ok = SG_FAIL(error, "%s:%d: %s", line->path, line->number,
				             cause.text);
		}
	}

	/* The node's own AutoDetect wins, wherever the one for all nodes stands. */
	if (!lines->autodetect)
		lines->autodetect =
			sg_autodetect_parse(sg_slurm_file_value(gres_conf, "AutoDetect"));
	return ok;
}
