#include "elf/linkage.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define MOST_ENTRIES 8192 /* in any one table; real files have a few hundred at most */

struct linkage_reader {
	const struct sg_elf *elf;
	uint64_t strings_at, strings_size;
	struct sg_error *error;
};

/* libelf keeps the chunk until the file is closed. */
static Elf_Data *dynamic_entries(const struct sg_elf *elf)
{
	const GElf_Phdr *segment = sg_elf_segment(elf, PT_DYNAMIC);
	uint64_t offset;

	if (!segment || !sg_elf_offset_of(elf, segment->p_vaddr, &offset))
		return NULL;
	return elf_getdata_rawchunk(elf->handle, (int64_t)offset,
	                            sg_min(segment->p_filesz, MOST_ENTRIES * sizeof(GElf_Dyn)),
	                            ELF_T_DYN);
}

static bool get_entry(Elf_Data *entries, int index, GElf_Dyn *entry)
{
	return gelf_getdyn(entries, index, entry) && entry->d_tag != DT_NULL;
}

uint64_t sg_elf_dynamic_value(const struct sg_elf *elf, int64_t tag)
{
	Elf_Data *entries = dynamic_entries(elf);
	GElf_Dyn entry;

	for (int i = 0; get_entry(entries, i, &entry); i++)
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	return 0;
}

static bool read_name(const struct linkage_reader *reader, uint64_t at, char **name)
{
	free(*name);
	*name = sg_elf_string(reader->elf, reader->strings_at + at,
	                      reader->strings_size - sg_min(at, reader->strings_size),
	                      reader->error);
	return *name != NULL;
}

static bool add_name(const struct linkage_reader *reader, uint64_t at, struct sg_strings *names)
{
	SG_AUTO_FREE char *name = NULL;

	if (!read_name(reader, at, &name))
		return false;
	sg_strings_add(names, "%s", name);
	return true;
}

/* Version records have one layout in 32-bit and 64-bit files. */
static bool read_record(const struct linkage_reader *reader, uint64_t address, void *record,
                        size_t size)
{
	uint64_t offset;

	if (!sg_elf_offset_of(reader->elf, address, &offset))
		return SG_DAMAGED(reader->error, "its symbol versions lie outside its segments");
	return sg_elf_read(reader->elf, offset, record, size, reader->error);
}

static bool read_needs_of(const struct linkage_reader *reader, uint64_t address, uint64_t library,
                          struct sg_linkage *linkage)
{
	for (GElf_Vernaux version = {.vna_next = 1}; version.vna_next;
	     address += version.vna_next) {
		if (linkage->version_needs.count == MOST_ENTRIES)
			return SG_DAMAGED(reader->error, "its list of symbol versions has no end");
		if (!read_record(reader, address, &version, sizeof version))
			return false;
		SG_APPEND(&linkage->version_needs,
		          (struct sg_version_need){.is_weak = version.vna_flags & VER_FLG_WEAK});

		struct sg_version_need *need =
			&linkage->version_needs.at[linkage->version_needs.count - 1];

		if (!read_name(reader, library, &need->library) ||
		    !read_name(reader, version.vna_name, &need->version))
			return false;
	}
	return true;
}

static bool read_needs(const struct linkage_reader *reader, uint64_t address,
                       struct sg_linkage *linkage)
{
	for (GElf_Verneed library = {.vn_next = 1}; library.vn_next; address += library.vn_next)
		if (!read_record(reader, address, &library, sizeof library) ||
		    !read_needs_of(reader, address + library.vn_aux, library.vn_file, linkage))
			return false;
	return true;
}

static bool read_versions(const struct linkage_reader *reader, uint64_t address,
                          struct sg_strings *versions)
{
	GElf_Verdef version;
	GElf_Verdaux name;

	for (int i = 0; i < MOST_ENTRIES; i++, address += version.vd_next) {
		if (!read_record(reader, address, &version, sizeof version) ||
		    !read_record(reader, address + version.vd_aux, &name, sizeof name) ||
		    !add_name(reader, name.vda_name, versions))
			return false;
		if (!version.vd_next)
			return true;
	}
	return SG_DAMAGED(reader->error, "its list of symbol versions has no end");
}

static bool read_entry(const struct linkage_reader *reader, const GElf_Dyn *entry,
                       struct sg_linkage *linkage)
{
	uint64_t value = entry->d_un.d_val;
	bool is_little_endian = reader->elf->header.e_ident[EI_DATA] == ELFDATA2LSB;

	switch (entry->d_tag) {
	case DT_NEEDED:
	case DT_FILTER:
		return add_name(reader, value, &linkage->needed);
	case DT_SONAME:
		return read_name(reader, value, &linkage->soname);
	case DT_RPATH:
		return read_name(reader, value, &linkage->rpath);
	case DT_RUNPATH:
		return read_name(reader, value, &linkage->runpath);
	case DT_VERNEED:
		return !is_little_endian || read_needs(reader, value, linkage);
	case DT_VERDEF:
		return !is_little_endian || read_versions(reader, value, &linkage->versions);
	case DT_FLAGS_1:
		linkage->flags_1 = value;
		return true;
	default:
		return true;
	}
}

bool sg_linkage_read(struct sg_linkage *linkage, const struct sg_elf *elf, struct sg_error *error)
{
	const GElf_Phdr *interpreter = sg_elf_segment(elf, PT_INTERP);
	struct linkage_reader reader = {elf, 0, sg_elf_dynamic_value(elf, DT_STRSZ), error};
	Elf_Data *entries = dynamic_entries(elf);
	GElf_Dyn entry;

	*linkage = (struct sg_linkage){0};
	if (interpreter) {
		linkage->interpreter =
			sg_elf_string(elf, interpreter->p_offset, interpreter->p_filesz, error);
		if (!linkage->interpreter)
			return false;
	}
	if (!sg_elf_segment(elf, PT_DYNAMIC))
		return true;
	if (!entries ||
	    !sg_elf_offset_of(elf, sg_elf_dynamic_value(elf, DT_STRTAB), &reader.strings_at))
		return SG_DAMAGED(error, "its dynamic section lies outside its segments");
	for (int i = 0; get_entry(entries, i, &entry); i++)
		if (!read_entry(&reader, &entry, linkage))
			return false;
	return true;
}

void sg_linkage_free(struct sg_linkage *linkage)
{
	SG_EACH(need, &linkage->version_needs) {
		free(need->library);
		free(need->version);
	}
	free(linkage->version_needs.at);
	sg_strings_free(&linkage->needed);
	sg_strings_free(&linkage->versions);
	free(linkage->interpreter);
	free(linkage->soname);
	free(linkage->rpath);
	free(linkage->runpath);
	*linkage = (struct sg_linkage){0};
}

/* A version's family is the GLIBC_ of GLIBC_2.34, or of GLIBC_PRIVATE. */
static size_t family_length(const char *version)
{
	size_t length = strlen(version);

	while (length && (sg_is_digit(version[length - 1]) || version[length - 1] == '.'))
		length--;
	return version[length] || !strchr(version, '_') ? length : strcspn(version, "_") + 1;
}

const char *sg_linkage_newest(const struct sg_linkage *linkage, const char *like)
{
	size_t length = family_length(like);
	const char *newest = NULL;

	SG_EACH(version, &linkage->versions)
		if (strncmp(*version, like, length) == 0 && sg_is_digit((*version)[length]) &&
		    (!newest || strverscmp(*version, newest) > 0))
			newest = *version;
	return newest;
}
