/* What a command line of Apptainer or Singularity asks for. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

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

/* The options of exec, run, shell, test and instance start in Apptainer 1.5 and SingularityCE 4.5.
 */
static const char with_value[] =
	" add-caps app apply-cgroups authfile bind blkio-weight blkio-weight-device cdi-dirs containlibs "
	"cpu-shares cpus cpuset-cpus cpuset-mems cwd data device dmtcp-launch dmtcp-restart dns docker-host "
	"docker-password docker-username drop-caps env env-file fusemount home hostname memory "
	"memory-reservation memory-swap mount netns-path network network-args no-env no-mount overlay "
	"pem-path pid-file pids-limit proot pwd runscript-timeout scratch security shell tmpdir workdir ";
static const char without_value[] =
	" allow-setuid boot cleanenv compat compat32 contain containall disable-cache docker-login fakeroot "
	"ignore-fakeroot-command ignore-subuid ignore-userns intel-hpu ipc keep-layers keep-privs net "
	"no-compat no-eval no-home no-https no-init no-nv no-oci no-pid no-privs no-rocm no-setgroups "
	"no-tmp-sandbox no-umask nohttps nv nvccli oci oom-kill-disable passphrase pid rocm sharens sif-fuse "
	"tmp-sandbox underlay unsquash userns uts writable writable-tmpfs ";

static bool looks_like_image(const char *word)
{
	const char *suffix = strrchr(word, '.');
	char path[PATH_MAX];

	return strstr(word, "://") ||
	       (suffix && is_one_of(suffix, " .img .sif .simg .sqfs .sqsh ")) ||
	       (SG_FORMAT(path, "%s/.singularity.d", word) && access(path, F_OK) == 0);
}

/* An option that is newer than the lists is judged by the word after it. */
static bool takes_value(const char *name, const char *next)
{
	if (strchr(name, '=') || is_one_of(name, without_value))
		return false;
	return is_one_of(name, with_value) || (*next != '-' && !looks_like_image(next));
}

/* As Go reads a boolean. */
static bool is_true(const char *value)
{
	return value && *value && strchr("1tT", *value);
}

/* Whether an option is turned on, given what follows its name. */
static bool is_on(const char *rest)
{
	return rest && (!*rest || is_true(sg_skip_prefix(rest, "=")));
}

/* Returns whether `next`, which may be NULL, is the value of this word. */
static bool read_flag(const char *word, const char *next, unsigned *effects)
{
	const char *name = sg_skip_prefix(word, "--");
	size_t letters = name ? 0 : strcspn(word, "BHSWos=");

	for (const struct flag *flag = flags; flag < flags + SG_COUNT(flags); flag++) {
		const char *letter = flag->letter ? memchr(word, flag->letter, letters) : NULL;

		if ((name && is_on(sg_skip_prefix(name, flag->name))) ||
		    (letter && (letter[1] != '=' || is_on(letter + 1))))
			*effects |= flag->effects;
	}
	return next && (name ? takes_value(name, next) : word[letters] && !word[letters + 1]);
}

static void read_variables(char *const *env, unsigned *effects)
{
	char name[32];

	for (const struct flag *flag = flags; flag < flags + SG_COUNT(flags); flag++) {
		SG_FORMAT(name, "APPTAINER_%s", flag->variable);

		const char *value = sg_env_setting(env, name);

		SG_FORMAT(name, "SINGULARITY_%s", flag->variable);
		if (is_true(value ?: sg_env_setting(env, name)))
			*effects |= flag->effects;
	}
}

struct sg_apptainer_call sg_apptainer_call_read(char **arguments, char *const *env)
{
	struct sg_apptainer_call call = {.effects = SG_STARTS_CONTAINER};

	/* Global flags come first, and the loader's own words if that was run by hand. */
	while (*arguments && !is_one_of(*arguments, " build exec run shell start test "))
		arguments++;
	if (!*arguments || strcmp(*arguments, "build") == 0)
		return (struct sg_apptainer_call){0};
	read_variables(env, &call.effects);
	call.options = ++arguments;

	/* The flags end at the image. */
	for (; *arguments && **arguments == '-' && strcmp(*arguments, "--") != 0; arguments++)
		if (read_flag(*arguments, arguments[1], &call.effects))
			arguments++;
	call.options_end = arguments;
	return call;
}
