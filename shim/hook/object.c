#include "hook/object.h"

#include "core/base/text.h"

#define VERSION_IS_HIDDEN 0x8000
#define SMALLEST_PAGE 4096

/* glibc relocates these addresses in place, except in the vDSO. musl never does. */
static void *table(uintptr_t base, const ElfW(Dyn) *entry)
{
	return (void *)(entry->d_un.d_ptr < base ? base + entry->d_un.d_ptr : entry->d_un.d_ptr);
}

bool sg_object_from_dynamic(struct sg_object *object, uintptr_t base, const ElfW(Dyn) *dynamic)
{
	struct sg_relocations data = {0}, calls = {0};
	size_t soname = 0, relative_count = 0;

	object->base = base;
	object->symbols = NULL;
	object->strings = NULL;
	object->hash = object->gnu_hash = NULL;
	object->versions = NULL;
	for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++) {
		/* clang-format off */
		switch (entry->d_tag) {
		case DT_SYMTAB:    object->symbols = table(base, entry); break;
		case DT_STRTAB:    object->strings = table(base, entry); break;
		case DT_HASH:      object->hash = table(base, entry); break;
		case DT_GNU_HASH:  object->gnu_hash = table(base, entry); break;
		case DT_VERSYM:    object->versions = table(base, entry); break;
		case DT_SONAME:    soname = entry->d_un.d_val; break;
		case DT_RELA:      data.at = table(base, entry); break;
		case DT_RELASZ:    data.count = entry->d_un.d_val / sizeof *data.at; break;
		case DT_RELACOUNT: relative_count = entry->d_un.d_val; break;
		case DT_JMPREL:    calls.at = table(base, entry); break;
		case DT_PLTRELSZ:  calls.count = entry->d_un.d_val / sizeof *calls.at; break;
		default:           break;
		}
		/* clang-format on */
	}
	if (!object->symbols || !object->strings)
		return false;

	/* Relative relocations come first and name no symbol. */
	if (data.at && relative_count <= data.count)
		data = (struct sg_relocations){data.at + relative_count,
		                               data.count - relative_count};
	object->relocations[0] = data;
	object->relocations[1] = calls;
	object->soname = object->strings + soname;
	return true;
}

void sg_object_name_only(struct sg_object *object, uintptr_t base, const ElfW(Dyn) *dynamic)
{
	const char *strings = NULL;
	size_t soname = 0;

	for (; dynamic && dynamic->d_tag != DT_NULL && !(strings && soname); dynamic++) {
		if (dynamic->d_tag == DT_STRTAB)
			strings = table(base, dynamic);
		else if (dynamic->d_tag == DT_SONAME)
			soname = dynamic->d_un.d_val;
	}
	object->base = base;
	object->soname = strings ? strings + soname : "";
}

void sg_object_segments_from_info(struct sg_object *object, const struct dl_phdr_info *info)
{
	object->base = info->dlpi_addr;
	object->segments = info->dlpi_phdr;
	object->segment_count = info->dlpi_phnum;
}

/* The base is mapped for certain only if a table lies in its page, as one usually does. */
bool sg_object_segments_from_dynamic(struct sg_object *object, uintptr_t base,
                                     const ElfW(Dyn) *dynamic)
{
	const ElfW(Ehdr) *header = (const void *)base;

	while (dynamic->d_tag != DT_NULL && dynamic->d_tag != DT_GNU_HASH &&
	       dynamic->d_tag != DT_HASH && dynamic->d_tag != DT_SYMTAB)
		dynamic++;
	if (dynamic->d_tag == DT_NULL || (uintptr_t)table(base, dynamic) - base >= SMALLEST_PAGE ||
	    __builtin_memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_phoff + header->e_phnum * sizeof *object->segments > SMALLEST_PAGE)
		return false;
	object->base = base;
	object->segments = (const void *)(base + header->e_phoff);
	object->segment_count = header->e_phnum;
	return true;
}

bool sg_object_has_page_aligned_tls(const struct sg_object *object)
{
	for (size_t i = 0; i < object->segment_count; i++)
		if (object->segments[i].p_type == PT_TLS)
			return object->segments[i].p_align >= SG_TLS_PAGE_BYTES;
	return false;
}

bool sg_object_has_code(const struct sg_object *object, const void *code, size_t size)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    segment->p_flags & PF_R && size <= segment->p_filesz &&
		    (uintptr_t)code - object->base - segment->p_vaddr <= segment->p_filesz - size)
			return true;
	}
	return false;
}

