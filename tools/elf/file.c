#include "elf/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "util/array.h"
#include "util/cli.h"

#define LONGEST_STRING (1u << 20)

bool sg_elf_holds(const struct sg_elf *elf, uint64_t offset, uint64_t size)
{
	uint64_t length = (uint64_t)elf->status.st_size;

	return offset <= length && size <= length - offset;
}

static bool read_headers(struct sg_elf *elf, struct sg_error *error)
{
	elf_version(EV_CURRENT);
	elf->handle = elf_begin(elf->fd, ELF_C_READ, NULL);
	if (!elf->handle || !gelf_getehdr(elf->handle, &elf->header))
		return SG_DAMAGED(error, "its ELF header is cut short or not valid");
	for (int i = 0; i < elf->header.e_phnum; i++) {
		GElf_Phdr segment;

		if (!gelf_getphdr(elf->handle, i, &segment))
			return SG_DAMAGED(error, "its program headers are cut short or not valid");
		if (segment.p_type == PT_LOAD && segment.p_filesz &&
		    !sg_elf_holds(elf, segment.p_offset, segment.p_filesz))
			return SG_DAMAGED(error, "it is cut short: segment %d runs past its end",
			                  i);
		SG_APPEND(&elf->segments, segment);
	}
	return true;
}

static enum sg_elf_state unreadable(struct sg_error *error)
{
	SG_KEEP_ERRNO;

	sg_error_set(error, "%s", strerror(errno));
	return SG_ELF_UNREADABLE;
}

enum sg_elf_state sg_elf_open(struct sg_elf *elf, const char *path, struct sg_error *error)
{
	char magic[SELFMAG] = {0};

	*elf = (struct sg_elf){.fd = -1};
	if (stat(path, &elf->status) != 0)
		return unreadable(error);
	/* Opening a device or a pipe has effects. */
	if (!S_ISREG(elf->status.st_mode)) {
		sg_error_set(error, S_ISDIR(elf->status.st_mode) ? "a directory, not a file"
		                                                 : "not a regular file");
		return SG_ELF_NOT_ELF;
	}
	elf->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (elf->fd < 0 || pread(elf->fd, magic, sizeof magic, 0) < 0)
		return unreadable(error);
	if (memcmp(magic, ELFMAG, SELFMAG) != 0) {
		sg_error_set(error, elf->status.st_size ? "not an ELF file" : "an empty file");
		return SG_ELF_NOT_ELF;
	}
	return read_headers(elf, error) ? SG_ELF_OPEN : SG_ELF_DAMAGED;
}

void sg_elf_close(struct sg_elf *elf)
{
	elf_end(elf->handle);
	sg_close_at(&elf->fd);
	free(elf->segments.at);
	*elf = (struct sg_elf){.fd = -1};
}

bool sg_elf_read(const struct sg_elf *elf, uint64_t offset, void *to, size_t size,
                 struct sg_error *error)
{
	if (!sg_elf_holds(elf, offset, size))
		return SG_DAMAGED(error, "it refers to data past its end");
	for (size_t done = 0; done < size;) {
		ssize_t got =
			pread(elf->fd, (char *)to + done, size - done, (off_t)(offset + done));

		if (got <= 0)
			return SG_FAIL(error, "%s",
			               got ? strerror(errno) : "it shrank while being read");
		done += (size_t)got;
	}
	return true;
}

const GElf_Phdr *sg_elf_segment(const struct sg_elf *elf, uint32_t type)
{
	SG_EACH(segment, &elf->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

bool sg_elf_offset_of(const struct sg_elf *elf, uint64_t address, uint64_t *offset)
{
	SG_EACH(segment, &elf->segments) {
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
			*offset = segment->p_offset + (address - segment->p_vaddr);
			return true;
		}
	}
	return false;
}

char *sg_elf_string(const struct sg_elf *elf, uint64_t offset, uint64_t room,
                    struct sg_error *error)
{
	room = sg_min(room, LONGEST_STRING);
	for (uint64_t size = sg_min(room, 128); size; size = sg_min(room, 8 * size)) {
		SG_AUTO_FREE char *text = sg_or_die(malloc(size));

		if (!sg_elf_read(elf, offset, text, size, error))
			return NULL;
		if (memchr(text, '\0', size))
			return sg_or_die(strdup(text));
		if (size == room)
			break;
	}
	(void)SG_DAMAGED(error, "a name lies outside its table");
	return NULL;
}

const char *sg_elf_machine_name(unsigned machine)
{
	static const char *const names[] = {[EM_X86_64] = "x86_64",
	                                    [EM_386] = "i686",
	                                    [EM_AARCH64] = "aarch64",
	                                    [EM_PPC64] = "ppc64le",
	                                    [EM_RISCV] = "riscv64"};

	return machine < SG_COUNT(names) ? names[machine] : NULL;
}
