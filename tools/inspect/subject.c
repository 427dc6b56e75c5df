#include "inspect/subject.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/progress.h"

const char *const sg_file_kind_words[] = {"program", "library", "object file",
                                          "script",  "other",   "error"};

/* glibc's libraries are left out, since every node has its own, built for its CPU. */
static bool is_glibc(const struct sg_elf_object *object)
{
	const struct sg_strings *versions = &object->linkage.versions;

	if (object->reason == SG_BY_INTERPRETER)
		return true;
	/* The first version is the soname. libgcc_s and others define a GLIBC version too. */
	for (size_t i = 1; i < versions->count; i++)
		if (!sg_skip_prefix(versions->at[i], "GLIBC_") &&
		    !sg_skip_prefix(versions->at[i], "GCC_"))
			return false;
	return versions->count > 1 && sg_skip_prefix(versions->at[1], "GLIBC_");
}

/* Such a library runs on any CPU that its distribution does, so its options are not shown. */
static bool is_from_distribution(const struct sg_elf_object *object)
{
	return sg_skip_prefix(object->host_path, "/usr/lib") ||
	       sg_skip_prefix(object->host_path, "/lib");
}

static void find_glibc(struct sg_part *part)
{
	SG_EACH(need, &part->object->linkage.version_needs) {
		const char *version = sg_skip_prefix(need->version, "GLIBC_") ?: "";

		if (strcmp(version, "ABI_DT_RELR") == 0)
			version = "2.36";
		if (*version && !version[strspn(version, "0123456789.")] && !need->is_weak &&
		    strverscmp(version, part->glibc) > 0)
			SG_COPY(part->glibc, version);
	}
}

bool sg_is_extension_name(const char *name)
{
	return sg_name_matches(name, "*.cpython-*.so *.abi3.so *.pypy*.so");
}

static bool is_extension(struct sg_image *image, const char *name)
{
	SG_AUTO_FREE char *entry = sg_text("PyInit_%.*s", (int)strcspn(name, "."), name);

	return sg_is_extension_name(name) || sg_image_has_symbol(image, SHT_DYNSYM, entry);
}

static bool read_part(struct sg_part *part, size_t number, size_t count, struct sg_error *error)
{
	struct sg_image image;
	bool is_read = sg_image_open(&image, part->object->host_path, error);
	const GElf_Ehdr *header = &image.elf.header;

	sg_progress_begin(part->name, image.elf.status.st_size, number, count);
	find_glibc(part);
	is_read = is_read && sg_api_uses_read(&part->apis, &image, &part->object->linkage) &&
	          sg_gpu_code_read(&part->gpu, &image) &&
	          (header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
	           sg_cpu_use_read(&part->cpu, &image));
	part->is_extension = is_read && is_extension(&image, part->name);
	part->lacks_sections = !image.sections.count;
	sg_progress_end();
	sg_image_close(&image);
	return is_read;
}

struct cached_part {
	dev_t device;
	ino_t inode;
	struct sg_part part;
	bool is_read;
	struct sg_error error;
};

static int by_inode(const void *a, const void *b)
{
	const struct cached_part *left = a, *right = b;

	return (left->inode > right->inode) - (left->inode < right->inode)
	               ?: (left->device > right->device) - (left->device < right->device);
}

/* `part` has only its object and its name. */
static const struct cached_part *look_up(struct sg_part_cache *cache, const struct sg_part *part,
                                         size_t count)
{
	struct cached_part key = {
		.device = part->object->device, .inode = part->object->inode, .part = *part};
	struct cached_part **found = sg_or_die(tsearch(&key, &cache->tree, by_inode));

	if (*found == &key) {
		cache->count++;
		key.is_read = read_part(&key.part, cache->count,
		                        sg_max(cache->count, cache->expected ?: count), &key.error);
		*found = memcpy(sg_or_die(malloc(sizeof key)), &key, sizeof key);
	}
	return *found;
}

static void free_cached(void *cached)
{
	sg_gpu_code_free(&((struct cached_part *)cached)->part.gpu);
	free(cached);
}

void sg_part_cache_free(struct sg_part_cache *cache)
{
	tdestroy(cache->tree, free_cached);
}

