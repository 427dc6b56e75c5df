/* Reads the dynamic section of a loaded ELF object. Calls nothing, so it works at any moment. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct sg_relocations {
	const ElfW(Rela) *at;
	size_t count;
};

struct sg_object {
	uintptr_t base;
	const char *path, *soname; /* "" if it has none */
	const ElfW(Phdr) *segments;
	size_t segment_count;

	ElfW(Sym) *symbols;
	const char *strings;
	const uint32_t *hash, *gnu_hash;
	const ElfW(Half) *versions;
	struct sg_relocations relocations[2]; /* of data, and of calls */
};

/* The first leaves out the path and the segments. Both are false if it has no symbol table. */
bool sg_object_from_dynamic(struct sg_object *object, uintptr_t base, const ElfW(Dyn) *dynamic);
bool sg_object_from_info(struct sg_object *object, const struct dl_phdr_info *info);

/* Sets the base and the SONAME alone, which is much cheaper. */
void sg_object_name_only(struct sg_object *object, uintptr_t base, const ElfW(Dyn) *dynamic);

/* These set the base and the segments alone. The second is false if they are not easily found. */
void sg_object_segments_from_info(struct sg_object *object, const struct dl_phdr_info *info);
bool sg_object_segments_from_dynamic(struct sg_object *object, uintptr_t base,
                                     const ElfW(Dyn) *dynamic);

/*
 * Whether its thread-local variables are aligned to 4 KiB. The CUDA runtime's are, in releases 11.2
 * to 13.2 and on both processors, and hardly any other code's. Needs the segments.
 */
#define SG_TLS_PAGE_BYTES 4096
bool sg_object_has_page_aligned_tls(const struct sg_object *object);

/* Whether those bytes are instructions of the object's that can be read. Needs the segments. */
bool sg_object_has_code(const struct sg_object *object, const void *code, size_t size);

/* Whether a relocation names the symbol. */
bool sg_object_imports(const struct sg_object *object, const char *name);

/* The default version of a name that the object defines, or NULL. The second wants a function. */
ElfW(Sym) *sg_object_symbol(const struct sg_object *object, const char *name);
ElfW(Sym) *sg_object_function(const struct sg_object *object, const char *name);

void *sg_object_address(const struct sg_object *object, const ElfW(Sym) *symbol);

/* For going through all of its functions, in their default versions. */
uint32_t sg_object_symbol_count(const struct sg_object *object);
bool sg_object_exports_function(const struct sg_object *object, uint32_t index);

/* Whether the symbol still points into the object. Needs the segments. */
bool sg_object_holds(const struct sg_object *object, const ElfW(Sym) *symbol);

/*
 * Whether the SONAME is `name`, also as wheels rename it: libcudart.so.12 and libcudart-1a2b.so.12
 * are both "libcudart", and neither is "libcuda".
 */
bool sg_object_is(const struct sg_object *object, const char *name);
