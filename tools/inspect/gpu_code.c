#include "inspect/gpu_code.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/progress.h"

#define MOST_GROUPS 4096

static const struct code_format {
	const char *section;
	bool (*starts)(const unsigned char *magic);
	bool (*read)(struct sg_module *module);
	bool is_relocatable;
} formats[] = {
	{"__nv_relfatbin", sg_fatbin_starts, sg_fatbin_read, true},
	{".nv_fatbin", sg_fatbin_starts, sg_fatbin_read, false},
	{".hip_fatbin", sg_bundle_starts, sg_bundle_read, false},
};

bool sg_target_set_has(const struct sg_target_set *set, size_t index)
{
	return set->words[index / 64] >> index % 64 & 1;
}

static void add_to_set(struct sg_target_set *set, size_t index)
{
	set->words[index / 64] |= UINT64_C(1) << index % 64;
}

bool sg_module_damaged(const struct sg_module *module, const char *flaw)
{
	return SG_DAMAGED(module->image->error, "the GPU code at byte %" PRIu64 " of %s %s",
	                  module->start - module->section->offset, module->section->name, flaw);
}

bool sg_module_add(struct sg_module *module, const struct sg_target *target)
{
	struct sg_gpu_code *code = module->code;
	size_t i = 0;

	while (i < code->targets.count && (strcmp(code->targets.at[i].name, target->name) != 0 ||
	                                   code->targets.at[i].ptx_version != target->ptx_version))
		i++;
	if (i == SG_MOST_TARGETS)
		return sg_module_damaged(module, "has more targets than there are GPUs");
	if (i == code->targets.count)
		SG_APPEND(&code->targets, *target);
	add_to_set(&module->targets, i);
	return true;
}

static bool count_module(const struct sg_module *module)
{
	struct sg_gpu_code *code = module->code;
	size_t i = 0;

	if (module->is_empty ||
	    memcmp(&module->targets, &(struct sg_target_set){0}, sizeof module->targets) == 0)
		return true;
	while (i < code->groups.count &&
	       memcmp(&code->groups.at[i].targets, &module->targets, sizeof module->targets) != 0)
		i++;
	if (i == MOST_GROUPS)
		return sg_module_damaged(module, "has too many mixes of targets");
	if (i == code->groups.count)
		SG_APPEND(&code->groups, (struct sg_modules){module->targets, 0});
	code->groups.at[i].count++;
	return true;
}

/* Moves `start` to the next module or to `end`. Only zeros may lie between, unless `skips_any`. */
static bool find_start(struct sg_module *module, const struct code_format *format, bool skips_any)
{
	unsigned char bytes[4096 + SG_MAGIC_SIZE];

	while (module->start < module->end) {
		size_t size = sg_min(module->end - module->start, sizeof bytes);

		if (!sg_image_read(module->image, module->start, bytes, size))
			return false;
		for (size_t i = 0; i < sg_min(size, 4096); i++, module->start++) {
			if (i + SG_MAGIC_SIZE <= size && format->starts(bytes + i))
				return true;
			if (bytes[i] && !skips_any)
				return sg_module_damaged(module, "is in no known format");
		}
	}
	return true;
}

/*
 * A linked file keeps its relocatable code so that the driver can link the PTX afresh. That PTX
 * goes into `fallback`, and counts for the file's other modules.
 */
static bool read_section(struct sg_module blank, const struct code_format *format,
                         struct sg_target_set *fallback)
{
	bool is_fallback = format->is_relocatable && sg_image_section(blank.image, ".nv_fatbin");

	for (bool skips_any = false;;) {
		struct sg_module module = blank;

		if (!find_start(&module, format, skips_any))
			return false;
		if (module.start == module.end)
			return true;
		if (format->read == sg_fatbin_read)
			module.targets = *fallback;
		if (!format->read(&module) || (!is_fallback && !count_module(&module)))
			return false;
		for (size_t i = 0; i < blank.code->targets.count && is_fallback; i++)
			if (blank.code->targets.at[i].kind == SG_PTX)
				add_to_set(fallback, i);
		sg_progress_add(module.end - module.start);
		blank.start = module.end;
		skips_any = module.is_end_unknown;
	}
}

bool sg_gpu_code_read(struct sg_gpu_code *code, struct sg_image *image)
{
	struct sg_target_set fallback = {0};

	for (const struct code_format *format = formats; format < formats + SG_COUNT(formats);
	     format++) {
		SG_EACH(section, &image->sections) {
			struct sg_module blank = {.image = image,
			                          .code = code,
			                          .section = section,
			                          .start = section->offset,
			                          .end = section->offset + section->size};

			if (strcmp(section->name, format->section) == 0 &&
			    !read_section(blank, format, &fallback))
				return false;
		}
	}
	return true;
}

size_t sg_gpu_code_modules(const struct sg_gpu_code *code)
{
	size_t count = 0;

	SG_EACH(modules, &code->groups)
		count += modules->count;
	return count;
}

void sg_gpu_code_free(struct sg_gpu_code *code)
{
	free(code->targets.at);
	free(code->groups.at);
	*code = (struct sg_gpu_code){0};
}
