#include "core/gpu/names.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/numbering.h"

#define SEE_LIST "; `slotgpu list` shows the GPUs that are here"
#define SHORTEST_UNKNOWN_MIG 12 /* "MIG-" and the eight digits that HTCondor keeps */
#define ANY_VENDOR (-1)

struct lookup {
	const struct sg_scope *scope;
	unsigned flags;
	bool counts_in_container;
	struct sg_gpus *result;
	int times_named[SG_MAX_GPUS];
	int *indices[2][SG_NUMBERING_COUNT]; /* of the scope's GPUs, then of its inventory */
	struct sg_error *error;
};

static void end_lookup(struct lookup *lookup)
{
	for (int i = 0; i < SG_NUMBERING_COUNT; i++) {
		free(lookup->indices[0][i]);
		free(lookup->indices[1][i]);
	}
}

static const char *place(const struct lookup *lookup)
{
	return lookup->scope->is_job ? "in this job" : "on this node";
}

static bool missing(struct lookup *lookup, const char *name)
{
	return SG_FAIL(lookup->error, "no GPU %s %s" SEE_LIST, name, place(lookup));
}

static bool take(struct lookup *lookup, const struct sg_gpu *gpu)
{
	struct sg_gpus *result = lookup->result;
	const struct sg_gpu *earlier = sg_gpus_find(result, gpu->id);

	if (earlier && !(lookup->flags & SG_NAMES_SHARES))
		return SG_FAIL(lookup->error, "the GPU %s is named twice", gpu->id);
	if (result->count && result->at[0].vendor != gpu->vendor)
		return SG_FAIL(lookup->error,
		               "%s is %s and %s is %s, but a slot has one vendor; make two slots",
		               result->at[0].id, sg_vendor(result->at[0].vendor)->word, gpu->id,
		               sg_vendor(gpu->vendor)->word);
	if (!earlier && result->count == SG_MAX_GPUS)
		return SG_FAIL(lookup->error, "a slot has at most %d GPUs", SG_MAX_GPUS);
	lookup->times_named[earlier ? earlier - result->at : result->count]++;
	return earlier || sg_gpus_add(result, gpu) || SG_NO_MEMORY(lookup->error);
}

/* A way to write a GPU's index, such as 0, amd:0 or CUDA0. */
struct spelling {
	char prefix[12];
	int vendor;
	enum sg_numbering numbering;
	bool is_schedulers;
};

static bool is_spelled(const struct spelling *spelling, const struct sg_gpu *gpu)
{
	return spelling->vendor == ANY_VENDOR || spelling->vendor == (int)gpu->vendor;
}

static bool missing_index(struct lookup *lookup, const struct spelling *spelling, int index,
                          const struct sg_gpus *gpus, const int *indices)
{
	int count = 0;

	for (int i = 0; i < gpus->count; i++)
		count += indices[i] != SG_UNKNOWN && is_spelled(spelling, &gpus->at[i]);
	if (!count)
		return SG_FAIL(lookup->error, "no GPU %s%d %s, which has no such GPU" SEE_LIST,
		               spelling->prefix, index, place(lookup));
	return SG_FAIL(lookup->error, "no GPU %s%d %s, which has %d, numbered from 0" SEE_LIST,
	               spelling->prefix, index, place(lookup), count);
}

static bool take_index(struct lookup *lookup, const struct spelling *spelling, int index)
{
	const struct sg_scope *scope = lookup->scope;
	bool recorded = spelling->is_schedulers && scope->inventory && scope->inventory->count;
	const struct sg_gpus *gpus = recorded ? scope->inventory : scope->gpus;
	enum sg_numbering numbering = scope->is_job ? SG_INDEX_BY_POSITION : spelling->numbering;
	int **made = &lookup->indices[recorded][numbering];
	const int *indices =
		*made
			?: (*made = sg_numbering_make(numbering, gpus,
	                                              lookup->counts_in_container && !recorded));

	if (!indices)
		return SG_NO_MEMORY(lookup->error);
	for (int i = 0; i < gpus->count; i++) {
		if (indices[i] != index)
			continue;

		const struct sg_gpu *gpu = &gpus->at[i];
		const struct sg_gpu *live = sg_gpus_find(scope->gpus, gpu->id);

		if (!is_spelled(spelling,
		                live && sg_gpu_has_same_kind_of_file(live, gpu) ? live : gpu))
			continue;
		if (live)
			return take(lookup, live);
		return SG_FAIL(lookup->error,
		               "GPU %s%d is the card at %s by the map, and it is gone" SEE_LIST,
		               spelling->prefix, index, gpu->id);
	}
	return missing_index(lookup, spelling, index, gpus, indices);
}

/* Reads N or N-M after the spelling's prefix. */
static bool parse_range(const char *name, const struct spelling *spelling, int *first, int *last)
{
	uint64_t number;
	const char *text = sg_skip_prefix_any_case(name, spelling->prefix);
	const char *rest = text ? sg_scan_number(text, &number) : NULL;

	if (!rest || number > INT32_MAX)
		return false;
	*first = *last = (int)number;
	return !*rest || (*rest == '-' && sg_parse_int(rest + 1, last));
}

