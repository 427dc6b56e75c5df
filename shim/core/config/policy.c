#include "core/config/policy.h"

#include <inttypes.h>
#include <pwd.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "core/base/choices.h"
#include "core/base/ini.h"
#include "core/base/system.h"
#include "core/base/text.h"

#define MODE_WORDS "enforce", "observe", "off"

const char *const sg_mode_words[] = {MODE_WORDS, NULL};

#define LONGEST_WAIT_SECONDS 1000000

static bool parse_seconds(const char *text, uint64_t *seconds, struct sg_error *error)
{
	const char *rest = sg_scan_number(text, seconds);

	rest = rest ? rest + strspn(rest, " ") : NULL;
	return (rest && (!*rest || sg_same_word(rest, "s")) && *seconds <= LONGEST_WAIT_SECONDS) ||
	       SG_FAIL(error, "'%.64s' is not a time; use whole seconds from 0 to %d", text,
	               LONGEST_WAIT_SECONDS);
}

#define LONGEST_IDLE_DAYS 10000

static bool parse_duration(const char *text, uint64_t *seconds, struct sg_error *error)
{
	static const char units[] = "smhd";
	static const uint32_t lengths[] = {1, 60, 3600, 86400};
	const char *rest = sg_scan_number(text, seconds);

	rest = rest ? rest + strspn(rest, " ") : NULL;

	/* A bare 10 could be meant as seconds or as minutes. */
	const char *unit = rest && *rest && !rest[1] ? strchr(units, sg_lower(*rest)) : NULL;

	if (!unit && (!rest || *rest || *seconds))
		return SG_FAIL(error, "'%.64s' is not a duration; write never, 90s, 10m, 2h or 7d",
		               text);
	*seconds = unit ? sg_times(*seconds, lengths[unit - units]) : 0;
	return *seconds <= LONGEST_IDLE_DAYS * UINT64_C(86400) ||
	       SG_FAIL(error, "%.64s is longer than %dd", text, LONGEST_IDLE_DAYS);
}

/* A key, its field, and its words; or for an amount, its parser, unit and word for none. */
#define KEYS(CHOICE, AMOUNT)                                                   \
	CHOICE("mode", mode, MODE_WORDS)                                       \
	CHOICE("guard", guard, "error", "fold", "abort")                       \
	CHOICE("export", export, "auto", "uuids", "indices")                   \
	CHOICE("when_full", when_full, "fail", "wait")                         \
	CHOICE("turns", turns, "auto", "always", "never")                      \
	CHOICE("amd_share", amd_share, "turns", "cu_mask")                     \
	CHOICE("amd_fence", amd_fence, "on", "off")                            \
	CHOICE("shard_cap", shard_cap, "on", "off")                            \
	CHOICE("local_cpus", local_cpus, "off", "on")                          \
	CHOICE("summary", summary, "off", "on")                                \
	AMOUNT("full_wait", full_wait_seconds, parse_seconds, 's', "auto")     \
	AMOUNT("park_after", park_after_seconds, parse_duration, 's', "never") \
	AMOUNT("context_memory", context_bytes, sg_size_parse, 'B', "auto")

#define NAME(name, ...) name,
#define CHOICE(key, field, ...) \
	{.offset = offsetof(struct sg_policy, field), .name = key, .words = {__VA_ARGS__}},
#define AMOUNT(key, field, parser, letter, word)      \
	{.offset = offsetof(struct sg_policy, field), \
	 .name = key,                                 \
	 .parse = parser,                             \
	 .unit = letter,                              \
	 .words = {word}},

/* The words are arrays, since the loader would relocate each pointer in every process. */
static const struct policy_key {
	size_t offset;
	char name[16], words[3][8];
	bool (*parse)(const char *text, uint64_t *value, struct sg_error *error);
	char unit;
} keys[] = {KEYS(CHOICE, AMOUNT)};

const char *sg_policy_key(int key)
{
	return key < (int)SG_COUNT(keys) ? keys[key].name : NULL;
}

enum { KIND_USER, KIND_PARTITION, KIND_QOS };

struct policy_reader {
	struct sg_policy *policy;
	struct sg_policy_subject subject;
	char account[256];
	bool section_applies;
};

static bool set(struct sg_policy *policy, int key, const char *value, struct sg_error *error)
{
	void *field = (char *)policy + keys[key].offset;

	if (keys[key].parse) {
		struct sg_amount *amount = field;

		amount->is_set = !sg_same_word(value, keys[key].words[0]);
		return !amount->is_set || keys[key].parse(value, &amount->value, error);
	}

	const char *words[SG_COUNT(keys[key].words) + 1] = {0};

	for (size_t i = 0; i + 1 < SG_COUNT(words) && *keys[key].words[i]; i++)
		words[i] = keys[key].words[i];

	int choice = sg_choose(keys[key].name, value, words, error);

	if (choice >= 0)
		*(unsigned *)field = (unsigned)choice;
	return choice >= 0;
}

