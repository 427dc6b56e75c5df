#include "package/suppliers.h"

#include <stdlib.h>

#include "package/packages.h"
#include "package/torch_symbols.h"

/* What packages bring, themselves or by their dependencies, beyond libraries of their own name. */
static const struct supplier {
	const char *packages, *libraries;
	const char *framework, *signs; /* a file that links one of `signs` is loaded after it */
} suppliers[] = {
	{"torch pytorch libtorch",
         "libtorch* libc10* libshm.so libcaffe2* libgomp* " SG_CUDA_LIBRARIES " " SG_ROCM_LIBRARIES,
         "PyTorch", SG_TORCH_LIBRARIES},
	{"tensorflow* tf-nightly*", "libtensorflow* _pywrap_tensorflow*", "TensorFlow",
         "libtensorflow_framework.so*"},
	{"python", "libpython3*", "Python", "libpython3*"},
	{.packages = "pyarrow", "libarrow* libparquet*"},
	{.packages = "cuda-toolkit", SG_CUDA_LIBRARIES},
	{.packages = "nvidia-cuda-runtime*", "libcudart*"},
	{.packages = "nvidia-cudnn* nvidia-cusolver*", "libcublas*"},
	{.packages = "nvidia-cusolver*", "libcusparse.*"},
	{.packages = "nvidia-cusolver* nvidia-cusparse* nvidia-cufft*", "libnvJitLink*"},
	{.packages = "nvidia-nvtx*", "libnvToolsExt*"},
	{.packages = "tensorrt*", "libnvinfer* libnvonnxparser*"},
	{.packages = "rocm rocm-sdk*", SG_ROCM_LIBRARIES},
	{.packages = "intel-openmp mkl", "libiomp5*"},
	{.packages = "mpich openmpi impi-rt", "libmpi*"},
};

struct asking_file {
	const struct sg_surroundings *around;
	const struct sg_subject *subject; /* while it is read */
};

static bool links_any(const struct sg_closure *closure, const char *patterns)
{
	SG_EACH(object, &closure->objects)
		SG_EACH(name, &(*object)->linkage.needed)
			if (sg_name_matches(*name, patterns))
				return true;
	return false;
}

/* The framework that is loaded before the file and brings the library. None is before a program. */
static const struct supplier *framework_with(const struct asking_file *file, const char *library)
{
	for (const struct supplier *row = suppliers; row < suppliers + SG_COUNT(suppliers); row++)
		if (row->signs && file->subject->kind == SG_LIBRARY &&
		    sg_name_matches(library, row->libraries) &&
		    links_any(&file->subject->closure, row->signs))
			return row;
	return NULL;
}

/* Another package's private copy of a library does not count. */
static bool may_supply(const struct asking_file *file, const struct sg_package *package,
                       const char *library)
{
	const struct sg_surroundings *around = file->around;
	const struct supplier *framework = framework_with(file, library);

	return sg_name_matches(package->name, "nvidia-* rocm-sdk-*") ||
	       (framework && sg_name_matches(package->name, framework->packages)) ||
	       (around->package && sg_package_needs(around->tree, around->package, package));
}

static const char *find_in_tree(const struct asking_file *file, const char *library)
{
	const struct sg_tree *tree = file->around->tree;
	const char *found = NULL;

	SG_EACH(object, &tree->python.objects)
		if (sg_strings_have(&(*object)->names, library))
			return (*object)->path;
	if (sg_name_matches(library,
	                    SG_NVIDIA_DRIVER)) /* a package's copy is only there to link with */
		return NULL;
	SG_EACH(other, &tree->files) {
		if (other->is_source || (strcmp(basename(other->path), library) != 0 &&
		                         strcmp(other->soname ?: "", library) != 0))
			continue;
		if (other->package == file->around->package)
			return other->path;
		if (!found && may_supply(file, other->package, library))
			found = other->path;
	}
	return found;
}

/* These libraries have the toolkit's major version, which also ends a name such as NAME-cu12. */
static bool is_for_other_cuda(const char *package, const char *library)
{
	const char *version = strstr(library, ".so.");

	return version && sg_name_matches(package, "*-cu1[0-9]") &&
	       sg_name_matches(library,
	                       "libcudart.* libcublas* libcupti.* libnvrtc.* libnvJitLink.*") &&
	       strncmp(version + strlen(".so."), package + strlen(package) - 2, 2) != 0;
}

/* As nvidia-cublas-cu12 is named after libcublasLt.so.12, and librmm-cu12 after librmm.so. */
static bool is_named_after(const char *package, const char *library)
{
	const char *stem = sg_skip_prefix(library, "lib") ?: library;

	SG_EACH_PART(word, package, "-") {
		const char *name = sg_skip_prefix(word, "lib") ?: word;
		const char *rest = sg_skip_prefix_any_case(stem, name);

		if (rest && strlen(name) >= 3 && !sg_name_matches(name, "nvidia cuda python") &&
		    !sg_name_matches(rest, "[[:lower:]][[:lower:]]*"))
			return true;
	}
	return false;
}

static bool brings(const char *package, const char *library)
{
	if (is_for_other_cuda(package, library) || sg_name_matches(library, SG_NVIDIA_DRIVER))
		return false;
	for (size_t i = 0; i < SG_COUNT(suppliers); i++)
		if (sg_name_matches(package, suppliers[i].packages) &&
		    sg_name_matches(library, suppliers[i].libraries))
			return true;
	return is_named_after(package, library);
}

