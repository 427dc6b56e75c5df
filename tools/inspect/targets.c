#include "inspect/targets.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

static const struct {
	const char *name, *members;
} generic_targets[] = {
	{"gfx9-generic", "900 902 904 906 909 90c"},
	{"gfx9-4-generic", "942 950"},
	{"gfx10-1-generic", "1010 1011 1012 1013"},
	{"gfx10-3-generic", "1030 1031 1032 1033 1034 1035 1036"},
	{"gfx11-generic", "1100 1101 1102 1103 1150 1151 1152 1153"},
	{"gfx12-generic", "1200 1201"},
};

struct sg_reach sg_target_reach(const struct sg_target *target)
{
	int first = target->capability;
	struct sg_reach reach = {first, first / 10 * 10 + 10, sg_cuda_for_ptx(target->ptx_version)};

	if (target->kind == SG_LTO)
		reach.end = first;
	else if (target->suffix == 'a')
		reach.end = first + 1;
	else if (target->kind == SG_PTX && !target->suffix)
		reach.end = SG_NO_END;
	return reach;
}

bool sg_target_processors(const struct sg_target *target, struct sg_strings *processors)
{
	char name[sizeof target->name];

	SG_COPY(name, target->name);
	name[strcspn(name, ":")] = '\0';
	for (size_t i = 0; i < SG_COUNT(generic_targets); i++) {
		if (strcmp(name, generic_targets[i].name) != 0)
			continue;
		SG_EACH_PART(member, generic_targets[i].members, " ")
			sg_strings_add(processors, "gfx%s", member);
		return true;
	}
	/* SPIR-V suits any GPU, and we do not know the members of a newer generic target. */
	if (!sg_skip_prefix(name, "gfx") || strstr(name, "generic"))
		return false;
	sg_strings_add(processors, "%s", name);
	return true;
}

/* By the alphabet alone, gfx1030 would come before gfx90a. */
static int by_age(const void *a, const void *b)
{
	const struct sg_target *left = a, *right = b;

	return left->capability - right->capability
	               ?: (left->kind == SG_AMD_CODE ? (left->name[3] == '1') - (right->name[3] == '1') : 0)
	               ?: strcmp(left->name, right->name);
}

void sg_target_names(const struct sg_gpu_code *code, enum sg_code_kind kind,
                     struct sg_strings *names)
{
	struct sg_target sorted[SG_MOST_TARGETS];
	size_t count = 0;

	for (size_t i = 0; i < code->targets.count; i++)
		if (code->targets.at[i].kind == kind)
			sorted[count++] = code->targets.at[i];
	qsort(sorted, count, sizeof *sorted, by_age);
	for (size_t i = 0; i < count; i++)
		sg_strings_add(names, "%s", sorted[i].name);
}
