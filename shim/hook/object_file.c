#include "hook/object_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

static bool read_at(const struct sg_object_file *file, uint64_t offset, void *to, size_t size)
{
	return pread(file->fd, to, size, (off_t)offset) == (ssize_t)size;
}

static bool has_at(const struct sg_object_file *file, uint64_t offset, const void *bytes,
                   size_t size)
{
	char chunk[1024];

	for (size_t done = 0, length; done < size; done += length) {
		length = sg_min(size - done, sizeof chunk);
		if (!read_at(file, offset + done, chunk, length) ||
		    memcmp(chunk, (const char *)bytes + done, length) != 0)
			return false;
	}
	return true;
}

/* The loaded segment that has those bytes from the file, or NULL. */
static const ElfW(Phdr) *segment_of(const struct sg_object *object, uint64_t address, uint64_t size)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
		    size <= segment->p_filesz &&
		    address - segment->p_vaddr <= segment->p_filesz - size)
			return segment;
	}
	return NULL;
}

/* `address` is as the file gives it. */
static bool is_as_in_memory(const struct sg_object_file *file, uint64_t address, uint64_t size)
{
	const ElfW(Phdr) *segment = segment_of(file->object, address, size);

	return segment && has_at(file, segment->p_offset + address - segment->p_vaddr,
	                         (const void *)(file->object->base + address), size);
}

/* The build id is one of the notes. */
static bool matches_object(const struct sg_object_file *file, const ElfW(Ehdr) *header)
{
	const struct sg_object *object = file->object;

	if (!has_at(file, header->e_phoff, object->segments,
	            object->segment_count * sizeof *object->segments))
		return false;
	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *note = &object->segments[i];

		if (note->p_type == PT_NOTE && segment_of(object, note->p_vaddr, note->p_filesz) &&
		    !is_as_in_memory(file, note->p_vaddr, note->p_filesz))
			return false;
	}
	return true;
}

static bool open_if_matching(struct sg_object_file *file, const char *path, ElfW(Ehdr) *header)
{
	struct stat status;

	/* Whatever has the name now must not block us. */
	file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (file->fd < 0)
		return false;
	if (sg_stat_fd(file->fd, &status) && read_at(file, 0, header, sizeof *header) &&
	    matches_object(file, header)) {
		file->size = (uint64_t)status.st_size;
		return true;
	}
	close(file->fd);
	return false;
}

static uint64_t scan_hex(const char **text)
{
	uint64_t value = 0;

	for (int digit; (digit = sg_hex_digit(**text)) >= 0; ++*text)
		value = value << 4 | (uint64_t)digit;
	++*text;
	return value;
}

/* The kernel knows the name of a file that has moved, and of a program that was given to ld.so. */
static bool open_mapped_file(struct sg_object_file *file, ElfW(Ehdr) *header)
{
	SG_AUTO_FREE char *maps = sg_read_file("/proc/self/maps", NULL);
	uintptr_t inside = (uintptr_t)file->object->symbols;

	for (char *rest = maps, *line; maps && (line = sg_strsep(&rest, "\n"));) {
		const char *range = line, *path = strchr(line, '/');

		if (path && scan_hex(&range) <= inside && inside < scan_hex(&range))
			return open_if_matching(file, path, header);
	}
	return false;
}

static size_t page_offset(uint64_t address)
{
	return address % (uint64_t)sysconf(_SC_PAGESIZE);
}

static bool map_part(const struct sg_object_file *file, uint64_t offset, uint64_t size,
                     struct sg_file_part *part)
{
	size_t before = page_offset(offset);

	if (!size || size > file->size || offset > file->size - size)
		return false;

	const char *pages = mmap(NULL, before + size, PROT_READ, MAP_PRIVATE, file->fd,
	                         (off_t)(offset - before));

	if (pages != MAP_FAILED)
		*part = (struct sg_file_part){pages + before, size};
	return part->at;
}

static void unmap_part(const struct sg_file_part *part)
{
	size_t before = page_offset((uintptr_t)part->at);

	if (part->at)
		munmap((void *)(part->at - before), before + part->size);
}

static bool map_symbols(struct sg_object_file *file, const ElfW(Ehdr) *header)
{
	size_t count = header->e_shnum;
	SG_AUTO_FREE ElfW(Shdr) *sections = count ? calloc(count, sizeof *sections) : NULL;
	const ElfW(Shdr) *table = NULL;

	if (!sections || !read_at(file, header->e_shoff, sections, count * sizeof *sections))
		return false;
	for (size_t i = 0; i < count; i++)
		if (sections[i].sh_type == SHT_SYMTAB ||
		    (sections[i].sh_type == SHT_DYNSYM && !table))
			table = &sections[i];
	if (!table || table->sh_link >= count || table->sh_offset % _Alignof(ElfW(Sym)))
		return false;

	const ElfW(Shdr) *names = &sections[table->sh_link];

	return map_part(file, table->sh_offset, table->sh_size, &file->symbols) &&
	       map_part(file, names->sh_offset, names->sh_size, &file->names) &&
	       file->names.at[file->names.size - 1] == '\0';
}

bool sg_object_file_open(struct sg_object_file *file, const struct sg_object *object)
{
	ElfW(Ehdr) header;

	*file = (struct sg_object_file){.object = object};

	/* The program has no path. This link leads to its file even if that has been deleted. */
	if (!open_if_matching(file, *object->path ? object->path : "/proc/self/exe", &header) &&
	    !open_mapped_file(file, &header))
		return false;
	if (map_symbols(file, &header))
		return true;
	sg_object_file_close(file);
	return false;
}

void sg_object_file_close(struct sg_object_file *file)
{
	unmap_part(&file->symbols);
	unmap_part(&file->names);
	close(file->fd);
}

void sg_object_file_each_function(const struct sg_object_file *file, const char *prefix,
                                  sg_file_function_fn *visit, void *context)
{
	const ElfW(Sym) *symbol = (const void *)file->symbols.at;

	for (const ElfW(Sym) *end = symbol + file->symbols.size / sizeof *end; symbol < end;
	     symbol++) {
		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
		    symbol->st_name >= file->names.size)
			continue;

		const char *name = file->names.at + symbol->st_name;

		if (*name == *prefix && sg_skip_prefix(name, prefix))
			visit(file, symbol, name, context);
	}
}

void *sg_object_file_address(const struct sg_object_file *file, const ElfW(Sym) *symbol)
{
	void *code = sg_object_address(file->object, symbol);

	return symbol->st_size && sg_object_has_code(file->object, code, symbol->st_size) &&
	                       is_as_in_memory(file, symbol->st_value, symbol->st_size)
	               ? code
	               : NULL;
}
