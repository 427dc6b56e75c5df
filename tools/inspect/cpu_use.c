/* docs/inspect.md states the rules. Where they could err, they lean to "unclear". */
#include "cpu_use.h"

#include <stdlib.h>

#include "code.h"
#include "core/base/system.h"
#include "decoder.h"
#include "entries.h"
#include "util/array.h"
#include "util/cli.h"

#define SMALL_FUNCTION 128 /* bytes: one that only passes an answer on */
#define POINTED_AT 16      /* bytes that a pointer to the answers is taken to cover */
#define MOST_ANSWERS 65536

enum mark {
	/*
	 * It resolves an ifunc, runs cpuid or calls a function that does, or reads what they wrote.
	 */
	KNOWS = 1,
	CHOOSES = 2,  /* that, or it calls a small function that knows */
	CHOSEN = 4,   /* a function that chooses leads to it */
	OPEN = 8,     /* it can be reached without a choice */
	STARTS = 16,  /* it runs whenever the file is started or loaded */
	VISITED = 32, /* by the current flood */
};

struct graph {
	struct sg_code code;
	bool asks_cpu;
};

static struct sg_reference *references_end(const struct sg_code *code,
                                           const struct sg_region *region)
{
	return code->references.at + (region + 1 < code->regions.at + code->regions.count
	                                      ? region[1].first_reference
	                                      : code->references.count);
}

#define EACH_REGION(region, code)                           \
	for (struct sg_region *region = (code)->regions.at; \
	     region && region < (code)->regions.at + (code)->regions.count; region++)
#define EACH_REFERENCE(reference, code, region)                                                  \
	for (struct sg_reference *reference = (code)->references.at + (region)->first_reference; \
	     reference < references_end(code, region); reference++)

/* From here on, a reference to code holds a region's index, or -1, in place of its distance. */
static void link_references(struct sg_code *code)
{
	EACH_REGION(region, code) {
		EACH_REFERENCE(reference, code, region) {
			if (!reference->is_to_code)
				continue;

			struct sg_region *to =
				sg_code_find(code, region->address + reference->distance);

			reference->distance = to ? (int32_t)(to - code->regions.at) : -1;
		}
	}
}

static struct sg_region *target(const struct sg_code *code, const struct sg_reference *reference)
{
	return reference->is_to_code && reference->distance >= 0
	               ? &code->regions.at[reference->distance]
	               : NULL;
}

static const struct sg_region *callee(const struct sg_code *code,
                                      const struct sg_reference *reference)
{
	return reference->effect == SG_CALLS ? target(code, reference) : NULL;
}

struct addresses {
	uint64_t *at;
	size_t count;
};

/* Marks those that ask, and collects the addresses at which they may keep the answers. */
static void find_answers(const struct sg_code *code, struct addresses *answers)
{
	EACH_REGION(region, code) {
		bool asks = region->asks_cpu;

		EACH_REFERENCE(reference, code, region)
			asks |= callee(code, reference) && callee(code, reference)->asks_cpu;
		if (!asks)
			continue;
		region->marks |= KNOWS;
		EACH_REFERENCE(reference, code, region) {
			int bytes = reference->effect == SG_POINTS ? POINTED_AT
			                                           : reference->effect == SG_WRITES;

			for (int i = 0;
			     i < bytes && !reference->is_to_code && answers->count < MOST_ANSWERS;
			     i++)
				SG_APPEND(answers, region->address + reference->distance + i);
		}
	}
}

static void mark_choosers(const struct sg_code *code)
{
	struct addresses answers = {0};

	find_answers(code, &answers);
	if (answers.count)
		qsort(answers.at, answers.count, sizeof *answers.at, sg_by_address);
	EACH_REGION(region, code) {
		EACH_REFERENCE(reference, code, region) {
			uint64_t address = region->address + reference->distance;

			if (!reference->is_to_code && answers.count &&
			    bsearch(&address, answers.at, answers.count, sizeof address,
			            sg_by_address))
				region->marks |= KNOWS;
		}
	}
	free(answers.at);
	EACH_REGION(region, code) {
		if (region->marks & KNOWS)
			region->marks |= CHOOSES;
		EACH_REFERENCE(reference, code, region) {
			const struct sg_region *called = callee(code, reference);

			if (called && called->marks & KNOWS && called->size <= SMALL_FUNCTION)
				region->marks |= CHOOSES;
		}
	}
}

static bool carries(enum mark mark, const struct sg_region *from,
                    const struct sg_reference *reference)
{
	bool always_runs = reference->is_certain && reference->effect == SG_CALLS;

	return mark == CHOSEN || always_runs || (mark == OPEN && !(from->marks & CHOOSES));
}

/* Gives `mark` to all that the regions with any of `sources` lead to. */
static void flood(const struct sg_code *code, unsigned sources, enum mark mark)
{
	SG_AUTO_FREE uint32_t *todo = sg_or_die(calloc(code->regions.count + 1, sizeof *todo));
	size_t count = 0;

	EACH_REGION(region, code) {
		region->marks &= (uint8_t)~VISITED;
		if (region->marks & sources) {
			region->marks |= VISITED;
			todo[count++] = (uint32_t)(region - code->regions.at);
		}
	}
	while (count) {
		const struct sg_region *from = &code->regions.at[todo[--count]];

		EACH_REFERENCE(reference, code, from) {
			struct sg_region *to = target(code, reference);

			if (!to || !carries(mark, from, reference))
				continue;
			if (!(to->marks & VISITED))
				todo[count++] = (uint32_t)reference->distance;
			to->marks |= (uint8_t)(mark | VISITED);
		}
	}
}

