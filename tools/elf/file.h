/*
 * An ELF file that may be huge, damaged or changing. It is read in pieces and never mapped, so
 * that none of those can crash us. Errors do not name the file.
 */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "core/base/error.h"

enum sg_elf_state {
	SG_ELF_OPEN,
	SG_ELF_UNREADABLE, /* errno tells why */
	SG_ELF_NOT_ELF,    /* also anything that is not a regular file */
	SG_ELF_DAMAGED,
};

struct sg_elf {
	int fd;
	Elf *handle;
	struct stat status;
	GElf_Ehdr header;
	struct {
		GElf_Phdr *at;
		size_t count;
	} segments;
};

/* Close the file whatever the result. */
enum sg_elf_state sg_elf_open(struct sg_elf *elf, const char *path, struct sg_error *error);
void sg_elf_close(struct sg_elf *elf);

#define SG_AUTO_ELF __attribute__((cleanup(sg_elf_close)))
#define SG_DAMAGED(error, ...) SG_FAIL(error, "damaged: " __VA_ARGS__)

bool sg_elf_holds(const struct sg_elf *elf, uint64_t offset, uint64_t size);

/* Reads all `size` bytes or fails. */
bool sg_elf_read(const struct sg_elf *elf, uint64_t offset, void *to, size_t size,
                 struct sg_error *error);

/* The first of that type, or NULL. */
const GElf_Phdr *sg_elf_segment(const struct sg_elf *elf, uint32_t type);

/* Where the file keeps what is loaded at an address. False if it does not. */
bool sg_elf_offset_of(const struct sg_elf *elf, uint64_t address, uint64_t *offset);

/* The string at an offset, of at most `room` bytes with its zero, for the caller to free. */
char *sg_elf_string(const struct sg_elf *elf, uint64_t offset, uint64_t room,
                    struct sg_error *error);

/* As `uname -m` has it, or NULL for an architecture that GPU nodes do not use. */
const char *sg_elf_machine_name(unsigned machine);
