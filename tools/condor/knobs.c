#include "condor/knobs.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "core/scheduler/ad.h"
#include "util/cli.h"

#define NOT_FOUND 127 /* the shell's status */
#define OF_INTEREST                                                                           \
	"'GPU|SLOT|START|WRAPPER|JOB_ENVIRONMENT|SSHD_ARGS|MODIFY_REQUEST|CONSUMPTION_POLICY" \
	"|^(SBIN|MEMORY|DETECTED_MEMORY|FULL_HOSTNAME)$'"

/* A job and our cron job are told where the tools are. Elsewhere they are on PATH. */
static char *run(const char *prefix, const char *tool, const char *arguments, int *status)
{
	SG_AUTO_FREE char *command =
		sg_text("PATH=\"${_CONDOR_BIN:+$_CONDOR_BIN:/usr/bin:/bin:}$PATH\"; "
	                "timeout 10 %s \"$(command -v %s || echo %s)\" %s 2>&1 </dev/null",
	                prefix, tool, tool, arguments);
	FILE *answer = sg_or_die(popen(command, "re"));
	char *text = NULL;
	size_t size = 0;
	bool has_text = getdelim(&text, &size, '\0', answer) > 0;
	int result = pclose(answer);

	if (status)
		*status = WIFEXITED(result) ? WEXITSTATUS(result) : 1;
	if (has_text)
		return text;
	free(text);
	return sg_text("%s", "");
}

char *sg_knobs_run_tool(const char *tool, const char *arguments, int *status)
{
	return run("", tool, arguments, status);
}

/* A value may have several lines, with or without `@=TAG` and `@TAG` around. Tabs join them. */
static char *join_lines(const char *dump)
{
	struct sg_buffer knobs = {0};

	SG_EACH_PART(line, dump, "\n") {
		int length = (int)strcspn(line, " \t");
		bool has_lines = sg_skip_prefix(line + length, " @=");

		if (length && (has_lines || sg_skip_prefix(line + length, " = ")))
			sg_buffer_add(&knobs, "\n%.*s%s", length, line,
			              has_lines ? " = " : line + length);
		else if (*line && *line != '#' && *line != '@')
			sg_buffer_add(&knobs, "\t%s", sg_trim(line));
	}
	return sg_or_die(sg_buffer_take(&knobs));
}

char *sg_knobs_read(enum sg_knobs_view view, struct sg_error *error)
{
	static const char *const prefixes[] = {
		[SG_KNOBS_IN_FORCE] = "",
		[SG_KNOBS_OF_SITE] = "env CONDOR_WITHOUT_SLOTGPU=true",
		[SG_KNOBS_FROM_JOB] = "env -i",
	};
	int status;
	SG_AUTO_FREE char *answer =
		run(prefixes[view], "condor_config_val", "-dump -expand " OF_INTEREST, &status);

	if (status == NOT_FOUND || status == 0)
		return join_lines(status == 0 ? answer : "");
	for (char *c = answer; (c = strchr(c, '\n'));)
		*c = ' ';
	sg_error_set(error, "HTCondor cannot read its configuration: %s", sg_trim(answer));
	return NULL;
}

char *sg_knobs_get(const char *knobs, const char *daemon, const char *name)
{
	SG_AUTO_FREE char *own = sg_text("%s.%s", daemon, name);

	return sg_ad_get(knobs, own) ?: sg_ad_get(knobs, name) ?: sg_text("%s", "");
}

bool sg_knobs_have(const char *knobs, const char *name)
{
	SG_AUTO_FREE char *value = sg_knobs_get(knobs, "STARTD", name);

	return *value;
}

bool sg_knobs_is_true(const char *knobs, const char *name, bool otherwise)
{
	SG_AUTO_FREE char *value = sg_knobs_get(knobs, "STARTD", name);

	return *value ? sg_same_word(value, "true") || strcmp(value, "1") == 0 : otherwise;
}

char *sg_knobs_start_names(const char *knobs)
{
	struct sg_buffer names = {0};

	sg_buffer_add(&names, "START");
	SG_EACH_PART(line, knobs, "\n") {
		line[strcspn(line, " ")] = '\0';
		if (sg_same_word(line, "STARTD.START") ||
		    (fnmatch("SLOT_TYPE_[0-9]*_START", line, FNM_CASEFOLD) == 0 &&
		     sg_knobs_have(knobs, line)))
			sg_buffer_add(&names, " %s", line);
	}
	return sg_or_die(sg_buffer_take(&names));
}

char *sg_knobs_origin(const char *daemon, const char *name)
{
	static const char label[] = "# at: ";
	SG_AUTO_FREE char *arguments = sg_text("-subsystem %s -verbose %s", daemon, name);
	SG_AUTO_FREE char *answer = sg_knobs_run_tool("condor_config_val", arguments, NULL);
	const char *found = strstr(answer, label);
	const char *place = found ? found + strlen(label) : "HTCondor's configuration";

	return sg_text("%.*s", (int)strcspn(place, "\n"), place);
}
