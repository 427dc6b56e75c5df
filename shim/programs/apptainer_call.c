/* What a command line of Apptainer or Singularity asks for. */
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/vendor.h"
#include "programs/programs.h"

static const struct flag {
	char name[12], variable[12], letter;
	unsigned effects;
} flags[] = {
	{"contain", "CONTAIN", 'c', SG_OWN_DEV},
	{"containall", "CONTAINALL", 'C', SG_OWN_DEV | SG_CLEANS_ENV},
	{"compat", "COMPAT", 0, SG_OWN_DEV | SG_CLEANS_ENV},
	{"cleanenv", "CLEANENV", 'e', SG_CLEANS_ENV},
	{"nv", "NV", 0, SG_PASSES_FILES << SG_NVIDIA},
	{"rocm", "ROCM", 0, SG_PASSES_FILES << SG_AMD},
	{"writable", "WRITABLE", 'w', SG_WRITABLE},
};

/* `words` has a space on both sides of each. */
static bool is_one_of(const char *word, const char *words)
{
	char spaced[40];

	return SG_FORMAT(spaced, " %s ", word) && strstr(words, spaced);
}

/* An unknown flag is assumed to take a value. At worst, we read one word past the flags. */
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

static void read_variables(char *const *env, unsigned *effects)
{
	char name[32];

	for (const struct flag *flag = flags; flag < flags + SG_COUNT(flags); flag++) {
		SG_FORMAT(name, "APPTAINER_%s", flag->variable);

		const char *value = sg_env_setting(env, name);

		SG_FORMAT(name, "SINGULARITY_%s", flag->variable);
		value = value ?: sg_env_setting(env, name);
		if (value && strchr("1tT", *value))
			*effects |= flag->effects;
	}
}

unsigned sg_apptainer_call_read(char *const *arguments, char *const *env)
{
	unsigned effects = SG_STARTS_CONTAINER;

	/* Global flags come first, and the loader's own words if that was run by hand. */
	while (*arguments && !is_one_of(*arguments, " build exec run shell start "))
		arguments++;
	if (!*arguments || strcmp(*arguments, "build") == 0)
		return 0;
	read_variables(env, &effects);

	/* The flags end at the image. */
	for (arguments++; *arguments && **arguments == '-'; arguments++)
		if (read_flag(*arguments, &effects) && arguments[1])
			arguments++;
	return effects;
}
