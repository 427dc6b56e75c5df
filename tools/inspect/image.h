/* An open ELF file with its sections, which are read through a window of fixed size. */
#pragma once

#include "elf/file.h"
#include "util/array.h"

#define SG_WINDOW_SIZE (1u << 20)

struct sg_section {
	const char *name;
	uint32_t type, link;
	uint64_t flags, address, offset, size; /* the size in the file: 0 for .bss */
};

struct sg_image {
	struct sg_elf elf;
	struct {
		struct sg_section *at;
		size_t count;
	} sections;
	unsigned char *window;
	uint64_t window_offset, window_size;
	struct sg_error *error; /* set by any function that fails on this image */
};

/* Close the image whatever the result. */
bool sg_image_open(struct sg_image *image, const char *path, struct sg_error *error);
void sg_image_close(struct sg_image *image);

/* The first of that name, or NULL. */
const struct sg_section *sg_image_section(const struct sg_image *image, const char *name);

/*
 * At most SG_WINDOW_SIZE bytes, valid until the next call, or NULL. It reads ahead, so it suits
 * going through a section in order. 16 bytes past the end may be read.
 */
const unsigned char *sg_image_view(struct sg_image *image, uint64_t offset, size_t size);

/* Copies just those bytes. */
bool sg_image_read(const struct sg_image *image, uint64_t offset, void *to, size_t size);

/* Whether a symbol table of that type, such as SHT_DYNSYM, has the name, defined or not. */
bool sg_image_has_symbol(struct sg_image *image, uint32_t table_type, const char *name);

/* The little-endian number in `size` bytes, at any alignment. */
uint64_t sg_number_at(const void *bytes, size_t size);
