/* --image: whether GPU programs in an unpacked image would load their libraries on this node. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "files.h"
#include "loading.h"
#include "state.h"
#include "util/cli.h"
#include "util/preload.h"

#define VARIABLE "LD_LIBRARY_PATH"
#define MOST_BINDS 256

/* ---- The image's search path ---- */

/*
 * Applies one assignment without running a shell: words that refer to the variable become its
 * value, and entries with any other expansion are dropped.
 */
static const char *assign(const char *before, char *text)
{
	const char *fallback = strstr(text, "${" VARIABLE ":-"), *value = "";

	if (fallback)
		text = (char *)(*before ? sg_phrase("%s", before)
		                        : fallback + strlen("${" VARIABLE ":-"));
	for (char *entry; (entry = sg_strsep(&text, ":\"'{}+; \t\r"));) {
		if (strstr(entry, VARIABLE))
			value = strstr(value, before) ? value : sg_phrase_join(value, ":", before);
		else if (*entry == '/' && !strpbrk(entry, "$`") &&
		         strcmp(entry, SG_BOUND_LIBRARIES) != 0)
			value = sg_phrase_join(value, ":", entry);
	}
	return value;
}

/* Apptainer keeps a Dockerfile's ENV in the first file, and a definition's in the others. */
static const char *read_library_path(const struct sg_root *root)
{
	static const char *const scripts[] = {"10-docker2singularity.sh", "90-environment.sh",
	                                      "91-environment.sh"};
	const char *value = "";

	for (size_t i = 0; i < SG_COUNT(scripts); i++) {
		SG_AUTO_FREE char *text =
			sg_root_read(root, sg_phrase("/.singularity.d/env/%s", scripts[i]), NULL);
		char *rest = text;

		for (char *line; (line = sg_strsep(&rest, "\n"));) {
			line = sg_trim(line);

			const char *right = sg_skip_prefix(
				sg_trim((char *)sg_skip_prefix(line, "export ") ?: line),
				VARIABLE "=");

			if (right)
				value = assign(value, (char *)right);
		}
	}
	return value;
}

/* ---- What the host adds ---- */

struct binds {
	struct sg_bind at[MOST_BINDS];
	size_t count;
};

static void bind_library(struct binds *binds, const struct sg_loading *host, const char *name)
{
	const char *path = sg_loading_pick(host, name);

	if (path && binds->count < MOST_BINDS)
		binds->at[binds->count++] =
			(struct sg_bind){path, sg_phrase(SG_BOUND_LIBRARIES "/%s", name)};
}

/* Apptainer takes every release of a listed library that the host's cache has. */
static void bind_listed(struct binds *binds, const char *flag)
{
	SG_AUTO_STRINGS struct sg_strings listed =
		sg_container_listed_libraries(sg_container_library_list(flag));
	struct sg_loading cache = {0};

	SG_EACH(name, &listed) {
		bind_library(binds, &cache, *name);
		for (int release = 0; release <= 9; release++)
			bind_library(binds, &cache, sg_phrase("%s.%d", *name, release));
	}
}

static struct sg_loading with_binds(const struct sg_loading *image, const struct binds *binds,
                                    const char *circumstance)
{
	return (struct sg_loading){{image->root.directory, binds->at, binds->count},
	                           sg_phrase_join(image->library_path, ":", SG_BOUND_LIBRARIES),
	                           circumstance};
}

/* ---- Checks ---- */

static void add_layer(struct sg_diagnosis *out, const struct sg_loading *loading, enum sg_api api)
{
	sg_diagnosis_add_layer(out,
	                       sg_phrase("%s%s", loading->circumstance, sg_runtimes[api]->title),
	                       NULL, sg_loading_pick_runtime(loading, api) ?: "not in the image");
}

static void check_rocm(struct sg_diagnosis *out, const struct sg_loading *image,
                       const struct sg_gpus *cards)
{
	const char *hip = sg_loading_pick_runtime(image, SG_API_HIP);
	struct binds binds = {0};

	bind_listed(&binds, sg_amd_doctor.container_flag);

	struct sg_loading bound = with_binds(image, &binds, "with --rocm, ");

	add_layer(out, image, SG_API_HIP);
	if (sg_loading_check_runtime(out, image, SG_API_HIP) ||
	    sg_loading_check_runtime(out, &bound, SG_API_HIP))
		return;
	if (hip) {
		sg_check_rocm_targets(out, cards, hip,
		                      sg_loading_pick(image, "libhsa-runtime64.so.1") ?: "");
		return;
	}

	json_t *note = sg_diagnose(
		out, SG_NOTE, "image-lacks-rocm",
		"the image has no HIP on its search path, so only programs that bring their own can run");
	const char *elsewhere = sg_loading_find_elsewhere(image, "libamdhip64.so");

	sg_evidence(note, "its " VARIABLE " is %s",
	            *image->library_path ? image->library_path : "unset");
	if (elsewhere)
		sg_fix_by_adding_directory(note, image, elsewhere);
	else
		sg_fix_by_lending_rocm(note, image->library_path);
}

