#include "slurm/autodetect.h"

#include <glob.h>
#include <stdlib.h>

#include "core/gpu/container.h"
#include "util/cli.h"

#define DIGITS "0123456789"

/* ---- What slurmd finds ---- */

enum sg_autodetect sg_autodetect_parse(const char *value)
{
	static const struct {
		char word[8];
		enum sg_autodetect way;
	} ways[] = {{"full", SG_DETECT_FULL}, {"nvml", SG_DETECT_NVML},
	            {"rsmi", SG_DETECT_RSMI}, {"oneapi", SG_DETECT_OTHER},
	            {"nrt", SG_DETECT_OTHER}, {"nvidia", SG_DETECT_NVIDIA}};

	for (size_t i = 0; value && i < SG_COUNT(ways); i++)
		if (sg_contains_word(value, ways[i].word))
			return ways[i].way;
	return value && sg_same_word(value, "off") ? SG_DETECT_OFF : SG_DETECT_UNSET;
}

static size_t count_files(const char *pattern)
{
	glob_t found;
	size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;

	globfree(&found);
	return count;
}

/* The default PluginDir is built into slurmd, so this looks where packages and builds put it. */
static bool has_plugin(const struct sg_slurm_file *slurm_conf, const char *name)
{
	SG_AUTO_FREE char *usual =
		sg_text("%s../lib*/slurm:/usr/lib*/slurm:/usr/lib/*/slurm*:/usr/local/lib*/slurm",
	                slurm_conf->directory);

	SG_EACH_PART(directory, sg_slurm_file_value(slurm_conf, "PluginDir") ?: usual, ":") {
		SG_AUTO_FREE char *pattern = sg_text("%s/%s.so", directory, name);

		if (count_files(pattern))
			return true;
	}
	return false;
}

/* Where none of Slurm's plugins is found, the absence of one tells nothing. */
const char *sg_autodetect_missing_plugin(enum sg_autodetect way,
                                         const struct sg_slurm_file *slurm_conf)
{
	const char *name = way == SG_DETECT_NVML ? "gpu_nvml" : "gpu_rsmi";

	if ((way != SG_DETECT_NVML && way != SG_DETECT_RSMI) || !slurm_conf->count)
		return NULL;
	return !has_plugin(slurm_conf, name) && has_plugin(slurm_conf, "gres_gpu") ? name : NULL;
}

enum sg_autodetect sg_autodetect_settle(enum sg_autodetect way, const struct sg_gpus *node,
                                        const struct sg_slurm_file *slurm_conf)
{
	if (way != SG_DETECT_FULL)
		return way;
	if (!sg_gpus_have_vendor(node, SG_NVIDIA))
		return SG_DETECT_RSMI;
	return sg_autodetect_missing_plugin(SG_DETECT_NVML, slurm_conf) ? SG_DETECT_NVIDIA
	                                                                : SG_DETECT_NVML;
}

/* The kernel's driver has a directory for each. */
static size_t count_instances(const struct sg_gpu *card)
{
	SG_AUTO_FREE char *pattern =
		sg_text("/proc/driver/nvidia/capabilities/gpu%d/mig/gi*/ci*", card->minor);

	return count_files(pattern);
}

/* An instance's type is its card's with its profile after it. It has no place in the links. */
static void add_instances(struct sg_gres_devices *found, struct sg_gres_device card, size_t count)
{
	struct sg_gres_device instance = {
		.gpu = card.gpu, .link = SG_UNKNOWN, .has_vague_type = true};

	instance.gpu.is_instance = true;
	SG_FORMAT(instance.type, "%s_", card.type);
	for (size_t i = 0; i < count; i++) {
		SG_FORMAT(instance.written, "%s,%zu", card.written, i);
		sg_gres_devices_add(found, &instance);
	}
}

/* The vendors' libraries give each card its place in PCI order. AutoDetect=nvidia gives none. */
void sg_autodetect_find(enum sg_autodetect way, const struct sg_gpus *node, bool splits,
                        struct sg_gres_devices *found)
{
	if (way != SG_DETECT_NVML && way != SG_DETECT_NVIDIA && way != SG_DETECT_RSMI)
		return;
	for (int i = 0, place = 0; i < node->count; i++) {
		const struct sg_gpu *gpu = &node->at[i];

		if (gpu->vendor != (way == SG_DETECT_RSMI ? SG_AMD : SG_NVIDIA) ||
		    gpu->minor == SG_UNKNOWN || sg_gpu_is_mig(gpu) || sg_container_lacks(gpu))
			continue;

		struct sg_gres_device card = {.link = way == SG_DETECT_NVIDIA ? SG_UNKNOWN
		                                                              : place++,
		                              .has_vague_type = way == SG_DETECT_RSMI};
		size_t instances = splits && way == SG_DETECT_NVML ? count_instances(gpu) : 0;

		sg_gpu_device_file(gpu, card.gpu.file);
		SG_COPY(card.written, card.gpu.file);
		SG_COPY(card.expanded, card.gpu.file);
		for (size_t at = 0; gpu->model[at]; at++)
			card.type[at] =
				(char)(gpu->model[at] == ' ' ? '_' : sg_lower(gpu->model[at]));
		if (instances)
			add_instances(found, card, instances);
		else
			sg_gres_devices_add(found, &card);
	}
}

