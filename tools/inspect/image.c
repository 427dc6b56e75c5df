#include "inspect/image.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "inspect/progress.h"
#include "util/cli.h"

static bool read_sections(struct sg_image *image)
{
	const struct sg_elf *elf = &image->elf;
	size_t count, names;

	if (!elf->header.e_shoff)
		return true;
	if (elf_getshdrnum(elf->handle, &count) != 0 || !count ||
	    elf_getshdrstrndx(elf->handle, &names) != 0)
		return SG_DAMAGED(image->error,
		                  "it is cut short, or its section headers are not valid");
	for (size_t i = 0; i < count; i++) {
		GElf_Shdr header;

		if (!gelf_getshdr(elf_getscn(elf->handle, i), &header))
			return SG_DAMAGED(image->error, "its section headers are not valid");

		struct sg_section section = {
			.name = names ? elf_strptr(elf->handle, names, header.sh_name) : "",
			.type = header.sh_type,
			.link = header.sh_link,
			.flags = header.sh_flags,
			/* In an object file, all sections are at address 0. */
			.address = elf->header.e_type == ET_REL ? header.sh_offset : header.sh_addr,
			.offset = header.sh_offset,
			.size = header.sh_type == SHT_NOBITS || !i ? 0 : header.sh_size,
		};

		if (!section.name)
			return SG_DAMAGED(image->error, "section %zu has no name", i);
		if (section.size && !sg_elf_holds(elf, section.offset, section.size))
			return SG_DAMAGED(image->error, "section %s runs past its end",
			                  section.name);
		SG_APPEND(&image->sections, section);
	}
	return true;
}

bool sg_image_open(struct sg_image *image, const char *path, struct sg_error *error)
{
	*image = (struct sg_image){.error = error,
	                           .window = sg_or_die(calloc(1, SG_WINDOW_SIZE + 16))};
	return sg_elf_open(&image->elf, path, error) == SG_ELF_OPEN && read_sections(image);
}

void sg_image_close(struct sg_image *image)
{
	sg_elf_close(&image->elf);
	free(image->sections.at);
	free(image->window);
}

const struct sg_section *sg_image_section(const struct sg_image *image, const char *name)
{
	SG_EACH(section, &image->sections)
		if (section->size && strcmp(section->name, name) == 0)
			return section;
	return NULL;
}

bool sg_image_read(const struct sg_image *image, uint64_t offset, void *to, size_t size)
{
	sg_progress_add(size);
	return sg_elf_read(&image->elf, offset, to, size, image->error);
}

const unsigned char *sg_image_view(struct sg_image *image, uint64_t offset, size_t size)
{
	uint64_t into = offset - image->window_offset, length = (uint64_t)image->elf.status.st_size;

	if (into <= image->window_size && size <= image->window_size - into)
		return image->window + into;

	uint64_t ahead = sg_max(size, sg_min(SG_WINDOW_SIZE, length - sg_min(offset, length)));

	image->window_size = 0;
	if (!sg_image_read(image, offset, image->window, ahead))
		return NULL;
	image->window_offset = offset;
	image->window_size = ahead;
	return image->window;
}

/* Moves `at` to the next place in the section that holds the text and its zero. */
static bool find_text(struct sg_image *image, const struct sg_section *section, const char *text,
                      uint64_t *at)
{
	size_t length = strlen(text) + 1;

	while (*at + length <= section->size) {
		size_t size = sg_min(section->size - *at, SG_WINDOW_SIZE);
		const unsigned char *bytes = sg_image_view(image, section->offset + *at, size);
		const unsigned char *found = bytes ? memmem(bytes, size, text, length) : NULL;

		*at += found ? (size_t)(found - bytes) : size - length + 1;
		if (found || !bytes)
			return found != NULL;
	}
	return false;
}

static bool has_symbol_named_at(struct sg_image *image, const struct sg_section *table,
                                uint64_t name)
{
	size_t step = gelf_fsize(image->elf.handle, ELF_T_SYM, 1, EV_CURRENT);

	for (uint64_t at = 0; at + step <= table->size; at += step) {
		const unsigned char *symbol = sg_image_view(image, table->offset + at, step);

		if (!symbol || sg_number_at(symbol, sizeof(GElf_Word)) == name)
			return symbol != NULL;
	}
	return false;
}

bool sg_image_has_symbol(struct sg_image *image, uint32_t table_type, const char *name)
{
	int tries = 16; /* the text may also be the end of longer names */

	SG_EACH(table, &image->sections) {
		if (table->type != table_type || table->link >= image->sections.count)
			continue;
		for (uint64_t at = 0;
		     tries-- > 0 && find_text(image, &image->sections.at[table->link], name, &at);
		     at++)
			if (has_symbol_named_at(image, table, at))
				return true;
	}
	return false;
}

uint64_t sg_number_at(const void *bytes, size_t size)
{
	uint64_t number = 0;

	memcpy(&number, bytes, size);
	return number;
}
