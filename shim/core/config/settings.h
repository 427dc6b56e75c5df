/* The options of `slotgpu run` that have a twin variable for use with a bare LD_PRELOAD. */
#pragma once

enum sg_setting {
	/* Inside a job, any of these starts a job of its own. */
	SG_SET_SLOT,
	SG_SET_GPUS,
	SG_SET_JOB,
	SG_SET_MEMORY, /* this and the next three are in the order of SG_LIMIT_KEYS */
	SG_SET_WEIGHT,
	SG_SET_LIMIT,
	SG_SET_CLASS,

	/* These override the policy's key of the same name. */
	SG_SET_GUARD,
	SG_SET_EXPORT,

	SG_SETTING_COUNT,
	SG_FIRST_POLICY_SETTING = SG_SET_GUARD,
};

extern const struct sg_setting_names {
	char option[12], variable[20];
} sg_setting_names[SG_SETTING_COUNT];

/* NULL where a setting is not given. */
struct sg_settings {
	const char *value[SG_SETTING_COUNT];
};

void sg_settings_read(char *const *env, struct sg_settings *settings);