static bool parse_indices(const struct lookup *lookup, const char *name, struct spelling *spelling,
                          int *first, int *last)
{
	bool is_slurms = lookup->flags & SG_NAMES_SLURM;

	*spelling = (struct spelling){"", ANY_VENDOR,
	                              is_slurms ? SG_INDEX_BY_DEVICE_FILE : SG_INDEX_BY_NUMBER,
	                              is_slurms};
	if (parse_range(name, spelling, first, last))
		return true;
	SG_EACH_VENDOR(vendor) {
		*spelling = (struct spelling){"", (int)vendor, SG_INDEX_BY_RUNTIME, true};
		SG_COPY(spelling->prefix, sg_vendor(vendor)->index_prefix);
		if (parse_range(name, spelling, first, last))
			return true;
		*spelling = (struct spelling){"", (int)vendor, SG_INDEX_BY_VENDOR, false};
		SG_COPY(spelling->prefix, sg_vendor(vendor)->word);
		spelling->prefix[strlen(spelling->prefix)] = ':';
		if (parse_range(name, spelling, first, last))
			return true;
	}
	*spelling = (struct spelling){"OCL", ANY_VENDOR, SG_INDEX_BY_OPENCL, true};
	return parse_range(name, spelling, first, last);
}

static bool take_range(struct lookup *lookup, const struct spelling *spelling, int first, int last)
{
	for (int index = first;; index += first < last ? 1 : -1) {
		if (!take_index(lookup, spelling, index))
			return false;
		if (index == last)
			return true;
	}
}

static bool take_address(struct lookup *lookup, const char *pci)
{
	const struct sg_gpu *gpu = sg_gpus_find(lookup->scope->gpus, pci);

	if (gpu)
		return take(lookup, gpu);
	return SG_FAIL(lookup->error, "no GPU at %s %s" SEE_LIST, pci, place(lookup));
}

static bool take_device_file(struct lookup *lookup, const char *path)
{
	int minor;

	SG_EACH_GPU(gpu, lookup->scope->gpus)
		if (sg_device_file_minor(path, gpu->vendor, &minor) && gpu->minor == minor)
			return take(lookup, gpu);
	return missing(lookup, path);
}

static bool can_hold_more(const struct sg_scope *scope)
{
	return !scope->is_job && !scope->is_complete;
}

/* sysfs shows no MIG instance. One that no map describes is left for libcuda to find. */
static bool take_unknown_mig(struct lookup *lookup, const char *name)
{
	char id[SG_UUID_SIZE];

	if (!can_hold_more(lookup->scope) || !sg_gpus_have_vendor(lookup->scope->gpus, SG_NVIDIA) ||
	    strlen(name) < SHORTEST_UNKNOWN_MIG || !SG_FORMAT(id, "MIG-%s", name + strlen("MIG-")))
		return missing(lookup, name);

	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, id);

	return take(lookup, &gpu);
}

static bool missing_uuid(struct lookup *lookup, const char *name)
{
	SG_EACH_GPU(gpu, lookup->scope->gpus)
		if (gpu->vendor == SG_NVIDIA && !gpu->uuid[0] && can_hold_more(lookup->scope))
			return SG_FAIL(
				lookup->error,
				"cannot find %s, as /proc does not tell the UUID of %s; record it with `slotgpu map -o`",
				name, gpu->id);
	return missing(lookup, name);
}

static bool take_uuid(struct lookup *lookup, const char *name)
{
	bool is_mig = sg_skip_prefix_any_case(name, "MIG-");
	const struct sg_gpu *found = NULL;
	char candidates[SG_MESSAGE_SIZE] = "", first = name[strlen("GPU-")];
	int matches = 0;

	SG_EACH_GPU(gpu, lookup->scope->gpus) {
		char own = gpu->uuid[strlen("GPU-")];

		/* The first digit rules most out, at far less cost. */
		if (((own | ' ') != (first | ' ') && own != '-' && first != '-') ||
		    sg_gpu_is_mig(gpu) != is_mig || !sg_uuid_starts_with(gpu->uuid, name))
			continue;

		size_t used = strlen(candidates);

		sg_format(candidates + used, sizeof candidates - used, "%s%s at %s",
		          matches++ ? ", " : "", gpu->uuid, gpu->pci);
		found = gpu;
	}
	if (matches > 1)
		return SG_FAIL(lookup->error, "%s is ambiguous: it matches %s", name, candidates);
	if (found)
		return take(lookup, found);
	return is_mig ? take_unknown_mig(lookup, name) : missing_uuid(lookup, name);
}