/* A newer libcuda than the kernel's module is what cuda-compat is for; an older one never works. */
static void check_libcuda(struct sg_diagnosis *out, const struct sg_loading *image,
                          const char *picked)
{
	const char *version = sg_nvidia_file_version(picked), *module = sg_nvidia_module_version();
	json_t *finding;

	if (!sg_skip_prefix(picked, image->root.directory))
		return;
	if (strstr(picked, "/stubs/") && strstr(image->library_path, "/stubs"))
		finding = sg_diagnose(
			out, SG_FAULT, "nvidia-stub-library",
			"the image's search path has the toolkit's stub of libcuda.so.1 before the host's driver");
	else if (*version && *module && strverscmp(version, module) < 0)
		finding = sg_diagnose(
			out, SG_FAULT, "nvidia-version-mismatch",
			"the image's own libcuda.so.1 is of version %s, and the kernel module of %s",
			version, module);
	else
		return;
	sg_evidence(finding, "the loader would pick %s", picked);
	sg_fix_by_preferring(finding, image, SG_BOUND_LIBRARIES);
}

static void check_cuda(struct sg_diagnosis *out, const struct sg_loading *image,
                       const struct sg_gpus *node)
{
	SG_AUTO_QUERY struct sg_runtime_query query = {0};
	struct binds binds = {0};

	bind_listed(&binds, sg_nvidia_doctor.container_flag);

	/* Every container runtime passes these. */
	bind_library(&binds, sg_loading_here(), "libcuda.so.1");
	bind_library(&binds, sg_loading_here(), "libnvidia-ml.so.1");

	struct sg_loading bound = with_binds(image, &binds, "with --nv, ");
	const char *cuda = sg_loading_pick(&bound, "libcuda.so.1");

	add_layer(out, &bound, SG_API_CUDA);
	if (cuda)
		check_libcuda(out, image, cuda);
	if (!sg_loading_check_runtime(out, &bound, SG_API_CUDA) &&
	    !sg_loading_check_runtime(out, &bound, SG_API_NVML))
		sg_loading_check_runtime(out, &bound, SG_API_OPENCL);
	sg_runtime_query_run(&query, 1u << SG_API_CUDA, node);
	sg_check_cuda_runtime(out, image, &query);
}

static void check_shim(struct sg_diagnosis *out, const struct sg_loading *image)
{
	struct sg_error unused;
	char path[PATH_MAX];

	/* musl's loader is its libc, under whatever name is asked for. */
	if (!sg_preload_find(path, &unused) || !sg_loading_pick(image, "libc.so.6"))
		return;

	struct binds binds = {{{path, SG_BOUND_LIBRARIES "/libslotgpu.so"}}, 1};
	struct sg_loading bound = with_binds(image, &binds, "");

	sg_loading_check(out, &bound, binds.at[0].inside, SG_FAULT, "slotgpu's library");
}

static bool is_image(const char *directory)
{
	struct sg_root root = {.directory = directory};
	struct sg_place place;
	struct stat status;

	if (stat(directory, &status) != 0 ||
	    (S_ISDIR(status.st_mode) && access(directory, X_OK) != 0))
		return SG_EXIT(false, "cannot read the image %s: %s", directory, strerror(errno));
	if (!S_ISDIR(status.st_mode))
		return SG_EXIT(
			false,
			"%s is not a directory; unpack it with `apptainer build --sandbox DIR %s`",
			directory, directory);
	return sg_root_resolve(&root, "/usr", &place) || sg_root_resolve(&root, "/lib", &place) ||
	       sg_root_resolve(&root, "/lib64", &place) ||
	       SG_EXIT(false, "%s is not the root of an image: it has no usr, lib or lib64",
	               directory);
}

bool sg_check_image(struct sg_diagnosis *out, const char *directory)
{
	struct sg_loading image = {.root.directory = sg_real_path(directory), .circumstance = ""};
	SG_AUTO_GPUS struct sg_gpus node = {0}, amd = {0};
	bool has_cards = false;

	if (!is_image(directory))
		return false;
	sg_gpus_discover(&node);
	image.library_path = read_library_path(&image.root);
	sg_diagnosis_set_gpus(out, &node);
	SG_EACH_GPU(gpu, &node) {
		has_cards |= !sg_gpu_is_integrated(gpu);
		if (gpu->vendor == SG_AMD && !sg_gpu_is_integrated(gpu))
			sg_gpus_append(&amd, gpu);
	}

	/* On a node without cards, the image may be meant for any vendor's. */
	if (has_cards ? amd.count > 0 : sg_loading_pick_runtime(&image, SG_API_HIP) != NULL)
		check_rocm(out, &image, &amd);
	if (!has_cards || sg_gpus_have_vendor(&node, SG_NVIDIA))
		check_cuda(out, &image, &node);
	check_shim(out, &image);
	out->all_clear =
		node.count
			? "no fault found in the image's GPU libraries, with this node's beside them"
			: "no fault found in the image's own GPU libraries; run this on a GPU node to check the host's too";
	return true;
}
