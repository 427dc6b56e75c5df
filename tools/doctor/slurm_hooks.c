/* Whether slurm.conf runs our prolog in each of its three roles, by itself or from a script. */
#include <glob.h>
#include <unistd.h>

#include "files.h"
#include "slurm/conf_file.h"
#include "state.h"

#define PROGRAM "slotgpu-prolog"
#define DEEPEST_CALL 3 /* a script, a directory of scripts, and one that those call */

/* One of the keys TaskProlog, Prolog and Epilog. */
struct slurm_hook {
	const char *key;
	const struct sg_slurm_file *slurm_conf;
	const char *caller;     /* the file by which it runs our program, or NULL */
	const char *broken;     /* why that cannot be run, or NULL */
	const char *unreadable; /* why a script could not be looked into, or NULL */
};

/* ---- Looking for our program ---- */

static void search_files(struct slurm_hook *hook, const char *pattern, int depth);

static bool is_ours(const char *path)
{
	return strcmp(basename(path), PROGRAM) == 0 ||
	       strcmp(basename(sg_real_path(path)), PROGRAM) == 0;
}

/* Follows only the paths that sound like further scripts, as in run-parts /etc/slurm/prolog.d. */
static void search_line(struct slurm_hook *hook, const char *path, const char *line, int depth)
{
	SG_EACH_PART(word, line, " \t\"'`;&|()=") {
		if (*word == '#')
			return;
		if (strcmp(basename(word), PROGRAM) == 0 ||
		    (strcmp(basename(word), "slotgpu") == 0 && strstr(line, " slurm prolog")))
			hook->caller = path;
		else if (*word == '/' && (strstr(word, "prolog") || strstr(word, "epilog")))
			search_files(hook, word, depth + 1);
	}
}

static void search_file(struct slurm_hook *hook, const char *path, int depth)
{
	struct stat status;

	if (is_ours(path)) {
		hook->caller = path;
	} else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		if (depth) /* Slurm itself runs no directory */
			search_files(hook, sg_phrase("%s/*", path), depth + 1);
	} else if (access(path, R_OK) != 0) {
		if (errno != ENOENT)
			hook->unreadable = sg_phrase("cannot read %s: %m", path);
	} else {
		SG_AUTO_UNMAP struct sg_mapping file = sg_mapping_open(path);
		SG_AUTO_FREE char *text = sg_or_die(strndup(file.bytes, file.size));

		SG_EACH_PART(line, text, "\n")
			search_line(hook, path, line, depth);
	}
}

