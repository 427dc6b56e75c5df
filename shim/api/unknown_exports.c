#include "api/unknown_exports.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "hook/trampolines.h"
#include "job/recorder.h"
#include "job/time/gate.h"
#include "job/time/meter.h"

#define MOST_WATCHED 128

/* ---- What a function probably does, judged by its name alone ---- */

enum export_kind {
	EXPORT_HARMLESS,   /* or handled at a lower level */
	EXPORT_WORK,       /* a launch, a copy or a fill */
	EXPORT_ALLOCATION, /* of GPU memory */
	EXPORT_QUEUE,      /* makes a queue, a stream or a context */
	EXPORT_CAPTURE,    /* begins or ends one */
};

/* What a word of a name says. */
enum {
	DESCRIBES = 1 << 0, /* the function asks, sets or removes, whatever else its name says */
	WORKS = 1 << 1,
	ALLOCATES = 1 << 2,
	MAKES = 1 << 3,
	MEMORY = 1 << 4,
	HOST = 1 << 5,
	QUEUE = 1 << 6,
	CAPTURE = 1 << 7,
	BEGINS_OR_ENDS = 1 << 8,
};

/* In the order of strcmp. No table here holds a pointer, which every process would relocate. */
static const struct word {
	char text[12];
	unsigned meaning;
} words[] = {
	{"acquire", MAKES},
	{"alloc", ALLOCATES},
	{"allocate", ALLOCATES},
	{"array", MEMORY},
	{"begin", BEGINS_OR_ENDS},
	{"capture", CAPTURE},
	{"context", QUEUE},
	{"copy", WORKS},
	{"cpy", WORKS},
	{"create", MAKES},
	{"ctx", QUEUE},
	{"decompress", WORKS},
	{"destroy", DESCRIBES},
	{"dispatch", WORKS},
	{"end", BEGINS_OR_ENDS},
	{"enqueue", WORKS},
	{"fill", WORKS},
	{"get", DESCRIBES},
	{"host", HOST},
	{"index", DESCRIBES},
	{"info", DESCRIBES},
	{"launch", WORKS},
	{"malloc", ALLOCATES},
	{"mem", MEMORY},
	{"memcpy", WORKS},
	{"memory", MEMORY},
	{"memset", WORKS},
	{"node", DESCRIBES},
	{"prefetch", WORKS},
	{"query", DESCRIBES},
	{"queue", QUEUE},
	{"realloc", ALLOCATES},
	{"recapture", CAPTURE},
	{"retain", MAKES},
	{"set", DESCRIBES},
	{"status", DESCRIBES},
	{"stream", QUEUE},
	{"submit", WORKS},
	{"vmem", MEMORY},
};

/* Functions whose words mislead, or that need no hook. Their variants, such as _v2, count too. */
static const char exempt[] =
	/* These give the GPU no work and take none of its memory. */
	" cuLaunchHostFunc cuStreamCopyAttributes cuEGLStreamConsumerAcquireFrame"
	" hipLaunchHostFunc hipStreamCopyAttributes hipMemRetainAllocationHandle"
	" hsa_amd_ipc_memory_create hsa_amd_profiling_async_copy_enable hsa_soft_queue_create"
	" hsa_code_object_reader_create_from_memory"

	/* HIP's memory is charged in ROCr, and its streams and contexts use ROCr's queues. */
	" hipMalloc hipMalloc3D hipMalloc3DArray hipMallocArray hipMallocMipmappedArray"
	" hipMallocPitch hipMemAllocPitch hipExtMallocWithFlags hipArrayCreate hipArray3DCreate"
	" hipMipmappedArrayCreate hipStreamCreate hipStreamCreateWithFlags"
	" hipStreamCreateWithPriority hipExtStreamCreateWithCUMask hipGreenCtxCreate"
	" hipExecutionCtxStreamCreate hipStreamBeginCapture hipStreamBeginCaptureToGraph"
	" hipStreamEndCapture"

	/* HIP makes these calls for its own copies and fills, which have passed the gate. */
	" hsa_memory_copy hsa_amd_memory_fill hsa_amd_memory_async_copy"
	" hsa_amd_memory_async_copy_on_engine hsa_amd_memory_async_copy_rect"
	" hsa_amd_memory_async_batch_copy hsa_amd_svm_prefetch_async hsa_ext_image_copy ";

static bool is_capital(char letter)
{
	return letter >= 'A' && letter <= 'Z';
}

static bool is_small(char letter)
{
	return letter >= 'a' && letter <= 'z';
}

/* `key` is a word's first eight letters as one number, so keys sort as the words do. */
static int compare_key(const void *key, const void *word)
{
	uint64_t wanted = *(const uint64_t *)key, listed;

	memcpy(&listed, ((const struct word *)word)->text, sizeof listed);
	listed = be64toh(listed);
	return wanted < listed ? -1 : wanted > listed;
}

