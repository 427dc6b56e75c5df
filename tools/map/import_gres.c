/* Slurm's gres.conf. A card with shards gives a slot for each. */
#include <string.h>

#include "core/base/text.h"
#include "map/import.h"
#include "slurm/gres_conf.h"

static bool knows_line(const char *line)
{
	static const char *const keys[] = {"Name", "NodeName", "AutoDetect"};
	const char *included = sg_skip_prefix_any_case(line, "Include");

	if (included && sg_is_space(*included))
		return true;
	for (size_t i = 0; i < SG_COUNT(keys); i++) {
		const char *rest = sg_skip_prefix_any_case(line, keys[i]);

		if (rest && rest[strspn(rest, " \t")] == '=')
			return true;
	}
	return false;
}

static bool add_gpu(struct sg_import *import, const struct sg_gres_gpu *gpu, struct sg_error *error)
{
	if (gpu->is_instance)
		return SG_FAIL(
			error,
			"it does not tell the UUIDs of the MIG instances of %s; use: nvidia-smi -L | slotgpu map --from -",
			gpu->file);
	for (int i = 0; i < gpu->shards || i == 0; i++)
		if (!sg_import_share(import, gpu->file, error))
			return false;
	return true;
}

static bool parse(struct sg_import *import, char *text, struct sg_error *error)
{
	SG_AUTO_SLURM_FILE struct sg_slurm_file file = {0};
	struct sg_gres_conf conf = {0};

	sg_slurm_node_name(conf.node_name);
	if (import->node_name)
		SG_COPY(conf.node_name, import->node_name);
	if (!sg_slurm_file_parse(&file, text, import->source, error))
		return false;
	sg_gres_conf_take(&conf, &file, NULL, import->node->gpus);
	if (conf.error.text[0])
		return SG_FAIL(error, "%s", conf.error.text);
	if (!conf.count && conf.detects)
		return SG_FAIL(
			error,
			"%s leaves the GPUs to AutoDetect, and there is none here; run this on %s",
			import->source, import->node_name ?: "the GPU node");
	if (!conf.count && conf.has_other_nodes)
		return SG_FAIL(error, "%s has no GPU for the node %s; name another with --node",
		               import->source, conf.node_name);
	import->divides_memory = true;
	for (int i = 0; i < conf.count; i++)
		if (!add_gpu(import, &conf.gpus[i], error))
			return SG_FAIL_IN(error, "%s: ", import->source);
	return true;
}

const struct sg_import_format sg_gres_format = {knows_line, parse};