/* A pattern that matches nothing stands for itself, so that a missing file is seen. */
static void search_files(struct slurm_hook *hook, const char *pattern, int depth)
{
	glob_t found = {0};

	if (depth <= DEEPEST_CALL && glob(pattern, GLOB_ERR | GLOB_NOCHECK, NULL, &found) != 0 &&
	    errno != ENOENT)
		hook->unreadable = sg_phrase("cannot list %s: %m", pattern);
	for (size_t i = 0; i < found.gl_pathc && !hook->caller; i++) {
		const char *path = sg_phrase("%s", found.gl_pathv[i]);
		struct stat status;

		search_file(hook, path, depth);
		if (depth || !hook->caller)
			continue;
		if (stat(path, &status) != 0)
			hook->broken = sg_phrase("%s=%s: %m", hook->key, path);
		else if (!(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
			hook->broken = sg_phrase("%s=%s is not executable", hook->key, path);
	}
	globfree(&found);
}

static void search_value(struct slurm_hook *hook, const char *value)
{
	SG_AUTO_FREE char *pattern = value ? sg_slurm_file_locate(hook->slurm_conf, value) : NULL;

	if (pattern)
		search_files(hook, pattern, 0);
}

/* Slurm runs every Prolog and Epilog, but only the last TaskProlog. */
static struct slurm_hook find_hook(const struct sg_slurm_file *slurm_conf, const char *key,
                                   bool takes_several)
{
	struct slurm_hook hook = {.key = key, .slurm_conf = slurm_conf};

	if (takes_several)
		SG_EACH_SLURM_LINE(line, slurm_conf)
			search_value(&hook, sg_slurm_line_starts(line, key));
	else
		search_value(&hook, sg_slurm_file_value(slurm_conf, key));
	return hook;
}

/* ---- Findings ---- */

/* Shows the key's lines, as the one that counts may not be the one that the admin thinks of. */
static void explain(json_t *finding, const struct sg_slurm_file *slurm_conf, const char *key,
                    bool takes_several)
{
	int count = 0;

	SG_EACH_SLURM_LINE(line, slurm_conf) {
		if (sg_slurm_line_starts(line, key)) {
			sg_evidence(finding, "%s:%d has %s=%s", line->path, line->number, key,
			            line->pairs[0].value);
			count++;
		}
	}
	if (!count)
		sg_evidence(finding, "slurm.conf has no %s", key);
	if (count > 1 && !takes_several)
		sg_evidence(finding, "of those, only the last counts");
	sg_fix(finding, "# The first prints the lines for slurm.conf, the second applies them.");
	sg_fix(finding, "slotgpu slurm config");
	sg_fix(finding, "sudo scontrol reconfigure");
}

/* Every flag but Serial implies Alloc. */
static bool runs_at_allocation(const struct sg_slurm_file *slurm_conf)
{
	SG_EACH_PART(flag, sg_slurm_file_value(slurm_conf, "PrologFlags") ?: "", ",")
		SG_EACH_PART(known,
		             "Alloc Contain DeferBatch ForceRequeueOnFail NoHold RunInJob X11", " ")
			if (sg_same_word(flag, known))
				return true;
	return false;
}

static void check_roles(struct sg_diagnosis *out, const struct sg_slurm_file *slurm_conf,
                        bool has_task_prolog, bool has_prolog, bool has_epilog)
{
	if (!has_task_prolog && !has_prolog)
		explain(sg_diagnose(
				out, SG_NOTE, "slurm-not-set-up",
				"Slurm does not run slotgpu, so its jobs are neither confined nor recorded"),
		        slurm_conf, "TaskProlog", false);
	else if (!has_task_prolog)
		explain(sg_diagnose(out, SG_FAULT, "slurm-no-task-prolog",
		                    "Slurm's TaskProlog does not run " PROGRAM
		                    ", so jobs are not confined, and their use is not seen"),
		        slurm_conf, "TaskProlog", false);
	else if (!has_prolog)
		explain(sg_diagnose(out, SG_NOTE, "slurm-no-prolog",
		                    "Slurm's Prolog does not run " PROGRAM
		                    ", so idle allocations are not recorded"),
		        slurm_conf, "Prolog", true);
	if (has_prolog && !has_epilog)
		explain(sg_diagnose(
				out, SG_FAULT, "slurm-no-epilog",
				"Slurm's Prolog opens each job's record, and no Epilog runs " PROGRAM
				" to close it"),
		        slurm_conf, "Epilog", true);
	if (has_prolog && !runs_at_allocation(slurm_conf))
		explain(sg_diagnose(
				out, SG_NOTE, "slurm-no-alloc",
				"PrologFlags lacks Alloc, so an allocation is recorded only from its first step on this node"),
		        slurm_conf, "PrologFlags", false);
}

/* Returns whether it is known if the hook runs our program. */
static bool check_hook(struct sg_diagnosis *out, const struct slurm_hook *hook)
{
	json_t *finding;

	if (hook->broken) {
		finding = sg_diagnose(out, SG_FAULT, "slurm-script-broken",
		                      "Slurm cannot run its %s, so jobs fail on this node",
		                      hook->key);
		sg_evidence(finding, "%s", hook->broken);
		sg_fix(finding, "# Make it executable, or take the path that this prints.");
		sg_fix(finding, "slotgpu slurm config");
	}
	if (hook->caller || !hook->unreadable)
		return true;
	finding = sg_diagnose(out, SG_NOTE, "slurm-script-unread",
	                      "it is not known whether Slurm's %s runs " PROGRAM, hook->key);
	sg_evidence(finding, "%s", hook->unreadable);
	sg_fix(finding, "sudo slotgpu doctor");
	return false;
}

bool sg_check_slurm_hooks(struct sg_diagnosis *out, const struct sg_slurm_file *slurm_conf)
{
	struct slurm_hook task_prolog = find_hook(slurm_conf, "TaskProlog", false);
	struct slurm_hook prolog = find_hook(slurm_conf, "Prolog", true);
	struct slurm_hook epilog = find_hook(slurm_conf, "Epilog", true);

	if (check_hook(out, &task_prolog) && check_hook(out, &prolog) && check_hook(out, &epilog))
		check_roles(out, slurm_conf, task_prolog.caller, prolog.caller, epilog.caller);
	return task_prolog.caller;
}