bool sg_policy_get(const struct sg_policy *policy, int key, char *text, size_t size)
{
	const void *field = (const char *)policy + keys[key].offset;
	const struct sg_amount *amount = field;
	const unsigned *choice = field;

	if (keys[key].parse)
		return amount->is_set &&
		       sg_format(text, size, "%" PRIu64 "%c", amount->value, keys[key].unit);
	return *choice && sg_format(text, size, "%s", keys[key].words[*choice]);
}

/* Asked only when a section needs it: the answer may come from a directory server. */
static const char *account_name(struct policy_reader *reader)
{
	struct passwd entry, *found = NULL;
	char strings[4096];

	if (!reader->account[0]) {
		getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found);
		SG_COPY(reader->account, found ? found->pw_name : " ");
	}
	return reader->account;
}

static bool is_this_user(struct policy_reader *reader, const char *name)
{
	int uid;

	if (sg_parse_int(name, &uid))
		return (uid_t)uid == geteuid();
	return strcmp(name, reader->subject.user ?: "") == 0 ||
	       strcmp(name, account_name(reader)) == 0;
}

static bool is_subject(struct policy_reader *reader, int kind, const char *name)
{
	if (kind == KIND_USER)
		return is_this_user(reader, name);

	/* Slurm keeps a QOS's name in small letters, however it was typed. */
	return kind == KIND_QOS ? sg_same_word(name, reader->subject.qos ?: "")
	                        : strcmp(name, reader->subject.partition ?: "") == 0;
}

static bool on_heading(void *context, int kind, char *names, int line, struct sg_error *error)
{
	struct policy_reader *reader = context;

	(void)line, (void)error;
	reader->section_applies = false;
	for (const char *name; !reader->section_applies && (name = sg_strsep(&names, ", \t"));)
		reader->section_applies = *name && is_subject(reader, kind, name);
	return true;
}

static bool on_value(void *context, int kind, int key, char *value, int line,
                     struct sg_error *error)
{
	const struct policy_reader *reader = context;
	struct sg_policy of_others = {0};
	struct sg_policy *policy = reader->section_applies ? reader->policy : &of_others;
	struct sg_limits limit = {0};

	(void)line;
	if (kind == SG_INI_TOP)
		return set(reader->policy, key - 1, value, error);
	if (key >= SG_LIMIT_KEY_COUNT)
		return set(policy, key - SG_LIMIT_KEY_COUNT, value, error);
	if (!sg_limits_parse(&limit, key, value, error))
		return false;
	sg_limits_narrow(&policy->most, &limit);
	return true;
}

/* One that names nobody, such as [general], is taken to be for all. */
static void guess_heading(struct policy_reader *reader, char *text)
{
	int words = 0;

	reader->section_applies = false;
	for (const char *word; (word = sg_strsep(&text, "[]:=, \t"));) {
		words += *word != '\0';
		reader->section_applies |= *word && is_this_user(reader, word);
	}
	reader->section_applies |= words < 2;
}

/* Takes `mode: observe`, `mode off` and a second `mode = observe`. It never turns enforcing on. */
static void guess_mode(struct sg_policy *policy, char *text)
{
	static const char separators[] = "=: \t";
	struct sg_policy asked = {0};
	struct sg_error unused;

	if (!sg_same_word(sg_strsep(&text, separators), "mode") || !text)
		return;
	text += strspn(text, separators);
	if (sg_policy_set(&asked, "mode", sg_strsep(&text, ";, \t"), &unused) &&
	    asked.mode != SG_MODE_ENFORCE)
		policy->mode = asked.mode;
}

/* A site that only observes must not lose jobs to a typo, so the mode is read in spite of one. */
static void on_mistake(void *context, char *text, bool is_heading)
{
	struct policy_reader *reader = context;

	if (is_heading)
		guess_heading(reader, text);
	else if (reader->section_applies)
		guess_mode(reader->policy, text);
}

const char *sg_policy_path(char *const *env)
{
	return sg_env_setting(env, "SLOTGPU_CONFIG") ?: "/etc/slotgpu/slotgpu.conf";
}

bool sg_policy_load(struct sg_policy *policy, const char *path,
                    const struct sg_policy_subject *subject, bool *exists, struct sg_error *error)
{
	const char *const user_keys[] = {SG_LIMIT_KEYS, KEYS(NAME, NAME) NULL};
	const char *const limit_keys[] = {SG_LIMIT_KEYS, NULL};
	const struct sg_ini_format format = {
		.version = 1,
		.kinds = (const char *const[]){"user", "partition", "qos", NULL},
		.top_keys = (const char *const[]){"version", KEYS(NAME, NAME) NULL},
		.kind_keys = (const char *const *const[]){user_keys, limit_keys, limit_keys},
		.on_heading = on_heading,
		.on_value = on_value,
		.on_mistake = on_mistake,
	};
	struct policy_reader reader = {.policy = policy,
	                               .subject =
	                                       subject ? *subject : (struct sg_policy_subject){0},
	                               .section_applies = true};

	*policy = (struct sg_policy){0};
	return sg_ini_load(&format, &reader, path, exists, error);
}

bool sg_policy_set(struct sg_policy *policy, const char *key, const char *value,
                   struct sg_error *error)
{
	int index = sg_choose("key", key, (const char *const[]){KEYS(NAME, NAME) NULL}, error);

	return index >= 0 && set(policy, index, value, error);
}