bool sg_names_split_opencl(const char *name, char platform[SG_ID_SIZE], int *device)
{
	sg_copy(platform, SG_ID_SIZE, sg_skip_prefix_any_case(name, "opencl:"));

	char *colon = strrchr(platform, ':');

	if (!colon || colon == platform || strlen(name) >= SG_ID_SIZE)
		return false;
	*colon = '\0';
	return sg_parse_int(colon + 1, device);
}

static bool take_opencl(struct lookup *lookup, const char *name)
{
	char platform[SG_ID_SIZE], known[SG_ID_SIZE];
	int device, known_device;

	if (!sg_names_split_opencl(name, platform, &device))
		return SG_FAIL(lookup->error,
		               "'%s' is not of the form opencl:PLATFORM:N, such as opencl:pocl:0",
		               name);
	SG_EACH_GPU(gpu, lookup->scope->gpus)
		if (sg_names_split_opencl(gpu->id, known, &known_device) &&
		    known_device == device && sg_contains_word(known, platform))
			return take(lookup, gpu);
	if (lookup->scope->is_job)
		return missing(lookup, name);

	struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, name);

	return take(lookup, &gpu);
}

/* PCI-0000-17-00-0: an id that HTCondor can make an attribute's name from. */
static bool parse_dashed_address(const char *name, char pci[SG_PCI_SIZE])
{
	char text[SG_PCI_SIZE], *dash;

	SG_COPY(text, sg_skip_prefix_any_case(name, "PCI-"));
	for (const char *separator = "::."; *separator && (dash = strchr(text, '-')); separator++)
		*dash = *separator;
	return sg_pci_parse(text, pci);
}

static bool take_name(struct lookup *lookup, const char *name)
{
	struct spelling spelling;
	char pci[SG_PCI_SIZE];
	int first, last;

	if (parse_indices(lookup, name, &spelling, &first, &last))
		return take_range(lookup, &spelling, first, last);
	if (sg_pci_parse(name, pci) || parse_dashed_address(name, pci))
		return take_address(lookup, pci);
	if (sg_skip_prefix_any_case(name, "GPU-") || sg_skip_prefix_any_case(name, "MIG-"))
		return take_uuid(lookup, name);
	if (sg_skip_prefix(name, "/dev/"))
		return take_device_file(lookup, name);
	if (sg_skip_prefix_any_case(name, "opencl:"))
		return take_opencl(lookup, name);
	return SG_FAIL(lookup->error,
	               "'%.80s' does not name a GPU; use a number, a PCI address, a UUID or a "
	               "device file from `slotgpu list`, or just 'none'",
	               name);
}

/* Blanks separate names too, but a platform's name may hold some. */
static bool take_item(struct lookup *lookup, char *item)
{
	if (sg_skip_prefix_any_case(item, "opencl:") && !sg_contains_word(item + 1, "opencl:"))
		return take_opencl(lookup, item);
	for (const char *name; (name = sg_strsep(&item, " \t"));)
		if (*name && !take_name(lookup, name))
			return false;
	return true;
}

static bool resolve(const struct sg_scope *scope, const char *list, unsigned flags,
                    bool counts_in_container, struct sg_gpus *gpus, int *shares,
                    struct sg_error *error)
{
	__attribute__((cleanup(end_lookup))) struct lookup lookup = {.scope = scope,
	                                                             .flags = flags,
	                                                             .counts_in_container =
	                                                                     counts_in_container,
	                                                             .result = gpus,
	                                                             .error = error};
	SG_AUTO_FREE char *copy = strdup(list);

	if (!copy)
		return SG_NO_MEMORY(error);
	if (shares)
		*shares = 1;

	char *rest = sg_trim(copy);

	if (sg_names_mean_none(rest))
		return true;
	for (char *item; (item = sg_strsep(&rest, ","));) {
		if (!take_item(&lookup, sg_trim(item))) {
			sg_gpus_free(gpus);
			return false;
		}
	}
	for (int i = 0; i < gpus->count; i++) {
		gpus->at[i].shares = lookup.times_named[i];
		if (shares && lookup.times_named[i] > *shares)
			*shares = lookup.times_named[i];
	}
	return gpus->count || SG_FAIL(error, "the list of GPUs is empty; write 'none' for no GPU");
}

/*
 * An id such as CUDA0 counts a container's cards if HTCondor runs in it, and the node's if only the
 * job does. A job's container has just its own cards, so then some id is too large or both agree.
 */
bool sg_names_resolve(const struct sg_scope *scope, const char *list, unsigned flags,
                      struct sg_gpus *gpus, int *shares, struct sg_error *error)
{
	return resolve(scope, list, flags, true, gpus, shares, error) ||
	       resolve(scope, list, flags, false, gpus, shares, error);
}

bool sg_names_mean_none(const char *list)
{
	static const char words[][12] = {"none", "void", "NoDevFiles", "-1", "10000"};

	for (size_t i = 0; i < SG_COUNT(words); i++)
		if (sg_same_word(list, words[i]))
			return true;
	return false;
}
