#include "loading.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "files.h"
#include "util/cli.h"

#define MOST_EVIDENCE 10

static const char *const comgr_names[] = {"libamd_comgr.so.3", "libamd_comgr.so.2", NULL};

/* What to load: one name, or else all that an API has. */
struct load_request {
	const struct sg_loading *loading;
	const char *name;
	enum sg_api api;
};

const struct sg_loading *sg_loading_here(void)
{
	static struct sg_loading here = {.circumstance = ""};

	here.library_path = sg_env_setting(environ, "LD_LIBRARY_PATH");
	return &here;
}

/* ---- Simulating the loader ---- */

const char *sg_loading_pick(const struct sg_loading *loading, const char *name)
{
	SG_AUTO_CLOSURE struct sg_closure closure = {.root = loading->root,
	                                             .library_path = loading->library_path};
	SG_AUTO_CANDIDATES struct sg_candidates found = sg_closure_candidates(&closure, name);
	const struct sg_candidate *pick = sg_candidates_pick(&found);

	return pick ? sg_phrase("%s", pick->host_path) : NULL;
}

const char *sg_loading_pick_runtime(const struct sg_loading *loading, enum sg_api api)
{
	const char *path = NULL;

	for (const char *const *name = sg_runtimes[api]->libraries; *name && !path; name++)
		path = sg_loading_pick(loading, *name);
	return path;
}

/* Returns whether there is a file of one of those names, usable or not. */
static bool load_first(struct sg_closure *closure, const char *const *names,
                       const struct sg_elf_object **object)
{
	for (; *names; names++) {
		SG_AUTO_CANDIDATES struct sg_candidates found =
			sg_closure_candidates(closure, *names);

		if (found.count) {
			*object = sg_closure_dlopen(closure, *names, NULL);
			return true;
		}
	}
	return false;
}

/*
 * Most releases of HIP load comgr with dlopen. Where there is no HIP, a program may bring its own,
 * which would then load these.
 */
static void load_rest_of_rocm(struct sg_closure *closure, const struct sg_elf_object *hip)
{
	if (!hip) {
		load_first(closure, comgr_names, &hip);
		load_first(closure, (const char *const[]){"libhsa-runtime64.so.1", NULL}, &hip);
		return;
	}
	for (const char *const *name = comgr_names; *name; name++)
		if (!sg_strings_have(&hip->linkage.needed, *name) &&
		    sg_file_contains(hip->host_path, *name))
			sg_closure_dlopen(closure, *name, hip);
}

static struct sg_closure load(const struct load_request *request, const char *library_path)
{
	struct sg_closure closure = {.root = request->loading->root, .library_path = library_path};
	const struct sg_elf_object *object = NULL;

	if (request->name) {
		sg_closure_dlopen(&closure, request->name, NULL);
		return closure;
	}
	load_first(&closure, sg_runtimes[request->api]->libraries, &object);
	if (request->api == SG_API_HIP)
		load_rest_of_rocm(&closure, object);
	return closure;
}

/* ---- Fixes ---- */

static const char *without_directory(const char *library_path, const char *directory)
{
	const char *kept = "";

	SG_EACH_PART(entry, library_path ?: "", ":")
		if (strcmp(sg_real_path(entry), sg_real_path(directory)) != 0)
			kept = sg_phrase_join(kept, ":", entry);
	return kept;
}

static void fix_by_setting(json_t *finding, const struct sg_loading *loading,
                           const char *library_path, bool is_from_outside)
{
	if (is_from_outside || loading->root.directory)
		sg_fix_by_setting_container_path(finding, library_path);
	else if (*library_path)
		sg_fix(finding, "export LD_LIBRARY_PATH=%s", sg_phrase_quoted(library_path));
	else
		sg_fix(finding, "unset LD_LIBRARY_PATH");
}

static bool has_directory(const char *library_path, const char *directory)
{
	return strcmp(without_directory(library_path, directory),
	              without_directory(library_path, "")) != 0;
}

