/* What `inspect` and `doctor` read from programs and images. */
#include <fcntl.h>
#include <unistd.h>

#include "elf/cache.h"
#include "fuzz.h"
#include "inspect/reports.h"
#include "inspect/targets.h"
#include "util/json.h"

/* The input is a program in an image, and also the library that it may ask for. */
FUZZ(dependencies)
{
	struct sg_closure closure = {.root.directory = scratch(), .library_path = "/lib"};
	struct sg_error error = {""};

	put_bytes("bin/program", input, size);
	put_bytes("lib/libself.so", input, size);
	if (is_accepted(sg_closure_start(&closure, "/bin/program", &error), &error))
		sg_closure_dlopen(&closure, "libself.so", NULL);
	for (size_t i = 0; i < closure.objects.count; i++)
		assert_non_null(sg_skip_prefix(closure.objects.at[i]->host_path, scratch()));
	for (size_t i = 0; i < closure.problems.count; i++)
		assert_true(closure.problems.at[i].message.text[0]);
	sg_closure_free(&closure);
}

FUZZ(ld_cache)
{
	struct sg_strings paths = {0};

	sg_cache_look_up(input, size, "libcuda.so.1", &paths);
	for (size_t i = 0; i < paths.count; i++)
		assert_non_null(memmem(input, size + 1, paths.at[i], strlen(paths.at[i]) + 1));
	sg_strings_free(&paths);
}

FUZZ(ld_conf)
{
	struct sg_strings directories = {0};

	put_bytes("etc/ld.so.conf", input, size);
	put_bytes("etc/ld.so.conf.d/a.conf", input, size);
	sg_cache_configured(&(struct sg_root){.directory = scratch()}, &directories);
	for (size_t i = 0; i < directories.count; i++)
		assert_int_equal(directories.at[i][0], '/');
	sg_strings_free(&directories);
}

static void read_as_section(const char *name, const char *bytes, size_t size)
{
	struct sg_section section = {.name = name, .size = size};
	struct sg_error error = {""};
	struct sg_image image = {.sections = {&section, 1}, .error = &error};
	SG_AUTO_CLOSE int fd = open(put_bytes("section", bytes, size), O_RDONLY);
	struct sg_gpu_code code = {0};
	struct sg_strings names = {0};

	image.elf.fd = fd;
	assert_true(sg_stat_fd(fd, &image.elf.status));
	is_accepted(sg_gpu_code_read(&code, &image), &error);
	assert_in_range(code.targets.count, 0, SG_MOST_TARGETS);
	for (size_t i = 0; i < code.targets.count; i++) {
		const struct sg_target *target = &code.targets.at[i];

		if (target->kind == SG_AMD_CODE)
			sg_target_processors(target, &names);
		else
			assert_true(sg_target_reach(target).first <= sg_target_reach(target).end);
	}
	sg_strings_free(&names);
	sg_gpu_code_free(&code);
	free(image.window);
}

FUZZ(fatbin)
{
	read_as_section(".nv_fatbin", input, size);
}

FUZZ(bundle)
{
	read_as_section(".hip_fatbin", input, size);
}

/* Whether reading the file would lead to others on this machine. */
static bool names_other_files(const char *path)
{
	SG_AUTO_ELF struct sg_elf elf;
	struct sg_linkage linkage = {0};
	struct sg_error error;

	if (sg_elf_open(&elf, path, &error) == SG_ELF_OPEN)
		sg_linkage_read(&linkage, &elf, &error);

	bool names_any = linkage.interpreter || linkage.needed.count;

	sg_linkage_free(&linkage);
	return names_any;
}

/* All of `inspect --json` on one file: sections, symbols, notes and instructions. */
FUZZ(inspect)
{
	const char *path = put_bytes("subject", input, size);
	const struct sg_node node = {.scope = *mixed_node()};
	struct sg_verdicts verdicts = {0};
	struct sg_judged_cards cards = {0};
	struct sg_part_cache cache = {0};
	struct sg_subject subject;

	if (names_other_files(path))
		return;
	sg_cards_add_present(&cards, &node);
	sg_subject_read(&subject, path, &cache, NULL);
	is_accepted(subject.kind != SG_FAILED, &subject.note);
	if (subject.parts.count)
		verdicts = sg_verdicts_make(&subject, &cards);

	json_t *report = sg_report_json(&subject, &verdicts);

	assert_non_null(report);
	free(sg_json_line(report));
	json_decref(report);
	free(verdicts.at);
	free(cards.at);
	sg_subject_free(&subject);
	sg_part_cache_free(&cache);
}
