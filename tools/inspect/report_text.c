#include <stdio.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "inspect/reports.h"
#include "inspect/targets.h"
#include "util/cli.h"

void sg_report_line(const char *format, ...)
{
	SG_AUTO_FREE char *text = SG_TEXT_OF(format);

	sg_make_printable(text);
	puts(text);
}

char *sg_report_join(struct sg_strings *strings, const char *separator, size_t most)
{
	struct sg_buffer text = {0};

	for (size_t i = 0; i < sg_min(strings->count, most); i++)
		sg_buffer_add(&text, "%s%s", i ? separator : "", strings->at[i]);
	if (strings->count > most)
		sg_buffer_add(&text, " and %zu more", strings->count - most);
	sg_strings_free(strings);
	return sg_or_die(sg_buffer_take(&text));
}

static void print_apis(const struct sg_subject *subject)
{
	static const char *const how[] = {[SG_NAMED] = "may be loaded by",
	                                  [SG_BUILT_IN] = "built into",
	                                  [SG_LINKED] = "linked by"};
	const char *label = "GPU APIs";

	for (enum sg_gpu_api api = 0; api < SG_GPU_API_COUNT; api++) {
		for (enum sg_api_use use = SG_LINKED; use > SG_UNUSED; use--) {
			struct sg_strings users = {0};

			SG_EACH(part, &subject->parts)
				if (part->apis.of[api] == use)
					sg_strings_add(&users, "%s", part->name);

			SG_AUTO_FREE char *names = sg_report_join(&users, ", ", 3);

			if (*names) {
				SG_ROW(label, "%s, %s %s", sg_gpu_apis[api].title, how[use], names);
				break;
			}
		}
	}
	if (*label)
		SG_ROW(label, "%s", "none");
}

char *sg_report_targets(const struct sg_gpu_code *code)
{
	struct sg_strings names = {0};

	for (enum sg_code_kind kind = 0; kind < SG_CODE_KIND_COUNT; kind++)
		sg_target_names(code, kind, &names);
	return sg_report_join(&names, " ", SG_MOST_TARGETS);
}

static void print_gpu_code(const struct sg_subject *subject)
{
	const char *label = "GPU code";
	int cuda = sg_subject_cuda_version(subject);

	SG_EACH(part, &subject->parts) {
		SG_AUTO_FREE char *text = sg_report_targets(&part->gpu);

		if (*text)
			SG_ROW(label, "%s: %s%s", part->name, text,
			       part->gpu.groups.count ? "" : " (no kernels)");
	}
	label = "Driver";
	if (cuda)
		SG_ROW(label, "for CUDA %d or later", cuda / 1000);
}

static void print_features(const char **label, const struct sg_subject *subject, size_t member,
                           const char *meaning)
{
	uint64_t features = *(const uint64_t *)((const char *)&subject->cpu + member);
	struct sg_strings users = {0};

	SG_EACH(part, &subject->parts)
		if (*(const uint64_t *)((const char *)&part->cpu + member) & features)
			sg_strings_add(&users, "%s", part->name);

	SG_AUTO_FREE char *flags = sg_features_text(features);
	SG_AUTO_FREE char *names = sg_report_join(&users, ", ", 3);

	if (features)
		SG_ROW(*label, "%s: %s (in %s)", meaning, flags, names);
}

static void print_cpu(const struct sg_subject *subject)
{
	const struct sg_cpu_use *cpu = &subject->cpu;
	int level = sg_features_level(cpu->required);
	const char *label = "CPU";

	if (subject->machine != EM_X86_64)
		return;
	if (!cpu->required)
		SG_ROW(label, "%s",
		       cpu->unclear ? "nothing beyond x86-64 is known to be required"
		                    : "any x86-64");
	else if (!(cpu->required & ~sg_level_features(level)))
		SG_ROW(label, "x86-64-v%d %s", level,
		       cpu->noted_level == level ? "by the ELF note" : "has all that is required");
	print_features(&label, subject, offsetof(struct sg_cpu_use, required), "required");
	print_features(&label, subject, offsetof(struct sg_cpu_use, dispatched),
	               "chosen at run time");
	print_features(&label, subject, offsetof(struct sg_cpu_use, unclear),
	               "cannot tell if required or chosen at run time");
}

