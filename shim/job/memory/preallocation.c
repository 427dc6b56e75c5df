#include "job/memory/preallocation.h"

#include <link.h>
#include <unistd.h>

#include "core/base/text.h"
#include "job/recorder.h"

/* Part of a library's path, and the setting with which the framework allocates on demand. */
static const struct framework {
	char library[28], variable[32], value[8];
	enum sg_preallocator which;
} frameworks[] = {
	{"/vllm/_C", "", "", SG_VLLM},
	{"/jax_plugins/xla_", "XLA_PYTHON_CLIENT_PREALLOCATE", "false", SG_JAX},
	{"/libtensorflow_framework.", "TF_FORCE_GPU_ALLOW_GROWTH", "true", SG_TENSORFLOW},
};

static int has_in_path(struct dl_phdr_info *object, size_t size, void *part)
{
	(void)size;
	return strstr(object->dlpi_name, part) != NULL;
}

static enum sg_preallocator find_preallocator(void)
{
	for (const struct framework *each = frameworks; each < frameworks + SG_COUNT(frameworks);
	     each++) {
		const char *value = *each->variable ? sg_env_get(environ, each->variable) : NULL;

		if (!(value && sg_same_word(value, each->value)) &&
		    dl_iterate_phdr(has_in_path, (void *)each->library))
			return each->which;
	}
	return SG_NO_PREALLOCATOR;
}

void sg_preallocation_note(const struct sg_card *card, uint64_t bytes)
{
	SG_EACH_ENTRY(depth, card) {
		struct sg_profile *profile = &sg_recorder_activity(card, depth)->profile;

		if (SG_RAISE(&profile->largest_pages, sg_pages(bytes)) < sg_pages(bytes))
			profile->preallocator = find_preallocator();
	}
}