/* ---- Slurm's three orders ---- */

/* Numbers count by their value, unless one starts with 0. strverscmp differs on 03 and 0a. */
static int compare_naturally(const char *a, const char *b)
{
	for (;; a++, b++) {
		int a_digits = (int)strspn(a, DIGITS), b_digits = (int)strspn(b, DIGITS);

		if (a_digits && b_digits) {
			int by_digits = memcmp(a, b, sg_min(a_digits, b_digits));
			int by_length = a_digits - b_digits;

			if (by_digits || by_length)
				return *a == '0' || *b == '0' ? by_digits ?: by_length
				                              : by_length ?: by_digits;
		}
		if (*a != *b || !*a)
			return *a - *b;
	}
}

static int compare_types(const struct sg_gres_device *a, const struct sg_gres_device *b)
{
	return (int)strlen(b->type) - (int)strlen(a->type) ?: strcmp(a->type, b->type);
}

/* Those without a file come last. */
static int by_file(const void *left, const void *right)
{
	const struct sg_gres_device *a = left, *b = right;

	return !a->written[0] - !b->written[0]
	               ?: compare_naturally(a->written, b->written) ?: compare_types(a, b);
}

/* The longest comes first, so that a type which is part of another does not take its cards. */
static int by_type(const void *a, const void *b)
{
	return compare_types(a, b) ?: by_file(a, b);
}

/* Those without a place come last. */
static int by_link(const void *left, const void *right)
{
	const struct sg_gres_device *a = left, *b = right;

	return (a->link == SG_UNKNOWN) - (b->link == SG_UNKNOWN)
	               ?: a->link - b->link ?: by_file(a, b);
}

static void sort(struct sg_gres_devices *devices, int (*compare)(const void *, const void *))
{
	qsort(devices->at, (size_t)devices->count, sizeof *devices->at, compare);
}

/* ---- The merge ---- */

static bool is_in_any_name(const struct sg_gres_devices *found, const char *type)
{
	for (int i = 0; i < found->count; i++)
		if (sg_contains_word(found->at[i].type, type))
			return true;
	return false;
}

/* A card takes the first unused type that is a part of its name, whichever file that is for. */
static void shorten_types(struct sg_gres_devices *configured, struct sg_gres_devices *found)
{
	bool is_unknown[SG_MAX_GPUS];

	sort(configured, by_type);
	sort(found, by_type);
	for (int i = 0; i < configured->count; i++)
		is_unknown[i] = !is_in_any_name(found, configured->at[i].type);
	for (struct sg_gres_device *card = found->at; card < found->at + found->count; card++) {
		for (int i = 0; i < configured->count; i++) {
			struct sg_gres_device *wanted = &configured->at[i];

			if (wanted->type[0] && !wanted->is_taken &&
			    (is_unknown[i] ? card->has_vague_type
			                   : sg_contains_word(card->type, wanted->type))) {
				wanted->is_taken = true;
				SG_COPY(card->type, wanted->type);
				break;
			}
		}
	}
}

static struct sg_gres_device *take_match(struct sg_gres_devices *found,
                                         const struct sg_gres_device *wanted)
{
	for (struct sg_gres_device *card = found->at; card < found->at + found->count; card++) {
		if (!card->is_taken &&
		    (!wanted->type[0] || strcmp(wanted->type, card->type) == 0) &&
		    (!wanted->written[0] || strcmp(wanted->written, card->written) == 0)) {
			card->is_taken = true;
			return card;
		}
	}
	return NULL;
}

void sg_autodetect_merge(struct sg_gres_devices *configured, struct sg_gres_devices *found)
{
	shorten_types(configured, found);
	sort(configured, by_file);
	sort(found, by_file);
	for (int i = 0; i < configured->count; i++)
		configured->at[i] = *(take_match(found, &configured->at[i]) ?: &configured->at[i]);
	sort(configured, by_link);
}
