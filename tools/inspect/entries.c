/* Finds the ways into a file's code from outside. */
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/code.h"

struct visitor {
	struct sg_image *image;
	sg_entry_fn *visit;
	void *context;
};

static bool read_item(struct sg_image *image, uint64_t offset, void *item, size_t size)
{
	const unsigned char *bytes = sg_image_view(image, offset, size);

	if (bytes)
		memcpy(item, bytes, size);
	return bytes != NULL;
}

/* Such as __cpu_model, av_get_cpu_flags and OPENSSL_ia32cap_P, but not sched_getcpu. */
static bool may_tell_about_cpu(const char *name)
{
	static const char *const signs[] = {"cpu",  "ia32cap", "hwcap",
	                                    "simd", "avx",     "SupportedTargets"};

	for (size_t i = 0; i < SG_COUNT(signs); i++)
		if (sg_contains_word(name, signs[i]))
			return !strstr(name, "sched_") && !strstr(name, "getcpu") &&
			       !strstr(name, "cputs");
	return false;
}

static bool visit_import(const struct visitor *visitor, const struct sg_section *names, uint64_t at)
{
	SG_AUTO_FREE char *name =
		sg_elf_string(&visitor->image->elf, names->offset + at,
	                      names->size - sg_min(at, names->size), visitor->image->error);

	if (name && may_tell_about_cpu(name))
		visitor->visit(visitor->context, SG_IMPORTED_ANSWER, 0);
	return name != NULL;
}

static bool visit_symbols(const struct visitor *visitor, const struct sg_section *table)
{
	struct sg_image *image = visitor->image;
	Elf64_Sym symbol;

	if (table->link >= image->sections.count)
		return SG_DAMAGED(image->error, "section %s has no table of names", table->name);
	for (uint64_t at = sizeof symbol; at + sizeof symbol <= table->size; at += sizeof symbol) {
		if (!read_item(image, table->offset + at, &symbol, sizeof symbol))
			return false;

		int type = ELF64_ST_TYPE(symbol.st_info);

		if (symbol.st_shndx == SHN_UNDEF) {
			if (!visit_import(visitor, &image->sections.at[table->link],
			                  symbol.st_name))
				return false;
		} else if (type == STT_FUNC || type == STT_GNU_IFUNC) {
			visitor->visit(visitor->context,
			               type == STT_FUNC ? SG_EXPORTED : SG_RESOLVER,
			               symbol.st_value);
		}
	}
	return true;
}

static bool visit_relocations(const struct visitor *visitor, const struct sg_section *table)
{
	const struct sg_section *constructors = sg_image_section(visitor->image, ".init_array");
	Elf64_Rela item;

	for (uint64_t at = 0; at + sizeof item <= table->size; at += sizeof item) {
		if (!read_item(visitor->image, table->offset + at, &item, sizeof item))
			return false;
		if (ELF64_R_TYPE(item.r_info) == R_X86_64_IRELATIVE)
			visitor->visit(visitor->context, SG_RESOLVER, (uint64_t)item.r_addend);
		else if (ELF64_R_TYPE(item.r_info) == R_X86_64_RELATIVE && constructors &&
		         item.r_offset - constructors->address < constructors->size)
			visitor->visit(visitor->context, SG_CONSTRUCTOR, (uint64_t)item.r_addend);
	}
	return true;
}

static bool visit_constructors(const struct visitor *visitor, const struct sg_section *table)
{
	uint64_t address;

	for (uint64_t at = 0; at + sizeof address <= table->size; at += sizeof address) {
		if (!read_item(visitor->image, table->offset + at, &address, sizeof address))
			return false;
		visitor->visit(visitor->context, SG_CONSTRUCTOR, address);
	}
	return true;
}

bool sg_entries_visit(struct sg_image *image, sg_entry_fn *visit, void *context)
{
	struct visitor visitor = {image, visit, context};
	uint32_t symbols = image->elf.header.e_type == ET_REL ? SHT_SYMTAB : SHT_DYNSYM;

	SG_EACH(section, &image->sections) {
		if (section->type == symbols && !visit_symbols(&visitor, section))
			return false;
		if (!(section->flags & SHF_ALLOC))
			continue;
		if (section->type == SHT_RELA && !visit_relocations(&visitor, section))
			return false;
		if (section->type == SHT_INIT_ARRAY && !visit_constructors(&visitor, section))
			return false;
	}
	return true;
}