/* A word is a letter and the small letters after it. */
static unsigned meanings_of(const char *name, const char *end)
{
	unsigned found = 0;

	while (name < end && !(found & DESCRIBES)) {
		char first = (char)(*name++ | ('a' - 'A'));
		uint64_t key = (uint64_t)first << 56;

		if (!is_small(first))
			continue;
		for (int shift = 48; name < end && is_small(*name); name++, shift -= 8)
			key |= shift >= 0 ? (uint64_t)*name << shift : 0;

		const struct word *word =
			bsearch(&key, words, SG_COUNT(words), sizeof *words, compare_key);

		found |= word ? word->meaning : 0;
	}
	return found;
}

static enum export_kind kind_of(unsigned found)
{
	if (found & DESCRIBES)
		return EXPORT_HARMLESS;
	if (found & WORKS)
		return EXPORT_WORK;
	if (found & CAPTURE && found & BEGINS_OR_ENDS)
		return EXPORT_CAPTURE;
	if (found & MAKES && found & QUEUE)
		return EXPORT_QUEUE;
	if ((found & ALLOCATES || (found & MAKES && found & MEMORY)) && !(found & HOST))
		return EXPORT_ALLOCATION;
	return EXPORT_HARMLESS;
}

static bool is_exempt(const char *name)
{
	/* Only ROCr's names have an underscore before their suffixes. */
	size_t length = sg_skip_prefix(name, "hsa_") ? strlen(name) : strcspn(name, "_");

	for (const char *at = exempt; length && (at = memmem(at, strlen(at), name, length)); at++)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

/* Where the API's prefix ends, or NULL if the name has none. */
static const char *after_prefix(const char *name)
{
	const char *rest =
		name[0] == 'c' ? sg_skip_prefix(name, "cu") : sg_skip_prefix(name, "hip");

	return rest && is_capital(*rest) ? rest : sg_skip_prefix(name, "hsa_");
}

/* `symbol` is an export of libcuda, HIP or ROCr. */
static enum export_kind judge_by_name(const char *symbol)
{
	/* Some of HIP's launches are C++ functions: _Z, a length, the name, and then the types. */
	uint64_t length = 0;
	const char *name =
		sg_skip_prefix(symbol, "_Z") ? sg_scan_number(symbol + 2, &length) : symbol;
	const char *rest = name ? after_prefix(name) : NULL;

	if (!rest)
		return EXPORT_HARMLESS;

	enum export_kind kind = kind_of(meanings_of(rest, name + strnlen(name, length ?: 256)));

	return kind == EXPORT_HARMLESS || is_exempt(symbol) ? EXPORT_HARMLESS : kind;
}

/* ---- Watching ---- */

/* Written only while a library is bound, before anything can reach the trampoline. */
static struct watched {
	const struct sg_library *library; /* NULL if the entry is free */
	const char *name;                 /* in that library's memory */
	void *real;
	enum export_kind kind;
	atomic_bool is_reported;
} watched[MOST_WATCHED];

static const char *consequence(enum export_kind kind)
{
	return kind == EXPORT_ALLOCATION ? "its memory may be neither recorded nor capped"
	                                 : "its GPU time may be neither recorded nor limited";
}

/* Returns where the trampoline goes on. */
void *sg_before_unknown_call(unsigned number);
void *sg_before_unknown_call(unsigned number)
{
	SG_KEEP_ERRNO;
	struct watched *function = &watched[number];

	if (!function->is_reported && !atomic_exchange(&function->is_reported, true))
		sg_recorder_degrade(
			"this process calls %.120s, which this slotgpu does not know, so %s; "
			"look for a newer slotgpu",
			function->name, consequence(function->kind));
	if (function->kind == EXPORT_WORK && sg_gate_is_closed & SG_GATE_METER_IDLE)
		sg_meter_wake();
	return function->real;
}

#define TRAMPOLINES(count) SG_TRAMPOLINES(count, sg_before_unknown_call)
extern char sg_trampolines[] __attribute__((visibility("hidden")));
SG_HIDDEN_ASSEMBLY(sg_trampolines, TRAMPOLINES(MOST_WATCHED));

static bool watch(struct sg_binder *binder, const char *name, void *library)
{
	enum export_kind kind = judge_by_name(name);

	if (kind == EXPORT_HARMLESS)
		return true;
	for (size_t i = 0; i < MOST_WATCHED; i++) {
		if (watched[i].library)
			continue;
		watched[i] = (struct watched){.library = library, .name = name, .kind = kind};
		sg_bind(binder, name, &watched[i].real, sg_trampolines + i * SG_TRAMPOLINE_BYTES);
		return true;
	}
	return false;
}

bool sg_watch_unknown_exports(struct sg_library *library, struct sg_binder *binder)
{
	/* These are from a copy that has been unloaded. */
	for (size_t i = 0; i < MOST_WATCHED; i++)
		if (watched[i].library == library)
			watched[i].library = NULL;
	return sg_binder_each_unwrapped(binder, watch, library);
}
