#include "hook/detour.h"

#include <sys/mman.h>

#include "core/base/system.h"
#include "hook/patch.h"
#include "hook/prologue.h"

#define LANDING_BYTES (sizeof SG_LANDING_CODE - 1)
#define LARGEST_PAGE (UINT64_C(64) << 10)

struct sg_stub {
	uint8_t entry[16];
	struct sg_detour *detour;
	void (*call_with_words)(void);
	uint8_t original[32]; /* a landing, the moved instructions, and a jump to the rest */
};

void sg_detour_call_with_words(void) __attribute__((visibility("hidden")));
SG_HIDDEN_ASSEMBLY(sg_detour_call_with_words, SG_CALL_WITH_WORDS);

/* With a margin for the stubs' own size. */
static bool is_in_reach(const void *a, const void *b)
{
	uintptr_t from = (uintptr_t)a, to = (uintptr_t)b;

	return sg_max(from, to) - sg_min(from, to) < SG_JUMP_REACH - LARGEST_PAGE;
}

/* The address is only a hint, so nothing that is mapped there is replaced. */
static void *try_to_map(uintptr_t hint, size_t bytes, const void *code)
{
	void *pages = mmap((void *)(hint & ~(LARGEST_PAGE - 1)), bytes, PROT_READ | PROT_WRITE,
	                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	if (is_in_reach(pages, code))
		return pages;
	munmap(pages, bytes);
	return NULL;
}

/* Below the code if possible, and else far above it, since a program's heap grows from its end. */
static void *map_near(const void *code, size_t bytes)
{
	uintptr_t address = (uintptr_t)code;
	void *pages = NULL;

	for (uint64_t gap = SG_JUMP_REACH / 2; !pages && gap >= LARGEST_PAGE; gap /= 2)
		if (gap + LARGEST_PAGE <= address)
			pages = try_to_map(address - gap, bytes, code);
	for (uint64_t gap = SG_JUMP_REACH / 2; !pages && gap >= LARGEST_PAGE; gap /= 2)
		pages = try_to_map(address + gap, bytes, code);
	return pages;
}

/* Leaves `original` NULL if the function cannot be wrapped. */
static void write_stub(struct sg_stub *stub, struct sg_detour *detour)
{
	/* Indirect calls must still find the landing where it is. */
	if (detour->size > LANDING_BYTES &&
	    memcmp(detour->code, SG_LANDING_CODE, LANDING_BYTES) == 0) {
		detour->code += LANDING_BYTES;
		detour->size -= LANDING_BYTES;
	}

	size_t moved = sg_prologue_movable(detour->code, detour->size);
	uint8_t *jump = stub->original + LANDING_BYTES + moved;

	if (!moved || !is_in_reach(stub, detour->code))
		return;
	*stub = (struct sg_stub){SG_STUB_CODE, detour, sg_detour_call_with_words, SG_LANDING_CODE};
	memcpy(jump - moved, detour->code, moved);
	sg_prologue_jump(jump, jump, detour->code + moved);
	detour->original = stub->original;
}

static void encode_jump(const struct sg_detour *detour, uint8_t jump[SG_JUMP_BYTES])
{
	sg_prologue_jump(jump, detour->code,
	                 (char *)detour->original - offsetof(struct sg_stub, original));
}

static bool write_stubs(struct sg_detours *detours)
{
	for (const struct sg_detour *detour = detours->first; detour; detour = detour->next)
		detours->stub_bytes += sizeof *detours->stubs;
	detours->stubs =
		detours->first ? map_near(detours->first->code, detours->stub_bytes) : NULL;
	if (!detours->stubs)
		return false;

	struct sg_stub *stub = detours->stubs;

	for (struct sg_detour *detour = detours->first; detour; detour = detour->next)
		write_stub(stub++, detour);
	__builtin___clear_cache((char *)detours->stubs, (char *)stub);
	return mprotect(detours->stubs, detours->stub_bytes, PROT_READ | PROT_EXEC) == 0;
}

bool sg_detours_install(struct sg_detours *detours, const struct sg_object *object)
{
	struct sg_patch patch = {.object = object};
	bool has_all = true;

	if (!write_stubs(detours))
		return false;
	for (const struct sg_detour *detour = detours->first; detour; detour = detour->next) {
		uint8_t jump[SG_JUMP_BYTES];

		if (detour->original) {
			encode_jump(detour, jump);
			sg_patch_code(&patch, detour->code, jump, sizeof jump);
		} else {
			has_all = false;
		}
	}
	return sg_patch_finish(&patch) == 0 && has_all;
}

bool sg_detours_are_in(const struct sg_detours *detours, const struct sg_object *object)
{
	for (const struct sg_detour *detour = detours->first; detour; detour = detour->next) {
		uint8_t jump[SG_JUMP_BYTES];

		if (!detour->original || !sg_object_has_code(object, detour->code, sizeof jump))
			continue;
		encode_jump(detour, jump);
		if (memcmp(detour->code, jump, sizeof jump) == 0)
			return true;
	}
	return false;
}

void sg_detours_release(struct sg_detours *detours)
{
	if (detours->stubs)
		munmap(detours->stubs, detours->stub_bytes);
}
