#include "api/export_names.h"

#include <endian.h>
#include <string.h>

#include "core/base/text.h"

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
static const struct {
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
static unsigned meaning_of(uint64_t key)
{
	for (size_t low = 0, high = SG_COUNT(words); low < high;) {
		size_t middle = (low + high) / 2;
		uint64_t listed;

		memcpy(&listed, words[middle].text, sizeof listed);
		listed = be64toh(listed);
		if (key == listed)
			return words[middle].meaning;
		if (key < listed)
			high = middle;
		else
			low = middle + 1;
	}
	return 0;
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
		found |= meaning_of(key);
	}
	return found;
}

static enum sg_export_kind kind_of(unsigned found)
{
	if (found & DESCRIBES)
		return SG_EXPORT_HARMLESS;
	if (found & WORKS)
		return SG_EXPORT_WORK;
	if (found & CAPTURE && found & BEGINS_OR_ENDS)
		return SG_EXPORT_CAPTURE;
	if (found & MAKES && found & QUEUE)
		return SG_EXPORT_QUEUE;
	if ((found & ALLOCATES || (found & MAKES && found & MEMORY)) && !(found & HOST))
		return SG_EXPORT_ALLOCATION;
	return SG_EXPORT_HARMLESS;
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

enum sg_export_kind sg_export_kind(const char *symbol)
{
	/* Some of HIP's launches are C++ functions: _Z, a length, the name, and then the types. */
	uint64_t length = 0;
	const char *name =
		sg_skip_prefix(symbol, "_Z") ? sg_scan_number(symbol + 2, &length) : symbol;
	const char *rest = name ? after_prefix(name) : NULL;

	if (!rest)
		return SG_EXPORT_HARMLESS;

	enum sg_export_kind kind = kind_of(meanings_of(rest, name + strnlen(name, length ?: 256)));

	return kind == SG_EXPORT_HARMLESS || is_exempt(symbol) ? SG_EXPORT_HARMLESS : kind;
}
