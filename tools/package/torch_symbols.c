/* Other symbols are not checked: the process may have them from Python or from any library. */
#include "package/torch_symbols.h"

#include <stdlib.h>

#define LARGEST_TABLE (256u << 20)

struct torch_import {
	char *name;
	bool is_defined;
};

struct torch_imports {
	struct torch_import *at;
	size_t count;
};

/* In the namespaces c10, at and torch, or of the stable C interface. */
static bool is_torchs(const char *name)
{
	const char *scoped = sg_skip_prefix(name, "_ZNK") ?: sg_skip_prefix(name, "_ZN") ?: "";

	return sg_skip_prefix(scoped, "3c10") || sg_skip_prefix(scoped, "2at") ||
	       sg_skip_prefix(scoped, "5torch") || sg_skip_prefix(name, "aoti_torch_");
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct torch_import *)a)->name,
	              ((const struct torch_import *)b)->name);
}

static void add_import(struct torch_imports *imports, const Elf64_Sym *symbol, char *name)
{
	if (symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
		SG_APPEND(imports, (struct torch_import){sg_text("%s", name), false});
}

static void note_definition(struct torch_imports *imports, const Elf64_Sym *symbol, char *name)
{
	struct torch_import key = {name, false};
	struct torch_import *import =
		bsearch(&key, imports->at, imports->count, sizeof key, by_name);

	if (import && symbol->st_shndx != SHN_UNDEF)
		import->is_defined = true;
}

static bool visit_table(struct sg_image *image, const struct sg_section *table,
                        struct torch_imports *imports, __typeof__(add_import) *visit)
{
	if (table->link >= image->sections.count ||
	    image->sections.at[table->link].size > LARGEST_TABLE)
		return false;

	const struct sg_section *strings = &image->sections.at[table->link];
	SG_AUTO_FREE char *names = sg_or_die(calloc(1, strings->size + 1));
	Elf64_Sym symbol;

	if (!sg_image_read(image, strings->offset, names, strings->size))
		return false;
	for (uint64_t at = 0; at + sizeof symbol <= table->size; at += sizeof symbol) {
		const unsigned char *bytes =
			sg_image_view(image, table->offset + at, sizeof symbol);

		if (!bytes)
			return false;
		memcpy(&symbol, bytes, sizeof symbol);
		if (symbol.st_name < strings->size && is_torchs(names + symbol.st_name))
			visit(imports, &symbol, names + symbol.st_name);
	}
	return true;
}

/* Returns whether the file's symbols could be read. */
static bool visit_file(const struct sg_part *part, struct torch_imports *imports,
                       __typeof__(add_import) *visit)
{
	struct sg_image image;
	struct sg_error unused;
	bool is_read = false;

	if (sg_image_open(&image, part->object->host_path, &unused))
		SG_EACH(table, &image.sections)
			if (table->type == SHT_DYNSYM && !is_read)
				is_read = visit_table(&image, table, imports, visit);
	sg_image_close(&image);
	return is_read;
}

static bool links_torch(const struct sg_part *part)
{
	SG_EACH(name, &part->object->linkage.needed)
		if (sg_name_matches(*name, SG_TORCH_LIBRARIES))
			return true;
	return false;
}

static void check_part(struct sg_subject *subject, const struct sg_part *part)
{
	struct torch_imports imports = {0};
	bool can_tell = visit_file(part, &imports, add_import) && imports.count;

	SG_SORT(&imports, by_name);
	SG_EACH(other, &subject->parts)
		can_tell =
			can_tell && (other == part || visit_file(other, &imports, note_definition));
	SG_EACH(import, &imports) {
		if (can_tell && !import->is_defined && !subject->lacks_symbols) {
			sg_strings_add(
				&subject->problems,
				"%s was built for another PyTorch: this one lacks the symbol %.200s",
				part->object->path, import->name);
			subject->lacks_symbols = true;
		}
		free(import->name);
	}
	free(imports.at);
}

void sg_torch_symbols_check(struct sg_subject *subject)
{
	if (subject->kind != SG_LIBRARY || subject->machine != EM_X86_64 || subject->problems.count)
		return;
	SG_EACH(library, &subject->expected)
		if (!sg_is_vendor_library(library->name) &&
		    !sg_name_matches(library->name, SG_NVIDIA_DRIVER))
			return;
	SG_EACH(part, &subject->parts)
		if (links_torch(part) && !sg_name_matches(part->name, SG_TORCH_LIBRARIES))
			check_part(subject, part);
}