/* The code at a program's entry point hands main's address to libc. */
static void mark_main(const struct sg_code *code, const struct sg_elf *elf)
{
	struct sg_region *entry = sg_code_find(code, elf->header.e_entry);

	if (!entry || (elf->header.e_type != ET_EXEC && !sg_elf_segment(elf, PT_INTERP)))
		return;
	EACH_REFERENCE(reference, code, entry)
		if (reference->effect == SG_POINTS && reference->is_certain &&
		    target(code, reference))
			target(code, reference)->marks |= STARTS;
}

static void mark_all(struct sg_code *code, const struct sg_elf *elf)
{
	link_references(code);
	mark_choosers(code);
	mark_main(code, elf);
	flood(code, STARTS, STARTS);
	flood(code, CHOOSES, CHOSEN);
	EACH_REGION(region, code)
		if (!(region->marks & CHOSEN) || region->marks & STARTS)
			region->marks |= OPEN;
	flood(code, OPEN, OPEN);
}

static void mark_entry(void *context, enum sg_entry_kind kind, uint64_t address)
{
	static const uint8_t marks[] = {[SG_EXPORTED] = OPEN,
	                                [SG_CONSTRUCTOR] = STARTS,
	                                [SG_RESOLVER] = KNOWS,
	                                [SG_IMPORTED_ANSWER] = 0};
	struct graph *graph = context;
	struct sg_region *region = sg_code_find(&graph->code, address);

	graph->asks_cpu |= kind == SG_RESOLVER || kind == SG_IMPORTED_ANSWER;
	if (region)
		region->marks |= marks[kind];
}

static void sort_features(const struct graph *graph, bool is_marked, struct sg_cpu_use *use)
{
	EACH_REGION(region, &graph->code) {
		bool is_clear = is_marked && !region->is_doubtful && !(region->marks & CHOOSES);

		if (is_clear && region->marks & STARTS)
			use->at_start |= region->features;
		else if (!graph->asks_cpu && !region->is_doubtful)
			use->required |= region->features;
		else if (is_marked && !(region->marks & (OPEN | CHOOSES)))
			use->dispatched |= region->features;
		else
			use->unclear |= region->features;
	}
}

/* The level in GNU_PROPERTY_X86_ISA_1_NEEDED, which the loader enforces. */
static bool read_note(struct sg_image *image, int *level)
{
	enum { HEADER = 16, MOST = 4096 };
	const uint32_t isa_needed = 0xc0008002;
	const struct sg_section *section = sg_image_section(image, ".note.gnu.property");
	const GElf_Phdr *segment = sg_elf_segment(&image->elf, PT_GNU_PROPERTY);

	if (!section && !segment)
		return true;

	uint64_t size = sg_min(section ? section->size : segment->p_filesz, MOST);
	unsigned char note[MOST];

	if (!sg_image_read(image, section ? section->offset : segment->p_offset, note, size))
		return false;
	for (uint64_t at = HEADER; at + 12 <= size;
	     at += 8 + sg_round_up(sg_number_at(note + at + 4, 4), 8))
		for (int bit = 0; bit < SG_TOP_LEVEL && sg_number_at(note + at, 4) == isa_needed;
		     bit++)
			if (note[at + 8] >> bit & 1)
				*level = bit + 1;
	return true;
}

bool sg_cpu_use_read(struct sg_cpu_use *use, struct sg_image *image)
{
	/* Without sections we see no ifunc and no import, so there may be some. */
	struct graph graph = {.asks_cpu = !image->sections.count};
	struct sg_cpu_use found = {0};
	uint64_t features = 0;
	bool is_read = read_note(image, &found.noted_level) && sg_code_read(&graph.code, image) &&
	               sg_entries_visit(image, mark_entry, &graph);

	EACH_REGION(region, &graph.code) {
		graph.asks_cpu |= region->asks_cpu;
		features |= region->features;
	}

	bool can_mark = is_read && features && graph.code.references.count &&
	                !graph.code.lacks_references && image->elf.header.e_type != ET_REL;

	if (can_mark)
		mark_all(&graph.code, &image->elf);
	sort_features(&graph, can_mark, &found);
	sg_code_free(&graph.code);
	found.at_start |= sg_level_features(found.noted_level);
	found.asks_cpu = graph.asks_cpu;
	*use = (struct sg_cpu_use){0};
	sg_cpu_use_merge(use, &found);
	return is_read;
}

void sg_cpu_use_merge(struct sg_cpu_use *use, const struct sg_cpu_use *more)
{
	use->at_start |= more->at_start;
	use->required |= more->required | more->at_start;
	use->unclear = (use->unclear | more->unclear) & ~use->required;
	use->dispatched = (use->dispatched | more->dispatched) & ~use->required & ~use->unclear;
	use->noted_level = (int)sg_max(use->noted_level, more->noted_level);
	use->asks_cpu |= more->asks_cpu;
}
