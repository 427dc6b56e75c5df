#include "programs/apptainer_call.h"

#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

enum effect { OWN_DEV = 1, CLEAN = 2, NV = 4, ROCM = 8, WRITABLE = 16 };

static const struct flag {
	char name[12], variable[12], letter;
	unsigned effects;
} flags[] = {
	{"contain", "CONTAIN", 'c', OWN_DEV},
	{"containall", "CONTAINALL", 'C', OWN_DEV | CLEAN},
	{"compat", "COMPAT", 0, OWN_DEV | CLEAN},
	{"cleanenv", "CLEANENV", 'e', CLEAN},
	{"nv", "NV", 0, NV},
	{"rocm", "ROCM", 0, ROCM},
	{"writable", "WRITABLE", 'w', WRITABLE},
};

/* `words` has a space on both sides of each. */
static bool is_one_of(const char *word, const char *words)
{
	char spaced[40];

	return SG_FORMAT(spaced, " %s ", word) && strstr(words, spaced);
}

/* A flag that we do not know may take a value. If it does not, we read one word too far. */
static bool takes_value(const char *name)
{
	if (strchr(name, '=') ||
	    ((sg_skip_prefix(name, "no-") || sg_skip_prefix(name, "ignore-")) &&
	     strcmp(name, "no-mount") != 0))
		return false;
	return !is_one_of(
		name,
		" allow-setuid cleanenv compat contain containall disable-cache fakeroot ipc keep-privs "
		"net nv nvccli oci pid rocm sharens underlay unsquash userns uts writable writable-tmpfs ");
}

/* Returns whether the next word is the value of this one. */
static bool read_flag(const char *word, unsigned *effects)
{
	const char *name = sg_skip_prefix(word, "--");
	size_t letters = name ? 0 : strcspn(word, "BHSWos");

	for (const struct flag *flag = flags; flag < flags + SG_COUNT(flags); flag++) {
		const char *rest = name ? sg_skip_prefix(name, flag->name) : NULL;

		if ((rest && (!*rest || strcmp(rest, "=true") == 0)) ||
		    (flag->letter && memchr(word, flag->letter, letters)))
			*effects |= flag->effects;
	}
	return name ? takes_value(name) : word[letters] && !word[letters + 1];
}

static unsigned read_variables(char *const *env)
{
	unsigned effects = 0;
	char name[32];

	for (const struct flag *flag = flags; flag < flags + SG_COUNT(flags); flag++) {
		SG_FORMAT(name, "APPTAINER_%s", flag->variable);

		const char *value = sg_env_setting(env, name);

		SG_FORMAT(name, "SINGULARITY_%s", flag->variable);
		value = value ?: sg_env_setting(env, name);
		if (value && strchr("1tT", *value))
			effects |= flag->effects;
	}
	return effects;
}

struct sg_apptainer_call sg_apptainer_call_read(char *const *arguments, char *const *env)
{
	unsigned effects = read_variables(env);

	/*
	 * Before the command come global flags, and the loader's own words if it was run by hand.
	 */
	while (*arguments && (!is_one_of(*arguments, " build exec run shell start ")))
		arguments++;

	bool starts_container = *arguments && strcmp(*arguments, "build") != 0;

	/* The flags end at the image. */
	for (arguments += starts_container; starts_container && *arguments && **arguments == '-';
	     arguments++)
		if (read_flag(*arguments, &effects) && arguments[1])
			arguments++;
	return (struct sg_apptainer_call){starts_container, effects & OWN_DEV, effects & CLEAN,
	                                  effects & NV,     effects & ROCM,    effects & WRITABLE};
}
