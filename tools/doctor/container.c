#include "container.h"

#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "files.h"
#include "util/cli.h"

#define LENT "/host-rocm"

const char *sg_container_prefix(void)
{
	if (sg_env_setting(environ, "APPTAINER_CONTAINER"))
		return "APPTAINER";
	if (sg_env_setting(environ, "SINGULARITY_CONTAINER"))
		return "SINGULARITY";
	return access("/.singularity.d", F_OK) == 0 ? "APPTAINER" : NULL;
}

/* Says where the next lines belong, and returns how their variables start. */
static const char *fix_from_outside(json_t *finding)
{
	sg_fix(finding, "# Set this outside the container, then start it again as before.");
	return sg_container_prefix() ?: "APPTAINER";
}

void sg_fix_by_setting_container_path(json_t *finding, const char *library_path)
{
	sg_fix(finding, "export %sENV_LD_LIBRARY_PATH=%s", fix_from_outside(finding),
	       sg_phrase_quoted(library_path));
}

void sg_fix_by_binding(json_t *finding, const char *paths)
{
	const char *prefix = fix_from_outside(finding);
	const char *options = "";

	sg_fix(finding, "export %s_BIND=%s${%s_BIND:+,$%s_BIND}", prefix, sg_phrase_quoted(paths),
	       prefix, prefix);
	if (sg_container_prefix())
		return;
	SG_EACH_PART(path, paths, ",")
		options = sg_skip_prefix(path, "/dev/")
		                  ? sg_phrase("%s --device %s", options, path)
		                  : sg_phrase("%s -v %s:%s", options, path, path);
	sg_fix(finding, "# That is for Apptainer. Docker and Podman take:%s", options);
}

void sg_fix_by_passing_nvidia(json_t *finding)
{
	sg_fix(finding, "export %s_NV=1", fix_from_outside(finding));
	if (!sg_container_prefix())
		sg_fix(finding,
		       "# That is for Apptainer. Docker takes --gpus all, and Podman --device nvidia.com/gpu=all.");
}

/*
 * The host's own loader lists the files, so the same lines serve wherever they were printed. They
 * get a directory of their own, since Apptainer refuses a name that --rocm binds as well.
 */
void sg_fix_by_lending_rocm(json_t *finding, const char *library_path)
{
	const char *prefix = fix_from_outside(finding);

	sg_fix(finding,
	       "rocm='libamdhip64.so.7 libamdhip64.so.6 libamdhip64.so.5 libamd_comgr.so.3 libamd_comgr.so.2'");
	sg_fix(finding,
	       "binds=$(LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=$rocm /bin/true 2>/dev/null | awk '$3 ~ /^\\// &&");
	sg_fix(finding, "    $1 !~ /^lib(c|m|dl|rt|pthread)\\.so/ { print $3 \":" LENT
	                "/\" $1 }' | paste -s -d ,)");
	sg_fix(finding, "export %s_BIND=\"$binds${%s_BIND:+,$%s_BIND}\"", prefix, prefix, prefix);
	sg_fix(finding, "export %sENV_LD_LIBRARY_PATH=%s", prefix,
	       sg_phrase_quoted(sg_phrase_join(LENT, ":", library_path ?: "")));
}

const char *sg_container_library_list(const char *flag)
{
	static const char *const programs[] = {"apptainer", "singularity"};

	for (size_t i = 0; i < SG_COUNT(programs); i++) {
		const char *prefix = sg_installation_prefix(programs[i]);

		if (!prefix)
			continue;

		const char *path =
			sg_phrase("%s/etc/%s/%sliblist.conf",
		                  strcmp(prefix, "/usr") == 0 ? "" : prefix, programs[i], flag);

		if (access(path, R_OK) == 0)
			return path;
	}
	return NULL;
}

struct sg_strings sg_container_listed_libraries(const char *path)
{
	SG_AUTO_FREE char *text = path ? sg_read_file(path, NULL) : NULL;
	struct sg_strings names = {0};
	char *rest = text;

	for (char *line; (line = sg_strsep(&rest, "\n"));)
		if (sg_skip_prefix(line = sg_trim(line), "lib") && strstr(line, ".so"))
			SG_APPEND(&names, sg_text("%s", line));
	return names;
}
