#include "core/config/settings.h"

#include "core/base/system.h"

const struct sg_setting_names sg_setting_names[SG_SETTING_COUNT] = {
	[SG_SET_SLOT] = {"slot", "SLOTGPU_SLOT"},
	[SG_SET_GPUS] = {"gpus", "SLOTGPU_GPUS"},
	[SG_SET_JOB] = {"job", "SLOTGPU_JOB"},
	[SG_SET_MEMORY] = {"memory", "SLOTGPU_MEMORY"},
	[SG_SET_WEIGHT] = {"weight", "SLOTGPU_WEIGHT"},
	[SG_SET_LIMIT] = {"limit", "SLOTGPU_LIMIT"},
	[SG_SET_CLASS] = {"class", "SLOTGPU_CLASS"},
	[SG_SET_GUARD] = {"guard", "SLOTGPU_GUARD"},
	[SG_SET_EXPORT] = {"export", "SLOTGPU_EXPORT"},
};

void sg_settings_read(char *const *env, struct sg_settings *settings)
{
	for (int i = 0; i < SG_SETTING_COUNT; i++)
		settings->value[i] = sg_env_setting(env, sg_setting_names[i].variable);
}
