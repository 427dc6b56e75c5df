/*
 * A feature is required if its code can be reached without passing a function that tests the CPU.
 * docs/inspect.md states the rules. Where they could err, they lean to "unclear".
 */
#include "inspect/cpu_use.h"

#include <stdlib.h>

#include "core/base/system.h"
#include "inspect/code.h"
#include "inspect/decoder.h"
#include "util/cli.h"

#define SMALL_FUNCTION 128 /* bytes: a wrapper that only returns what cpuid said */
#define POINTED_AT 16      /* bytes that a pointer to stored cpuid results may cover */
#define MOST_ANSWERS 65536

enum mark {
	KNOWS = 1, /* it resolves an ifunc, runs cpuid, calls one that does, or reads the results */
	CHOOSES = 2,  /* it KNOWS, or it calls a small function that does */
	CHOSEN = 4,   /* a function that CHOOSES leads to it */
	OPEN = 8,     /* it can be reached without a choice */
	STARTS = 16,  /* it runs whenever the file is started or loaded */
	VISITED = 32, /* by the current call of spread() */
};

struct call_graph {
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

#define EACH_REFERENCE(reference, code, region)                                                  \
	for (struct sg_reference *reference = (code)->references.at + (region)->first_reference; \
	     reference < references_end(code, region); reference++)

/* From here on, a reference to code holds a region's index, or -1, in place of its distance. */
static void link_references(struct sg_code *code)
{
	SG_EACH(region, &code->regions) {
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

/* Marks the functions that run cpuid or call one that does, and lists where they write. */
static void find_answers(const struct sg_code *code, struct addresses *answers)
{
	SG_EACH(region, &code->regions) {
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
	SG_SORT(&answers, sg_by_address);
	SG_EACH(region, &code->regions) {
		EACH_REFERENCE(reference, code, region) {
			uint64_t address = region->address + reference->distance;

			if (!reference->is_to_code && answers.count &&
			    bsearch(&address, answers.at, answers.count, sizeof address,
			            sg_by_address))
				region->marks |= KNOWS;
		}
	}
	free(answers.at);
	SG_EACH(region, &code->regions) {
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

/* Spreads `mark` along the references, from the regions that have any of the marks in `sources`. */
static void spread(const struct sg_code *code, unsigned sources, enum mark mark)
{
	SG_AUTO_FREE uint32_t *todo = sg_or_die(calloc(code->regions.count + 1, sizeof *todo));
	size_t count = 0;

	SG_EACH(region, &code->regions) {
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
	spread(code, STARTS, STARTS);
	spread(code, CHOOSES, CHOSEN);
	SG_EACH(region, &code->regions)
		if (!(region->marks & CHOSEN) || region->marks & STARTS)
			region->marks |= OPEN;
	spread(code, OPEN, OPEN);
}

static void mark_entry(void *context, enum sg_entry_kind kind, uint64_t address)
{
	static const uint8_t marks[] = {[SG_EXPORTED] = OPEN,
	                                [SG_CONSTRUCTOR] = STARTS,
	                                [SG_RESOLVER] = KNOWS,
	                                [SG_IMPORTED_ANSWER] = 0};
	struct call_graph *graph = context;
	struct sg_region *region = sg_code_find(&graph->code, address);

	graph->asks_cpu |= kind == SG_RESOLVER || kind == SG_IMPORTED_ANSWER;
	if (region)
		region->marks |= marks[kind];
}

static void sort_features(const struct call_graph *graph, bool is_marked, struct sg_cpu_use *use)
{
	SG_EACH(region, &graph->code.regions) {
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
	struct call_graph graph = {.asks_cpu = !image->sections.count};
	struct sg_cpu_use found = {0};
	uint64_t features = 0;
	bool is_read = read_note(image, &found.noted_level) && sg_code_read(&graph.code, image) &&
	               sg_entries_visit(image, mark_entry, &graph);

	SG_EACH(region, &graph.code.regions) {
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