bool sg_object_from_info(struct sg_object *object, const struct dl_phdr_info *info)
{
	object->path = info->dlpi_name ? info->dlpi_name : "";
	sg_object_segments_from_info(object, info);
	for (size_t i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
			return sg_object_from_dynamic(
				object, info->dlpi_addr,
				(const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr));
	return false;
}

static bool exports(const struct sg_object *object, uint32_t index)
{
	return object->symbols[index].st_shndx != SHN_UNDEF &&
	       !(object->versions && object->versions[index] & VERSION_IS_HIDDEN);
}

bool sg_object_exports_function(const struct sg_object *object, uint32_t index)
{
	return ELF64_ST_TYPE(object->symbols[index].st_info) == STT_FUNC && exports(object, index);
}

static bool is_named(const struct sg_object *object, uint32_t index, const char *name)
{
	const char *rest = sg_skip_prefix(object->strings + object->symbols[index].st_name, name);

	return rest && !*rest;
}

static bool defines(const struct sg_object *object, uint32_t index, const char *name)
{
	return is_named(object, index, name) && exports(object, index);
}

bool sg_object_imports(const struct sg_object *object, const char *name)
{
	for (size_t kind = 0; kind < SG_COUNT(object->relocations); kind++) {
		const struct sg_relocations *relocations = &object->relocations[kind];

		for (size_t i = 0; relocations->at && i < relocations->count; i++)
			if (is_named(object, (uint32_t)ELF64_R_SYM(relocations->at[i].r_info),
			             name))
				return true;
	}
	return false;
}

static const uint32_t *gnu_buckets(const uint32_t *header)
{
	return header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
}

uint32_t sg_object_symbol_count(const struct sg_object *object)
{
	if (!object->gnu_hash)
		return object->hash ? object->hash[1] : 0;

	/* GNU's table has no count, but the last symbol ends the chain that starts last. */
	uint32_t bucket_count = object->gnu_hash[0], first_hashed = object->gnu_hash[1], last = 0;
	const uint32_t *buckets = gnu_buckets(object->gnu_hash), *chain = buckets + bucket_count;

	for (uint32_t i = bucket_count; i > 0 && !last; i--)
		last = buckets[i - 1];
	while (last && !(chain[last - first_hashed] & 1))
		last++;
	return last + 1;
}

static uint32_t find_by_gnu_hash(const struct sg_object *object, const char *name)
{
	const uint32_t *header = object->gnu_hash;
	uint32_t bucket_count = header[0], first_hashed = header[1], hash = 5381;
	const uint32_t *buckets = gnu_buckets(header), *chain = buckets + bucket_count;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i; i++) {
		if ((chain[i - first_hashed] | 1) == (hash | 1) && defines(object, i, name))
			return i;
		if (chain[i - first_hashed] & 1)
			break;
	}
	return 0;
}

static uint32_t find_by_old_hash(const struct sg_object *object, const char *name)
{
	uint32_t bucket_count = object->hash[0], hash = 0;
	const uint32_t *buckets = object->hash + 2, *chain = buckets + bucket_count;

	for (const char *c = name; *c; c++) {
		hash = (hash << 4) + (unsigned char)*c;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i; i = chain[i])
		if (defines(object, i, name))
			return i;
	return 0;
}

ElfW(Sym) *sg_object_symbol(const struct sg_object *object, const char *name)
{
	uint32_t index = 0;

	if (object->gnu_hash)
		index = find_by_gnu_hash(object, name);
	else if (object->hash)
		index = find_by_old_hash(object, name);
	return index ? &object->symbols[index] : NULL;
}

ElfW(Sym) *sg_object_function(const struct sg_object *object, const char *name)
{
	ElfW(Sym) *symbol = sg_object_symbol(object, name);

	return symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? symbol : NULL;
}

void *sg_object_address(const struct sg_object *object, const ElfW(Sym) *symbol)
{
	return (void *)(object->base + symbol->st_value);
}

bool sg_object_holds(const struct sg_object *object, const ElfW(Sym) *symbol)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD &&
		    symbol->st_value - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

bool sg_object_is(const struct sg_object *object, const char *name)
{
	const char *rest = sg_skip_prefix(object->soname, name);

	return rest && (*rest == '.' || *rest == '-');
}