/* The first of those that is not in the tree and brings the library, for the caller to free. */
static char *absent_supplier(const struct sg_tree *tree, const struct sg_strings *needs,
                             const char *library)
{
	SG_EACH(need, needs) {
		char *name = sg_or_die(strndup(*need, strcspn(*need, "[")));

		if (brings(name, library) && !sg_package_find(tree, name))
			return name;
		free(name);
	}
	return NULL;
}

/* A framework loads its own GPU libraries by their paths, so a toolkit on the node is not used. */
static const char *find_loaded(const void *context, const char *library, bool is_last_resort)
{
	const struct asking_file *file = context;
	const struct sg_surroundings *around = file->around;

	if (!is_last_resort && !sg_is_vendor_library(library) && !framework_with(file, library))
		return NULL;

	const char *path = find_in_tree(file, library);

	if (path || !around->package || around->tree->is_installed ||
	    !sg_is_vendor_library(library))
		return path;

	SG_AUTO_FREE char *need = absent_supplier(around->tree, &around->package->needs, library);

	return need ? "" : NULL;
}

static bool has_framework(const struct sg_tree *tree, const struct supplier *framework)
{
	SG_EACH(package, &tree->packages)
		if (sg_name_matches((*package)->name, framework->packages))
			return true;
	return false;
}

/* Returns false if the library's absence is a fault. */
static bool find_supplier(const struct asking_file *file, const char *library,
                          struct sg_error *supplier, bool *is_sure)
{
	const struct sg_surroundings *around = file->around;
	const struct sg_tree *tree = around->tree;
	const struct sg_package *package =
		tree && tree->sees_other_packages ? around->package : NULL;
	const struct supplier *framework = framework_with(file, library);
	SG_AUTO_FREE char *need = package ? absent_supplier(tree, &package->needs, library) : NULL;
	SG_AUTO_FREE char *extra =
		package ? absent_supplier(tree, &package->extra_needs, library) : NULL;

	*supplier = (struct sg_error){""};
	*is_sure = false;
	if (sg_cards_name_vendor(around->cards, SG_NVIDIA) &&
	    sg_name_matches(library, SG_NVIDIA_DRIVER)) {
		sg_error_set(supplier, "the card's driver");
		*is_sure = true;
	} else if (need) {
		sg_error_set(supplier, "its dependencies");
		*is_sure = !tree->is_installed;
	} else if (extra) {
		sg_error_set(supplier, "%s, which only an extra installs", extra);
	} else if (framework &&
	           (!tree || (tree->sees_other_packages && !has_framework(tree, framework)))) {
		sg_error_set(supplier, "%s", framework->framework);
	} else if (sg_cards_name_vendor(around->cards, SG_AMD) &&
	           sg_name_matches(library, SG_ROCM_LIBRARIES " libdrm*")) {
		sg_error_set(supplier, "the ROCm on the card's node");
	}
	return supplier->text[0];
}

void sg_subject_read_in(struct sg_subject *subject, const char *path,
                        const struct sg_surroundings *around)
{
	struct asking_file file = {around, subject};
	struct sg_opener opener = {around->tree ? around->tree->python.program : NULL, find_loaded,
	                           &file};
	struct sg_error text;
	bool is_sure;

	sg_subject_read(subject, path, around->cache, around->tree ? &opener : NULL);
	subject->closure.opener = (struct sg_opener){0};
	subject->trusts_dispatch =
		around->tree || (subject->parts.count && subject->parts.at->is_extension);
	SG_EACH(problem, &subject->closure.problems)
		if (problem->kind == SG_MISSING_LIBRARY &&
		    find_supplier(&file, problem->name, &text, &is_sure))
			sg_subject_expect(subject, problem, text.text, is_sure);
	if (around->tree)
		sg_torch_symbols_check(subject);
}

/* Reading a whole environment takes a second, which most files can do without. */
static bool may_depend_on_others(const struct sg_subject *subject)
{
	SG_EACH(part, &subject->parts)
		if (part->object->reason >= SG_BY_CACHE
		            ? sg_is_vendor_library(part->name)
		            : sg_name_matches(part->name, SG_TORCH_LIBRARIES))
			return true;
	return subject->closure.problems.count;
}

void sg_subject_read_alone(struct sg_subject *subject, const char *path,
                           struct sg_part_cache *cache, const struct sg_judged_cards *cards)
{
	struct sg_surroundings around = {.cache = cache, .cards = cards};
	SG_AUTO_TREE struct sg_tree tree = {0};
	struct sg_error unused;

	sg_subject_read_in(subject, path, &around);
	if (subject->kind != SG_LIBRARY || !sg_below_site(subject->closure.program->host_path) ||
	    !may_depend_on_others(subject) || !sg_tree_read(&tree, path, &unused))
		return;
	around.tree = &tree;
	SG_EACH(file, &tree.files)
		if (strcmp(file->path, tree.focus) == 0)
			around.package = file->package;
	sg_subject_free(subject);
	sg_subject_read_in(subject, path, &around);
	/* The interpreter goes with the tree. */
	if (subject->closure.objects.count)
		subject->closure.objects.at[0]->needed_by = NULL;
}
