#include "hook/patch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/text.h"
#include "hook/machine.h"

static bool holds_address(const ElfW(Rela) *relocation)
{
	uint64_t type = ELF64_R_TYPE(relocation->r_info);

	return type == SG_R_CALL || type == SG_R_ADDRESS ||
	       (type == SG_R_DATA && relocation->r_addend == 0);
}

static int protection_of(const ElfW(Phdr) *segment)
{
	if (segment->p_type == PT_GNU_RELRO)
		return PROT_READ;
	return (segment->p_flags & PF_R ? PROT_READ : 0) |
	       (segment->p_flags & PF_W ? PROT_WRITE : 0) |
	       (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void close_range_of(struct sg_patch *patch)
{
	if (patch->end)
		mprotect((void *)patch->start, patch->end - patch->start, patch->protection);
	patch->start = patch->end = 0;
}

/* Finds the read-only pages around the address. False if it is writable anyway. */
static bool find_range(const struct sg_object *object, uintptr_t address, struct sg_patch *range)
{
	uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);

	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];
		uintptr_t start = object->base + segment->p_vaddr, end = start + segment->p_memsz;

		/* The loader protects only the whole pages of RELRO. */
		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
			end += page - 1;
		else if (segment->p_type != PT_GNU_RELRO)
			continue;
		range->start = start & ~(page - 1);
		range->end = end & ~(page - 1);
		range->protection = protection_of(segment);
		if (address >= range->start && address < range->end)
			return true;
	}
	return false;
}

static bool make_writable(struct sg_patch *patch, const void *where)
{
	uintptr_t address = (uintptr_t)where;
	struct sg_patch range = *patch;

	if ((address < patch->start || address >= patch->end) &&
	    find_range(patch->object, address, &range)) {
		close_range_of(patch);
		if (mprotect((void *)range.start, range.end - range.start,
		             range.protection | PROT_WRITE) != 0) {
			patch->error = patch->error ? patch->error : errno;
			return false;
		}
		*patch = range;
	}
	return true;
}

void sg_patch_write(struct sg_patch *patch, void *where, uintptr_t value)
{
	if (make_writable(patch, where))
		__atomic_store_n((uintptr_t *)where, value, __ATOMIC_RELEASE);
}

void sg_patch_code(struct sg_patch *patch, void *where, const void *code, size_t size)
{
	if (!make_writable(patch, where))
		return;
	memcpy(where, code, size);
	__builtin___clear_cache(where, (char *)where + size);
}

int sg_patch_slots(const struct sg_object *object, sg_replace_fn *replace, const void *context)
{
	struct sg_patch patch = {.object = object};

	for (size_t table = 0; table < SG_COUNT(object->relocations); table++) {
		const struct sg_relocations *relocations = &object->relocations[table];

		for (size_t i = 0; relocations->at && i < relocations->count; i++) {
			const ElfW(Rela) *relocation = &relocations->at[i];
			uintptr_t address = object->base + relocation->r_offset;

			if (!holds_address(relocation) || address % sizeof(void *))
				continue;

			const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
			void **slot = (void **)address;
			void *replacement =
				replace(context, object->strings + symbol->st_name, *slot);

			if (replacement && replacement != *slot)
				sg_patch_write(&patch, slot, (uintptr_t)replacement);
		}
	}
	return sg_patch_finish(&patch);
}

int sg_patch_finish(struct sg_patch *patch)
{
	close_range_of(patch);
	return patch->error;
}
