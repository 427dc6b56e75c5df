#include "inspect/code.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "elf/cpu.h"
#include "inspect/decoder.h"

/* These bound the memory. A file beyond them gets vaguer answers. */
#define MOST_FUNCTIONS 1500000
#define MOST_REGIONS 2000000
#define MOST_REFERENCES 8000000
#define LARGEST_REGION (1u << 30)

struct span {
	uint64_t address, size;
};

struct spans {
	struct span *at;
	size_t count;
};

struct sweep {
	struct sg_code *code;
	struct sg_image *image;
	struct sg_decoder *decoder;
	struct span text, data; /* each from the lowest address of its kind to the highest */
	struct spans functions;
	size_t next_function;
};

int sg_by_address(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static bool holds(struct span span, uint64_t address)
{
	return address - span.address < span.size;
}

static void widen(struct span *span, uint64_t address, uint64_t size)
{
	uint64_t start = span->size ? sg_min(span->address, address) : address;

	*span = (struct span){start, sg_max(span->address + span->size, address + size) - start};
}

/* Unwind tables have 32-bit relative addresses, except in the large code model. */
static bool read_functions(struct sweep *sweep)
{
	const struct sg_section *frames = sg_image_section(sweep->image, ".eh_frame");
	struct spans *functions = &sweep->functions;

	if (!frames || sweep->image->elf.header.e_type == ET_REL)
		return true;
	for (uint64_t at = 0; at + 16 <= frames->size && functions->count < MOST_FUNCTIONS;) {
		const unsigned char *frame = sg_image_view(sweep->image, frames->offset + at, 16);

		if (!frame)
			return false;

		struct span function = {frames->address + at + 8 +
		                                (int32_t)sg_number_at(frame + 8, 4),
		                        sg_number_at(frame + 12, 4)};
		uint64_t length = sg_number_at(frame, 4);

		if (length && sg_number_at(frame + 4, 4) && function.size &&
		    function.size <= LARGEST_REGION && holds(sweep->text, function.address))
			SG_APPEND(functions, function);
		at += 4 + length;
	}
	SG_SORT(functions, sg_by_address);
	return true;
}

static void refer(struct sweep *sweep, const struct sg_region *region, enum sg_effect effect,
                  uint64_t target)
{
	struct sg_code *code = sweep->code;
	bool is_to_code = holds(sweep->text, target);
	int64_t distance = (int64_t)(target - region->address);

	if (target - region->address < region->size || distance != (int32_t)distance ||
	    (!is_to_code && !holds(sweep->data, target)))
		return;
	if (code->references.count == MOST_REFERENCES)
		code->lacks_references = true;
	else
		SG_APPEND(&code->references,
		          (struct sg_reference){(int32_t)distance, effect & 0xf, is_to_code,
		                                !region->has_branched});
}

static void note_effect(struct sweep *sweep, struct sg_region *region, uint64_t address,
                        struct sg_instruction instruction, const unsigned char *bytes)
{
	enum sg_effect effect = instruction.effect;
	int32_t operand;

	region->has_junk |= effect == SG_JUNK;
	region->asks_cpu |= effect == SG_ASKS;
	region->leaves |= effect == SG_LEAVES;
	region->has_branched |= effect == SG_LEAVES || effect == SG_BRANCHES;
	if (effect < SG_CALLS)
		return;
	memcpy(&operand, bytes + instruction.operand_at, sizeof operand);
	if (instruction.length - instruction.operand_at == 1)
		operand = (int8_t)operand; /* NOLINT(bugprone-signed-char-misuse) */
	if (effect != SG_LOADS_CONSTANT)
		refer(sweep, region, effect, address + instruction.length + operand);
	else if (sweep->image->elf.header.e_type == ET_EXEC)
		refer(sweep, region, SG_POINTS, (uint32_t)operand);
}

/* Returns how far the instructions that start in the first `size` bytes reach. */
static size_t decode(struct sweep *sweep, struct sg_region *region, uint64_t address,
                     const unsigned char *bytes, size_t size)
{
	uint64_t features = 0;
	size_t at = 0;

	while (at < size) {
		struct sg_instruction instruction = sg_decode(sweep->decoder, bytes + at);

		features |= SG_FEATURE(instruction.feature);
		features |= (uint64_t)instruction.needs_vl << SG_AVX512VL;
		if (instruction.effect != SG_PLAIN)
			note_effect(sweep, region, address + at, instruction, bytes + at);
		at += instruction.length;
	}
	region->features |= features & ~SG_FEATURE(SG_FEATURE_COUNT);
	return at;
}

static void keep(struct sg_code *code, const struct sg_region *region)
{
	if (code->regions.count < MOST_REGIONS) {
		SG_APPEND(&code->regions, *region);
		return;
	}

	struct sg_region *last = &code->regions.at[MOST_REGIONS - 1];

	last->features |= region->features;
	last->asks_cpu |= region->asks_cpu;
	last->is_doubtful |= region->is_doubtful;
	code->lacks_references = true;
}

static bool add_region(struct sweep *sweep, struct span span, uint64_t offset, bool is_function)
{
	struct sg_code *code = sweep->code;
	struct sg_region region = {.address = span.address,
	                           .size = (uint32_t)span.size,
	                           .first_reference = (uint32_t)code->references.count};
	uint64_t done = 0;

	while (done < span.size) {
		size_t size = sg_min(span.size - done, SG_WINDOW_SIZE / 16);
		const unsigned char *bytes =
			sg_image_view(sweep->image, offset + done,
		                      sg_min(span.size - done, size + SG_LONGEST_INSTRUCTION));

		if (!bytes)
			return false;
		done += decode(sweep, &region, span.address + done, bytes, size);
	}
	region.is_doubtful = region.has_junk || (!is_function && !region.leaves);
	if (is_function || region.features || region.asks_cpu ||
	    region.first_reference < code->references.count) /* else it is padding */
		keep(code, &region);
	return true;
}

static bool add_section(struct sweep *sweep, const struct sg_section *section)
{
	const struct spans *functions = &sweep->functions;

	for (uint64_t done = 0; done < section->size;) {
		struct span span = {section->address + done,
		                    sg_min(section->size - done, LARGEST_REGION)};

		while (sweep->next_function < functions->count &&
		       functions->at[sweep->next_function].address < span.address)
			sweep->next_function++;

		const struct span *next = sweep->next_function < functions->count
		                                  ? &functions->at[sweep->next_function]
		                                  : NULL;
		bool is_function = next && next->address == span.address;

		if (next)
			span.size = sg_min(span.size,
			                   is_function ? next->size : next->address - span.address);
		if (!add_region(sweep, span, section->offset + done, is_function))
			return false;
		done += span.size;
	}
	return true;
}

struct sections {
	struct sg_section *at;
	size_t count;
};

static int by_section_address(const void *a, const void *b)
{
	return sg_by_address(&((const struct sg_section *)a)->address,
	                     &((const struct sg_section *)b)->address);
}

/* A file with no section headers is read by its executable segments, which may hold data too. */
static void find_code(struct sweep *sweep, struct sections *found)
{
	const struct sg_image *image = sweep->image;

	SG_EACH(section, &image->sections)
		if (section->flags & SHF_EXECINSTR && section->size)
			SG_APPEND(found, *section);
	SG_EACH(segment, &image->elf.segments) {
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			widen(&sweep->data, segment->p_vaddr, segment->p_memsz);
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && !image->sections.count)
			SG_APPEND(found, (struct sg_section){.address = segment->p_vaddr,
			                                     .offset = segment->p_offset,
			                                     .size = segment->p_filesz});
	}
	SG_EACH(section, found)
		widen(&sweep->text, section->address, section->size);
	SG_SORT(found, by_section_address);
}

bool sg_code_read(struct sg_code *code, struct sg_image *image)
{
	struct sweep sweep = {.code = code, .image = image, .decoder = sg_decoder_get()};
	struct sections sections = {0};

	find_code(&sweep, &sections);

	bool is_read = read_functions(&sweep);

	for (size_t i = 0; i < sections.count && is_read; i++)
		is_read = add_section(&sweep, &sections.at[i]);
	free(sections.at);
	free(sweep.functions.at);
	return is_read;
}

void sg_code_free(struct sg_code *code)
{
	free(code->regions.at);
	free(code->references.at);
	*code = (struct sg_code){0};
}

static int against_region(const void *address, const void *member)
{
	const struct sg_region *region = member;

	return holds((struct span){region->address, region->size}, *(const uint64_t *)address)
	               ? 0
	               : sg_by_address(address, &region->address);
}

struct sg_region *sg_code_find(const struct sg_code *code, uint64_t address)
{
	return code->regions.count ? bsearch(&address, code->regions.at, code->regions.count,
	                                     sizeof *code->regions.at, against_region)
	                           : NULL;
}