static bool has_caller_that_asks(const struct sg_subject *subject,
                                 const struct sg_elf_object *object)
{
	SG_EACH(part, &subject->parts)
		for (size_t i = 0; i < object->names.count && part->cpu.asks_cpu; i++)
			if (sg_strings_have(&part->object->linkage.needed, object->names.at[i]))
				return true;
	return false;
}

/* The loader or a caller may test the CPU on the library's behalf. */
static void add_library_cpu(struct sg_subject *subject, struct sg_part *part)
{
	struct sg_cpu_use *cpu = &part->cpu;

	if (strstr(part->object->path, "/glibc-hwcaps/")) {
		cpu->dispatched |= cpu->required | cpu->unclear;
		cpu->required = cpu->at_start = cpu->unclear = 0;
	} else if (has_caller_that_asks(subject, part->object)) {
		cpu->unclear |= cpu->required & ~cpu->at_start;
		cpu->required = cpu->at_start;
	}
	if (is_from_distribution(part->object))
		sg_cpu_use_merge(&subject->cpu, &(struct sg_cpu_use){.required = cpu->required});
	else
		sg_cpu_use_merge(&subject->cpu, cpu);
}

static bool read_parts(struct sg_subject *subject, struct sg_part_cache *cache)
{
	for (size_t i = 0; i < subject->closure.objects.count; i++) {
		const struct sg_elf_object *object = subject->closure.objects.at[i];
		struct sg_part part = {.object = object, .name = basename(object->path)};

		if (i && is_glibc(object))
			continue;

		const struct cached_part *cached =
			look_up(cache, &part, subject->closure.objects.count);

		if (!cached->is_read) {
			if (!i)
				return SG_FAIL(&subject->note, "%s: %s", object->path,
				               cached->error.text);
			sg_strings_add(&subject->problems, "%s: %s", object->path,
			               cached->error.text);
			continue;
		}
		part = cached->part;
		part.object = object;
		part.name = basename(object->path);
		if (part.lacks_sections)
			sg_error_set(&subject->note,
			             "%s has no section headers, so its GPU code cannot be found",
			             part.name);
		SG_APPEND(&subject->parts, part);
	}
	subject->cpu = subject->parts.at->cpu;
	for (size_t i = 1; i < subject->parts.count; i++)
		add_library_cpu(subject, &subject->parts.at[i]);
	SG_EACH(problem, &subject->closure.problems)
		sg_strings_add(&subject->problems, "%s", problem->message.text);
	return true;
}

static enum sg_file_kind describe_text(const struct sg_elf *elf, struct sg_error *note)
{
	char start[128] = "", *line = start;

	if (pread(elf->fd, start, sizeof start - 1, 0) < 0)
		start[0] = '\0';
	if (sg_skip_prefix(line, "\xef\xbb\xbf")) /* some editors start a file so */
		line += 3;
	if (!sg_skip_prefix(line, "#!")) {
		sg_error_set(note, "%s, so nothing is known of its needs",
		             sg_skip_prefix(line, "!<arch>\n") ? "an archive of object files"
		             : elf->status.st_size             ? "not an ELF file"
		                                               : "an empty file");
		return SG_OTHER_FILE;
	}
	line[strcspn(line, "\r\n")] = '\0';
	sg_error_set(note,
	             "a script for %s, so nothing is known of its needs; inspect the programs "
	             "and libraries that it uses",
	             sg_trim(line + 2));
	return SG_SCRIPT;
}

static enum sg_file_kind identify(struct sg_subject *subject)
{
	SG_AUTO_ELF struct sg_elf elf;
	struct sg_error error;
	enum sg_elf_state state = sg_elf_open(&elf, subject->path, &error);
	unsigned type = elf.header.e_type;

