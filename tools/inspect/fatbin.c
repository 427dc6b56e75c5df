/* NVIDIA's fat binaries. The format is not published; the tests check it against cuobjdump. */
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/gpu_code.h"
#include "util/cli.h"

#define MAGIC 0xba55ed50u
#define LARGEST_EMPTY_CUBIN (16u << 10)
#define LARGEST_CUBIN_READ (4u << 20)

struct fatbin_header {
	uint32_t magic;
	uint16_t version, header_size;
	uint64_t size;
};

struct fatbin_entry {
	uint16_t kind, version;
	uint32_t header_size;
	uint64_t size;
	uint32_t packed_size, options_at;
	uint16_t minor, major; /* of PTX, its version */
	uint32_t capability, name_at, name_size;
	uint64_t flags, reserved, unpacked_size;
};

enum { KIND_PTX = 1, KIND_CUBIN = 2, KIND_LTO = 8 };
enum { LZ4 = 0x2000, ZSTD = 0x8000, ONE_ARCHITECTURE = 0x100000, ONE_FAMILY = 0x200000 };

int sg_cuda_for_ptx(int ptx_version)
{
	static const int version_6[] = {9000, 9010, 9020, 10000, 10010, 10020};
	int major = ptx_version / 100, minor = ptx_version % 100;

	if (major <= 6)
		return major == 6 && minor < (int)SG_COUNT(version_6) ? version_6[minor] : 0;
	/* CUDA 12.6 brought no new PTX. */
	return (major + 4) * 1000 + 10 * (major == 8 && minor >= 6 ? minor + 1 : minor);
}

bool sg_fatbin_starts(const unsigned char magic[SG_MAGIC_SIZE])
{
	return sg_number_at(magic, 4) == MAGIC;
}

static uint64_t unpacked_size(const struct fatbin_entry *entry)
{
	return entry->flags & (LZ4 | ZSTD) ? entry->unpacked_size : entry->size;
}

/* NULL if it is packed in some other way. */
static char *unpack(const struct sg_module *module, const struct fatbin_entry *entry,
                    uint64_t offset)
{
	size_t size = unpacked_size(entry), packed_size = sg_min(entry->packed_size, entry->size);
	char *cubin = sg_or_die(calloc(1, size + 1));
	bool is_read;

	if (entry->flags & (LZ4 | ZSTD)) {
		SG_AUTO_FREE char *packed = sg_or_die(malloc(packed_size + 1));

		is_read = sg_image_read(module->image, offset, packed, packed_size) &&
		          (entry->flags & ZSTD
		                   ? ZSTD_decompress(cubin, size, packed, packed_size) == size
		                   : LZ4_decompress_safe(packed, cubin, (int)packed_size,
		                                         (int)size) == (int)size);
	} else {
		is_read = sg_image_read(module->image, offset, cubin, size);
	}
	if (is_read && size >= sizeof(Elf64_Ehdr) && memcmp(cubin, ELFMAG, SELFMAG) == 0)
		return cubin;
	free(cubin);
	return NULL;
}

/* Newer toolkits write a note. Older ones put their version, times 10, in the ELF header. */
static int toolkit_of(const char *cubin, size_t size)
{
	static const char signature[] = "Cuda compilation tools, release ";
	const char *note = memmem(cubin, size, signature, strlen(signature));
	uint64_t major = sg_number_at(cubin + offsetof(Elf64_Ehdr, e_version), 4) / 10;

	if (note)
		sg_scan_number(note + strlen(signature), &major);
	return major < 100 ? (int)major : 0;
}

/* nvcc adds a module with no kernel to each program, and one for each source file without any. */
static void read_cubin(struct sg_module *module, const struct fatbin_entry *entry, uint64_t offset)
{
	bool is_first = !module->code->cuda_major && !module->code->groups.count;
	size_t size = unpacked_size(entry);

	if (sg_max(size, entry->size) > (is_first ? LARGEST_CUBIN_READ : LARGEST_EMPTY_CUBIN))
		return;

	SG_AUTO_FREE char *cubin = unpack(module, entry, offset);

	if (!cubin)
		return;
	module->is_empty = !memmem(cubin, size, ".text.", strlen(".text."));
	module->code->cuda_major = (int)sg_max(module->code->cuda_major, toolkit_of(cubin, size));
}

static bool add_target(struct sg_module *module, const struct fatbin_entry *entry)
{
	static const char *const prefixes[] = {
		[SG_CUBIN] = "sm", [SG_PTX] = "compute", [SG_LTO] = "lto"};
	const char *suffix = entry->flags & ONE_ARCHITECTURE ? "a"
	                     : entry->flags & ONE_FAMILY     ? "f"
	                                                     : "";
	struct sg_target target = {
		.kind = entry->kind == KIND_PTX   ? SG_PTX
	                : entry->kind == KIND_LTO ? SG_LTO
	                                          : SG_CUBIN,
		.capability = (int)entry->capability,
		.suffix = suffix[0],
	};

	if (entry->capability < 10 || entry->capability > 999)
		return sg_module_damaged(module, "names no real GPU");
	if (target.kind == SG_PTX) {
		if (entry->major > 99 || entry->minor > 99)
			return sg_module_damaged(module, "names no real PTX version");
		target.ptx_version = entry->major * 100 + entry->minor;
		module->code->cuda_major = (int)sg_max(module->code->cuda_major,
		                                       sg_cuda_for_ptx(target.ptx_version) / 1000);
	}
	SG_FORMAT(target.name, "%s_%d%s", prefixes[target.kind], target.capability, suffix);
	return sg_module_add(module, &target);
}

/* Whether a header and its payload fit between `at` and the module's end. */
static bool fits(const struct sg_module *module, uint64_t at, uint64_t header_size, uint64_t size)
{
	return header_size <= module->end - at && size <= module->end - at - header_size;
}

bool sg_fatbin_read(struct sg_module *module)
{
	struct fatbin_header header;
	struct fatbin_entry entry;
	bool has_read_cubin = false;

	if (!sg_image_read(module->image, module->start, &header, sizeof header))
		return false;
	if (header.header_size < sizeof header ||
	    !fits(module, module->start, header.header_size, header.size))
		return sg_module_damaged(module, "runs past the section's end");
	module->end = module->start + header.header_size + header.size;
	for (uint64_t at = module->start + header.header_size; at < module->end;
	     at += entry.header_size + entry.size) {
		if (!sg_image_read(module->image, at, &entry, sizeof entry))
			return false;
		if (entry.header_size < offsetof(struct fatbin_entry, reserved) ||
		    !fits(module, at, entry.header_size, entry.size))
			return sg_module_damaged(module, "has an entry that runs past its end");
		if (entry.kind != KIND_PTX && entry.kind != KIND_CUBIN && entry.kind != KIND_LTO)
			continue;
		if (!add_target(module, &entry))
			return false;
		if (entry.kind == KIND_CUBIN && (!has_read_cubin || module->is_empty)) {
			module->is_empty = false;
			read_cubin(module, &entry, at + entry.header_size);
			has_read_cubin = true;
		}
	}
	return true;
}
