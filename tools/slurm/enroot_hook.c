/*
 * pyxis moves a task into its container before Slurm runs the TaskProlog. Our program may not run
 * in that image, and finds nothing of Slurm's there. So it runs here, as enroot builds the
 * container, and a shell script takes its place inside.
 */
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/config/map.h"
#include "core/scheduler/slurm.h"
#include "core/setup/allocation.h"
#include "core/state/state.h"
#include "slurm/scripts.h"
#include "util/cli.h"
#include "util/preload.h"

/* It needs no program but the shell, which pyxis needs too. */
#define STAND_IN_START                                                           \
	"#!/bin/sh\n"                                                            \
	"library='%s'\n"                                                         \
	"case :${LD_PRELOAD-}: in\n"                                             \
	"*:\"$library\":*) ;;\n"                                                 \
	"*) echo \"export LD_PRELOAD=$library${LD_PRELOAD:+:$LD_PRELOAD}\" ;;\n" \
	"esac\n"                                                                 \
	"while read -r line; do echo \"$line\"; done <<'END'\n"
#define STAND_IN_END "END\n"

/* enroot reads its mounts as an fstab. */
static void put_path(FILE *mounts, const char *path)
{
	for (; *path; path++)
		fprintf(mounts, sg_is_space(*path) || *path == '\\' ? "\\%03o" : "%c", *path);
	fputc(' ', mounts);
}

static void add_mount(FILE *mounts, const char *source, const char *target, const char *access_mode)
{
	if (access(source, F_OK) != 0)
		return;
	put_path(mounts, source);
	put_path(mounts, target);
	fprintf(mounts, "none x-create=auto,bind,%s,nosuid,nodev,private\n", access_mode);
}

static void add_directory_of(FILE *mounts, const char *file, const char *access_mode)
{
	SG_AUTO_FREE char *copy = sg_or_die(strdup(file));
	const char *directory = dirname(copy);

	add_mount(mounts, directory, directory, access_mode);
}

/* `path` gets a file in enroot's own directory, which only this container sees. */
static bool write_stand_in(const char *library, const char *mounts_path, char path[PATH_MAX])
{
	FILE *script =
		sg_format(path, PATH_MAX, "%s.slotgpu", mounts_path) ? fopen(path, "we") : NULL;

	if (!script)
		return false;
	fprintf(script, STAND_IN_START, library);
	sg_slurm_prepare_step(script);
	fputs(STAND_IN_END, script);
	return fchmod(fileno(script), 0755) == 0 && fclose(script) == 0;
}

static void add_task(FILE *mounts, const char *mounts_path, const char *library)
{
	char script[PATH_MAX], prolog[PATH_MAX], path[PATH_MAX];
	struct sg_error unused;

	if (sg_preload_find_beside("slotgpu-prolog", prolog, &unused) &&
	    write_stand_in(library, mounts_path, script))
		add_mount(mounts, script, prolog, "ro");

	const char *job = sg_env_setting(environ, SG_COMPONENT_VARIABLE)
	                          ?: sg_env_get(environ, "SLURM_JOB_ID");

	add_mount(mounts, sg_policy_path(environ), sg_policy_path(environ), "ro");
	add_mount(mounts, sg_map_path(environ), sg_map_path(environ), "ro");
	if (sg_allocation_map(environ, job ?: "", path))
		add_directory_of(mounts, path, "rw");
	else if (sg_state_path(SG_STATE_NODE, environ, path))
		add_mount(mounts, path, path, "rw");
}

/* A container that a job starts by itself begins with the image's variables alone. */
static void add_child(FILE *mounts, const char *library, const char *text)
{
	const char *path = sg_env_setting(environ, "ENROOT_ENVIRON");
	FILE *variables = path ? fopen(path, "ae") : NULL;
	struct sg_marker marker;

	if (!variables)
		return;
	fprintf(variables, "LD_PRELOAD=%s\n" SG_MARKER_VARIABLE "=%s\n", library, text);
	fclose(variables);
	if (sg_marker_decode(&marker, text))
		for (int i = 0; i < marker.ledger_count; i++)
			add_directory_of(mounts, marker.ledgers[i], "rw");
	sg_marker_free(&marker);
}

void sg_slurm_enroot_hook(void)
{
	const char *mounts_path = sg_env_setting(environ, "ENROOT_MOUNTS");
	const char *marker = sg_env_setting(environ, SG_MARKER_VARIABLE);
	FILE *mounts = mounts_path ? fopen(mounts_path, "ae") : NULL;
	char library[PATH_MAX];
	struct sg_error error;

	if (!mounts) {
		sg_complain(
			"--enroot is for a hook of enroot's; see `slotgpu slurm config --help`");
		return;
	}
	if (!sg_preload_find(library, &error))
		sg_complain("%s", error.text);
	else if (sg_env_get(environ, "PYXIS_RUNTIME_PATH") ||
	         (!marker && sg_env_get(environ, "SLURM_STEP_ID")))
		add_task(mounts, mounts_path, library);
	else if (marker)
		add_child(mounts, library, marker);
	fclose(mounts);
}