bool sg_fix_by_dropping_directory(json_t *finding, const struct sg_loading *loading,
                                  const char *file)
{
	const char *directory = sg_phrase_directory(file);

	if (!has_directory(loading->library_path, directory))
		return false;
	fix_by_setting(finding, loading, without_directory(loading->library_path, directory),
	               false);
	return true;
}

void sg_fix_by_preferring(json_t *finding, const struct sg_loading *loading, const char *directory)
{
	const char *rest = without_directory(without_directory(loading->library_path, directory),
	                                     SG_BOUND_LIBRARIES);

	fix_by_setting(finding, loading, sg_phrase_join(directory, ":", rest),
	               sg_container_prefix() != NULL);
}

const char *sg_loading_find_elsewhere(const struct sg_loading *loading, const char *name)
{
	static const char *const places[] = {"/opt/rocm/lib",
	                                     "/opt/rocm-*/lib",
	                                     "/opt/amdgpu/lib*",
	                                     "/opt/amdgpu/lib/x86_64-linux-gnu",
	                                     "/usr/lib64/nvidia",
	                                     "/usr/local/nvidia/lib64",
	                                     "/usr/lib/x86_64-linux-gnu/nvidia/current",
	                                     "/run/nvidia/driver/usr/lib/x86_64-linux-gnu",
	                                     "/run/opengl-driver/lib"};
	const char *root = loading->root.directory ?: "", *directory = NULL;

	for (size_t i = 0; i < SG_COUNT(places) && !directory && !strchr(name, '/'); i++) {
		glob_t paths = {0};

		if (glob(sg_phrase("%s%s/%s", root, places[i], name), 0, NULL, &paths) == 0)
			directory = sg_phrase_directory(paths.gl_pathv[paths.gl_pathc - 1] +
			                                strlen(root));
		globfree(&paths);
	}
	return directory;
}

void sg_fix_by_adding_directory(json_t *finding, const struct sg_loading *loading,
                                const char *directory)
{
	fix_by_setting(finding, loading,
	               sg_phrase_join(loading->library_path ?: "", ":", directory), false);
}

/* Adds a fix if everything loads under that search path. */
static bool try_path(json_t *finding, const struct load_request *request, const char *library_path,
                     bool avoids_bound)
{
	SG_AUTO_CLOSURE struct sg_closure closure = load(request, library_path);
	bool works = closure.objects.count && !closure.problems.count;

	/* Apptainer appends the host's libraries to any path, so the image's have to be named. */
	for (size_t i = 0; i < closure.objects.count && avoids_bound; i++) {
		const char *directory = sg_phrase_directory(closure.objects.at[i]->path);

		if (!has_directory(library_path, directory))
			library_path = sg_phrase_join(library_path, ":", directory);
	}
	if (works && avoids_bound)
		sg_fix(finding, "# The image's own libraries work, so put them before the host's.");
	if (works)
		fix_by_setting(finding, request->loading, library_path, avoids_bound);
	return works;
}

/* A fix is offered only if it works in the simulation. */
static bool fix_search_path(json_t *finding, const struct load_request *request,
                            const struct sg_problem *problem)
{
	const char *path = request->loading->library_path ?: "";

	if (problem->kind == SG_MISSING_LIBRARY && problem->needed_by) {
		const char *places[] = {sg_phrase_directory(problem->needed_by->path),
		                        sg_loading_find_elsewhere(request->loading, problem->name)};

		for (size_t i = 0; i < SG_COUNT(places); i++)
			if (places[i] &&
			    try_path(finding, request, sg_phrase_join(path, ":", places[i]), false))
				return true;
	}
	SG_EACH_PART(entry, path, ":")
		if (*entry && try_path(finding, request, without_directory(path, entry),
		                       strcmp(entry, SG_BOUND_LIBRARIES) == 0))
			return true;
	return false;
}

