/* Clang's offload bundles, plain and compressed. Only the table at the start of each is read. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/gpu_code.h"
#include "util/cli.h"

#define PLAIN_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define PACKED_MAGIC "CCOB"
#define TABLE_SIZE (32u << 10)   /* room for SG_MOST_TARGETS entries */
#define PACKED_SIZE (160u << 10) /* holds the table: a zstd block has up to 128 KiB */

enum { METHOD_ZLIB, METHOD_ZSTD };

/* By version. After the magic come the version, the method and the two sizes, and then a hash. */
static const struct {
	size_t total_width, unpacked_width;
} layouts[] = {[1] = {0, 4}, [2] = {4, 4}, [3] = {8, 8}};

bool sg_bundle_starts(const unsigned char magic[SG_MAGIC_SIZE])
{
	/* The version and the method must be small, or compressed data could pass for a header. */
	return memcmp(magic, PLAIN_MAGIC, SG_MAGIC_SIZE) == 0 ||
	       (memcmp(magic, PACKED_MAGIC, 4) == 0 && !magic[5] && magic[6] < 16 && !magic[7]);
}

/* An id is KIND-TRIPLE-TARGET, such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+. */
static bool add_target(struct sg_module *module, const unsigned char *bytes, size_t length)
{
	SG_AUTO_FREE char *id = sg_or_die(strndup((const char *)bytes, length));
	const char *name = strstr(id, "-gfx") ?: strstr(id, "-amdgcnspirv");
	struct sg_target target = {.kind = SG_AMD_CODE};

	if (!name)
		return true;
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789:+-")] ||
	    !SG_FORMAT(target.name, "%s", name + 1))
		return sg_module_damaged(module, "names no real GPU");
	return sg_module_add(module, &target);
}

/* `table` has the first `size` bytes of a bundle of at most `room`. Sets the bundle's `end`. */
static bool read_table(struct sg_module *module, const unsigned char *table, size_t size,
                       uint64_t room, uint64_t *end)
{
	size_t at = strlen(PLAIN_MAGIC) + 8;

	if (size < at || memcmp(table, PLAIN_MAGIC, strlen(PLAIN_MAGIC)) != 0)
		return sg_module_damaged(module, "does not hold a bundle");
	*end = at;
	for (uint64_t count = sg_number_at(table + at - 8, 8); count; count--) {
		struct {
			uint64_t offset, size, id_length;
		} entry;

		if (size - at < sizeof entry)
			return sg_module_damaged(module, "has a table that is cut short");
		memcpy(&entry, table + at, sizeof entry);
		at += sizeof entry;
		if (entry.id_length > size - at || entry.offset > room ||
		    entry.size > room - entry.offset)
			return sg_module_damaged(module, "has an entry that runs past its end");
		if (entry.size && !add_target(module, table + at, entry.id_length))
			return false;
		at += entry.id_length;
		*end = sg_max(*end, sg_max(at, entry.offset + entry.size));
	}
	return true;
}

/* These return how much they could unpack. */
static size_t unpack_zlib(unsigned char *packed, size_t size, unsigned char *table, size_t wanted)
{
	z_stream stream = {.next_in = packed,
	                   .avail_in = (uInt)size,
	                   .next_out = table,
	                   .avail_out = (uInt)wanted};

	if (inflateInit(&stream) != Z_OK)
		sg_or_die(NULL);

	int status = inflate(&stream, Z_SYNC_FLUSH);

	inflateEnd(&stream);
	return status == Z_OK || status == Z_STREAM_END ? stream.total_out : 0;
}

static size_t unpack_zstd(unsigned char *packed, size_t size, unsigned char *table, size_t wanted)
{
	ZSTD_DCtx *context = sg_or_die(ZSTD_createDCtx());
	ZSTD_inBuffer in = {packed, size, 0};
	ZSTD_outBuffer out = {table, wanted, 0};

	/* The bundler asks for long windows. Only the part that we unpack is ever touched. */
	ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax,
	                       ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);

	size_t status = ZSTD_decompressStream(context, &out, &in);

	ZSTD_freeDCtx(context);
	return ZSTD_isError(status) ? 0 : out.pos;
}

static bool read_packed(struct sg_module *module, unsigned char *bytes, size_t size)
{
	unsigned version = bytes[4], method = bytes[6];

	if (!version || version >= SG_COUNT(layouts) || method > METHOD_ZSTD)
		return SG_FAIL(
			module->image->error,
			"its GPU code is compressed in a way that this slotgpu does not know "
			"(version %u, method %u)",
			version, method);

	size_t total_width = layouts[version].total_width, width = layouts[version].unpacked_width;
	size_t header_size = 8 + total_width + width + 8;

	if (size < header_size)
		return sg_module_damaged(module, "is cut short");

	uint64_t total = sg_number_at(bytes + 8, total_width), unused;
	uint64_t unpacked_size = sg_number_at(bytes + 8 + total_width, width);
	unsigned char table[TABLE_SIZE];

	if (total_width && (total < header_size || total > module->end - module->start))
		return sg_module_damaged(module, "runs past the section's end");
	module->is_end_unknown = !total_width;
	module->end = module->start + sg_max(total, header_size);
	size = (method == METHOD_ZLIB ? unpack_zlib
	                              : unpack_zstd)(bytes + header_size, size - header_size, table,
	                                             sg_min(sizeof table, unpacked_size));
	if (!size)
		return sg_module_damaged(module, "cannot be decompressed");
	return read_table(module, table, size, unpacked_size, &unused);
}

bool sg_bundle_read(struct sg_module *module)
{
	uint64_t room = module->end - module->start, end = 0;
	size_t size = sg_min(room, PACKED_SIZE);
	SG_AUTO_FREE unsigned char *bytes = sg_or_die(malloc(size));

	if (!sg_elf_read(&module->image->elf, module->start, bytes, size, module->image->error))
		return false;
	if (memcmp(bytes, PACKED_MAGIC, 4) == 0)
		return read_packed(module, bytes, size);
	if (!read_table(module, bytes, size, room, &end))
		return false;
	module->end = module->start + end;
	return true;
}