static void print_glibc(const struct sg_subject *subject)
{
	const struct sg_part *file = subject->parts.at, *newest = sg_subject_newest_glibc(subject);
	const char *label = "glibc";

	if (file->glibc[0])
		SG_ROW(label, "%s or later", file->glibc);
	if (newest && newest != file)
		SG_ROW(label, "%s or later with this node's %s", newest->glibc, newest->name);
	if (!newest)
		SG_ROW(label, "%s",
		       file->object->linkage.needed.count ? "no version is named" : "not linked");
}

void sg_report_hidden_runtimes(const char **label, struct sg_strings *names)
{
	SG_AUTO_FREE char *text = sg_report_join(names, ", ", 3);

	if (*text)
		SG_ROW(*label,
		       "the static CUDA runtime in %s is stripped: there a bad device index "
		       "would go unexplained, and the guard's `fold` and `abort` cannot act",
		       text);
}

void sg_report_expected(const struct sg_expected_libraries *expected)
{
	SG_AUTO_STRINGS struct sg_strings suppliers = {0};
	const char *label = "Not checked";

	SG_EACH(library, expected)
		sg_strings_add(&suppliers, "%s", library->supplier);
	SG_EACH(supplier, &suppliers) {
		struct sg_strings names = {0};

		SG_EACH(library, expected)
			if (strcmp(library->supplier, *supplier) == 0)
				sg_strings_add(&names, "%s", library->name);

		SG_AUTO_FREE char *text = sg_report_join(&names, ", ", 3);

		SG_ROW(label, "%s, from %s", text, *supplier);
	}
}

void sg_report_verdicts(const struct sg_verdicts *verdicts, const struct sg_strings *problems,
                        size_t most)
{
	const char *label = "Runs here";

	SG_ROW(label, "%s", sg_answer_words[verdicts->overall]);
	SG_EACH(verdict, verdicts) {
		const struct sg_judged_card *card = verdict->card;
		bool is_libraries = strcmp(verdict->about, "libraries") == 0;
		char about[SG_MODEL_SIZE + 64];

		if (card && card->gpu)
			SG_FORMAT(about, "GPU %d (%s)", card->gpu->number,
			          card->name[0] ? card->name : card->gpu->id);
		else if (card)
			SG_FORMAT(about, "GPU %s", card->name);
		else
			SG_COPY(about, is_libraries                    ? "libraries"
			               : strcmp(verdict->about, "cpu") ? "GPU"
			                                               : "CPU");
		SG_ROW(label, "%s: %s%s%s", about, sg_answer_words[verdict->answer],
		       verdict->reason.text[0] ? ", " : "", verdict->reason.text);
		for (size_t k = 1; k < sg_min(problems->count, most) && is_libraries; k++)
			SG_ROW(label, "  and %s", problems->at[k]);
		if (is_libraries && problems->count > most)
			SG_ROW(label, "  and %zu more, which --json lists", problems->count - most);
	}
}

void sg_report_text(const struct sg_subject *subject, const struct sg_verdicts *verdicts)
{
	const char *label = "Note";
	struct sg_strings hiding = {0};

	if (!subject->parts.count) {
		sg_report_line("%s: %s", subject->path, subject->note.text);
		return;
	}
	sg_report_line("%s: %s for %s", subject->path, sg_file_kind_words[subject->kind],
	               sg_elf_machine_name(subject->machine) ?: "an unknown machine");
	if (subject->note.text[0])
		SG_ROW(label, "%s", subject->note.text);
	SG_EACH(part, &subject->parts)
		if (part->apis.hides_runtime)
			sg_strings_add(&hiding, "%s", part->name);
	sg_report_hidden_runtimes(&label, &hiding);
	print_apis(subject);
	print_gpu_code(subject);
	print_glibc(subject);
	print_cpu(subject);
	sg_report_expected(&subject->expected);
	sg_report_verdicts(verdicts, &subject->problems, SIZE_MAX);
}