static bool needs_newer_glibc(const struct sg_closure *closure)
{
	for (size_t i = 0; i < closure->problems.count; i++)
		if (sg_skip_prefix(closure->problems.at[i].name, "GLIBC_"))
			return true;
	return false;
}

static void fix(json_t *finding, const struct load_request *request,
                const struct sg_closure *closure)
{
	const struct sg_problem *problem = closure->problems.at;
	bool is_hosts =
		problem->needed_by && sg_skip_prefix(problem->needed_by->path, SG_BOUND_LIBRARIES);

	if (fix_search_path(finding, request, problem))
		return;
	if (needs_newer_glibc(closure)) {
		sg_fix(finding,
		       "# No setting can replace glibc. Use a system or an image with a newer one, or a build");
		sg_fix(finding,
		       "# of the library for the version that this prints where it is to run.");
		sg_fix(finding, "getconf GNU_LIBC_VERSION");
	} else if (is_hosts && !request->name && request->api == SG_API_HIP) {
		sg_fix(finding,
		       "# The image has no ROCm that works, so bring all of the host's. Its libstdc++ alone would");
		sg_fix(finding, "# silence the loader, and leave two releases mixed.");
		sg_fix_by_lending_rocm(finding, request->loading->library_path);
	} else {
		const char *name = problem->lacking ? problem->lacking->path : problem->name;

		sg_fix(finding,
		       "# Install the package that has the file, or a newer release of it. This names the package.");
		name = sg_phrase_quoted(sg_phrase("/%s", basename(name)));
		sg_fix(finding, "dnf provides '*'%s || apt-file search %s", name, name);
	}
}

/* ---- Findings ---- */

static json_t *diagnose(struct sg_diagnosis *out, const struct sg_closure *closure,
                        enum sg_weight weight, const char *subject)
{
	const struct sg_problem *problem = closure->problems.at;

	/* A missing version says the most: the library was built for a newer system. */
	for (size_t i = closure->problems.count; i--;)
		if (closure->problems.at[i].kind == SG_MISSING_VERSION)
			problem = &closure->problems.at[i];
	if (problem->kind == SG_MISSING_VERSION)
		return sg_diagnose(out, weight, "library-version", "%s: %s is not in %s", subject,
		                   problem->name, basename(problem->lacking->path));
	if (problem->kind == SG_MISSING_LIBRARY && problem->needed_by)
		return sg_diagnose(out, weight, "library-dependency",
		                   "%s: it needs %s, which is not found", subject, problem->name);
	return sg_diagnose(out, weight, "library-unusable", "%s: there is no usable %s", subject,
	                   problem->name);
}

static json_t *check(struct sg_diagnosis *out, const struct load_request *request,
                     enum sg_weight weight, const char *title)
{
	SG_AUTO_CLOSURE struct sg_closure closure = load(request, request->loading->library_path);
	json_t *finding = NULL;

	if (closure.problems.count) {
		finding = diagnose(
			out, &closure, weight,
			sg_phrase("%s%s cannot be loaded", request->loading->circumstance, title));
		for (size_t i = 0; i < closure.problems.count && i < MOST_EVIDENCE; i++)
			sg_evidence(finding, "%s", closure.problems.at[i].message.text);
		if (closure.problems.count > MOST_EVIDENCE)
			sg_evidence(finding, "and %zu more",
			            closure.problems.count - MOST_EVIDENCE);
		fix(finding, request, &closure);
	}
	return finding;
}

bool sg_loading_check_runtime(struct sg_diagnosis *out, const struct sg_loading *loading,
                              enum sg_api api)
{
	return check(out, &(struct load_request){loading, NULL, api}, SG_FAULT,
	             api == SG_API_HIP ? "ROCm" : sg_runtimes[api]->title) != NULL;
}

json_t *sg_loading_check(struct sg_diagnosis *out, const struct sg_loading *loading,
                         const char *name, enum sg_weight weight, const char *title)
{
	return check(out, &(struct load_request){.loading = loading, .name = name}, weight, title);
}
