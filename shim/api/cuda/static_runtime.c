#include "api/cuda/static_runtime.h"

#include <stdlib.h>
#include <string.h>

#include "api/cuda/driver.h"
#include "core/base/system.h"
#include "hook/detour.h"
#include "hook/object_file.h"
#include "hook/thread.h"
#include "hook/walk.h"
#include "job/job.h"
#include "job/recorder.h"
#include "job/view/guard.h"

#define NEW_WITH_LOCATIONS "cudaMemGetMemPool" /* both came in release 13 */

_Static_assert(SG_DETOUR_WORDS == SG_GUARD_WORDS, "a detour passes on what the guard takes");

/* Arrays, since every process would pay to relocate pointers. */
static const struct guarded_function {
	char name[48], shape[8];
} functions[] = {
#define GUARD(name, shape) {#name, shape},
#include "api/cuda/runtime.def"
#undef GUARD
};

/* The runtime in one object. */
struct static_runtime {
	struct sg_guarded_api guarded;
	struct sg_detours detours;
	bool can_select, has_gap;
	struct static_runtime *next;
};

struct wrapped_function {
	struct sg_detour detour;
	struct static_runtime *runtime;
	const struct guarded_function *function;
	struct sg_guard_site site;
};

static struct sg_mutex lock = SG_MUTEX(NULL);
static struct static_runtime *runtimes;
static void *_Atomic last_caller; /* of cuDriverGetVersion, which a program may call often */

static int guard(struct sg_detour *detour, const uintptr_t words[SG_DETOUR_WORDS])
{
	struct wrapped_function *wrapped = (struct wrapped_function *)detour;
	struct sg_guarded_call call = {.api = &wrapped->runtime->guarded,
	                               .site = &wrapped->site,
	                               .name = wrapped->function->name,
	                               .shape = wrapped->function->shape,
	                               .function = detour->original};

	memcpy(call.words, words, sizeof call.words);
	return sg_guard_call(&call);
}

/* ---- Guarding an object ---- */

static void add_function(struct static_runtime *runtime, const struct guarded_function *function,
                         void *code, size_t size)
{
	struct wrapped_function *wrapped = code ? malloc(sizeof *wrapped) : NULL;

	if (!wrapped) {
		runtime->has_gap = true;
		return;
	}
	*wrapped = (struct wrapped_function){
		.detour = {guard, code, size, runtime->detours.first, NULL},
		.runtime = runtime,
		.function = function};
	runtime->detours.first = &wrapped->detour;
	runtime->can_select |= strcmp(function->name, "cudaSetDevice") == 0;
	runtime->guarded.takes_locations |= strcmp(function->name, NEW_WITH_LOCATIONS) == 0;
}

static void take_function(const struct sg_object_file *file, const ElfW(Sym) *symbol,
                          const char *name, void *context)
{
	struct static_runtime *runtime = context;

	if (strcmp(name, "cudaGetDeviceCount") == 0 && !runtime->guarded.get_count)
		runtime->guarded.get_count = sg_object_file_address(file, symbol);
	for (size_t i = 0; i < SG_COUNT(functions); i++)
		if (name[4] == functions[i].name[4] && strcmp(name, functions[i].name) == 0)
			add_function(runtime, &functions[i], sg_object_file_address(file, symbol),
			             symbol->st_size);
}

static void free_runtime(struct static_runtime *runtime)
{
	sg_detours_release(&runtime->detours);
	for (struct sg_detour *detour = runtime->detours.first, *next; detour; detour = next) {
		next = detour->next;
		free(detour);
	}
	free(runtime);
}

static int holds_runtime(struct dl_phdr_info *info, size_t size, void *context)
{
	const struct static_runtime *runtime = context;
	struct sg_object object;

	(void)size;
	sg_object_segments_from_info(&object, info);
	return sg_object_has_page_aligned_tls(&object) &&
	       sg_detours_are_in(&runtime->detours, &object);
}

static void forget_unloaded(void)
{
	for (struct static_runtime **link = &runtimes, *runtime; (runtime = *link);) {
		if (sg_walk(holds_runtime, runtime)) {
			link = &runtime->next;
		} else {
			*link = runtime->next;
			free_runtime(runtime);
		}
	}
}

static struct static_runtime *runtime_in(const struct sg_object *object)
{
	struct static_runtime *runtime = runtimes;

	while (runtime && !sg_detours_are_in(&runtime->detours, object))
		runtime = runtime->next;
	return runtime;
}

void sg_cuda_guard_static_runtime(const struct sg_object *object)
{
	/* Every runtime has this import. Other objects are spared the opening of their file. */
	if (!sg_object_imports(object, "shm_open") || !sg_job_is_on())
		return;

	SG_KEEP_ERRNO;
	SG_LOCKED(&lock);
	struct sg_object_file file;

	last_caller = NULL; /* this object may lie where that one did */
	forget_unloaded();
	if (runtime_in(object) || !sg_object_file_open(&file, object))
		return;

	struct static_runtime *runtime = calloc(1, sizeof *runtime);

	if (runtime) {
		runtime->guarded.vendor = SG_NVIDIA;
		sg_object_file_each_function(&file, "cuda", take_function, runtime);
		if (!runtime->can_select || !runtime->guarded.get_count ||
		    !sg_detours_install(&runtime->detours, object))
			runtime->has_gap = true;
		runtime->next = runtimes;
		runtimes = runtime;
	}
	sg_object_file_close(&file);
}

/* ---- Noticing that a runtime with no guard is in use ---- */

/*
 * NVIDIA strips these libraries, and each has a runtime of its own. They work on the device that
 * their caller has selected with another runtime, so no index of the program's reaches theirs.
 */
static bool follows_callers_device(const struct sg_object *object)
{
	static const char names[][12] = {"cublas", "cudnn",    "cufft",    "cufile",
	                                 "curand", "cusolver", "cusparse", "cutensor",
	                                 "npp",    "nvblas",   "nvjpeg"};
	const char *name = sg_skip_prefix(object->soname, "lib");

	for (size_t i = 0; name && i < SG_COUNT(names); i++)
		if (sg_skip_prefix(name, names[i]))
			return true;
	return false;
}

enum { KEEP_LOOKING, IS_COVERED, IS_UNGUARDED };

static int judge_caller(struct dl_phdr_info *info, size_t size, void *caller)
{
	struct sg_object object;

	(void)size;
	sg_object_segments_from_info(&object, info);
	if (!sg_object_has_code(&object, caller, 1))
		return KEEP_LOOKING;
	if (!sg_object_has_page_aligned_tls(&object) || !sg_object_from_info(&object, info) ||
	    sg_object_is(&object, "libcudart") || follows_callers_device(&object))
		return IS_COVERED;

	SG_LOCKED(&lock);
	const struct static_runtime *runtime = runtime_in(&object);

	return runtime && !runtime->has_gap ? IS_COVERED : IS_UNGUARDED;
}

/* Each copy asks this in its first call. cuInit would not do: a trace hides its caller. */
CUresult on_cuDriverGetVersion(int *version)
{
	void *caller = __builtin_return_address(0);

	if (atomic_exchange(&last_caller, caller) != caller &&
	    sg_walk(judge_caller, caller) == IS_UNGUARDED)
		sg_recorder_note_unguarded_runtime();
	return real_cuDriverGetVersion(version);
}