	if (state == SG_ELF_NOT_ELF && S_ISREG(elf.status.st_mode))
		return describe_text(&elf, &subject->note);
	if (state != SG_ELF_OPEN) {
		sg_error_set(&subject->note, "%s: %s", subject->path, error.text);
		return SG_FAILED;
	}
	subject->machine = elf.header.e_machine;
	if (subject->machine == EM_CUDA || subject->machine == EM_AMDGPU) {
		sg_error_set(&subject->note, "bare GPU code; inspect the program that loads it");
		return SG_OTHER_FILE;
	}
	if (type == ET_REL)
		return SG_OBJECT_FILE;
	if (type != ET_EXEC && type != ET_DYN) {
		sg_error_set(&subject->note, "an ELF file, but neither a program nor a library");
		return SG_OTHER_FILE;
	}
	return type == ET_EXEC || sg_elf_dynamic_value(&elf, DT_FLAGS_1) & DF_1_PIE ||
	                       (sg_elf_segment(&elf, PT_INTERP) &&
	                        !sg_elf_dynamic_value(&elf, DT_SONAME))
	               ? SG_PROGRAM
	               : SG_LIBRARY;
}

void sg_subject_read(struct sg_subject *subject, const char *path, struct sg_part_cache *cache,
                     const struct sg_opener *opener)
{
	*subject = (struct sg_subject){.path = path,
	                               .closure.library_path = getenv("LD_LIBRARY_PATH")};
	subject->kind = identify(subject);
	if (opener && subject->kind == SG_LIBRARY)
		subject->closure.opener = *opener;
	if (subject->kind <= SG_OBJECT_FILE &&
	    !(sg_closure_start(&subject->closure, path, &subject->note) &&
	      read_parts(subject, cache)))
		subject->kind = SG_FAILED;
}

void sg_subject_free(struct sg_subject *subject)
{
	free(subject->parts.at);
	sg_strings_free(&subject->problems);
	sg_expected_free(&subject->expected);
	sg_closure_free(&subject->closure);
}

void sg_subject_expect(struct sg_subject *subject, const struct sg_problem *problem,
                       const char *supplier, bool is_sure)
{
	struct sg_strings others = {0};

	SG_EACH(text, &subject->problems)
		if (strcmp(*text, problem->message.text) != 0)
			sg_strings_add(&others, "%s", *text);
	sg_strings_free(&subject->problems);
	subject->problems = others;
	sg_expected_add(&subject->expected,
	                &(struct sg_expected_library){problem->name, (char *)supplier, is_sure});
}

void sg_expected_add(struct sg_expected_libraries *libraries,
                     const struct sg_expected_library *library)
{
	SG_EACH(known, libraries)
		if (strcmp(known->name, library->name) == 0 && known->is_sure <= library->is_sure)
			return;
	SG_APPEND(libraries,
	          (struct sg_expected_library){sg_text("%s", library->name),
	                                       sg_text("%s", library->supplier), library->is_sure});
}

void sg_expected_free(struct sg_expected_libraries *libraries)
{
	SG_EACH(library, libraries) {
		free(library->name);
		free(library->supplier);
	}
	free(libraries->at);
}

const struct sg_part *sg_subject_newest_glibc(const struct sg_subject *subject)
{
	const struct sg_part *newest = NULL;

	SG_EACH(part, &subject->parts)
		if (strverscmp(part->glibc, newest ? newest->glibc : "") > 0)
			newest = part;
	return newest;
}

bool sg_subject_is_decided_by(const struct sg_subject *subject, const struct sg_part *part)
{
	return part->gpu.groups.count &&
	       (part == subject->parts.at || !subject->parts.at->gpu.groups.count);
}

bool sg_subject_has_gpu_code(const struct sg_subject *subject)
{
	SG_EACH(part, &subject->parts)
		if (part->gpu.groups.count)
			return true;
	return false;
}

uint64_t sg_subject_doubtful_features(const struct sg_subject *subject)
{
	return subject->cpu.unclear &
	       (subject->trusts_dispatch ? sg_level_features(3) : UINT64_MAX);
}

/* A runtime works with any driver of its major version. */
int sg_subject_cuda_version(const struct sg_subject *subject)
{
	uint64_t major = 0;

	SG_EACH(part, &subject->parts)
		if (part == subject->parts.at || sg_subject_is_decided_by(subject, part))
			major = sg_max(major,
			               sg_max(part->apis.cudart_major, part->gpu.cuda_major));
	return (int)major * 1000;
}
