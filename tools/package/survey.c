#include "package/survey.h"

#include <stdlib.h>

#include "package/scratch.h"
#include "package/suppliers.h"
#include "package/wheel.h"

const char *const sg_survey_kind_words[] = {"wheel", "directory", "environment", "error"};

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool sg_survey_takes(const char *path)
{
	return is_directory(path) || sg_is_wheel(path);
}

static void add_short(const struct sg_survey *survey, struct sg_strings *strings, const char *text)
{
	SG_AUTO_FREE char *shorter = sg_tree_shorten(&survey->tree, text);

	sg_strings_add(strings, "%s", shorter);
}

static void add_member(struct sg_survey *survey, struct sg_tree_file file, bool is_outsider)
{
	file.path = sg_text("%s", file.path);
	SG_APPEND(&survey->members,
	          (struct sg_member){.file = file,
	                             .name = sg_tree_shorten(&survey->tree, file.path),
	                             .is_outsider = is_outsider});
}

/* The member's index, or the count of members. */
static size_t find_member(struct sg_survey *survey, const struct sg_part *part)
{
	struct sg_tree_file file = {.path = part->object->host_path,
	                            .device = part->object->device,
	                            .inode = part->object->inode};
	size_t index = 0;

	while (index < survey->members.count &&
	       (survey->members.at[index].file.inode != file.inode ||
	        survey->members.at[index].file.device != file.device))
		index++;
	if (index == survey->members.count && part->gpu.groups.count)
		add_member(survey, file, true);
	return index;
}

/* The reason names the first file that has such code. */
static struct sg_verdict judge_cpu(const struct sg_survey *survey, const struct sg_subject *subject)
{
	struct sg_verdict verdict = sg_verdict_on_cpu(subject);
	uint64_t lacking = (verdict.answer == SG_NO ? subject->cpu.required
	                                            : sg_subject_doubtful_features(subject)) &
	                   ~sg_cpu_features();
	const struct sg_part *cause = NULL;

	SG_EACH(part, &subject->parts)
		if (!cause &&
		    (verdict.answer == SG_NO ? part->cpu.required : part->cpu.unclear) & lacking)
			cause = part;

	SG_AUTO_FREE char *name =
		sg_tree_shorten(&survey->tree, cause ? cause->object->host_path : subject->path);

	if (verdict.answer != SG_YES)
		sg_error_prefix(&verdict.reason, "for %s: ", name);
	return verdict;
}

/* A file that also lacks a library may be meant for another kind of node. */
static bool is_broken(const struct sg_subject *subject)
{
	bool is_too_new = false;
	size_t missing = 0;

	SG_EACH(problem, &subject->closure.problems) {
		missing += problem->kind == SG_MISSING_LIBRARY;
		is_too_new |= problem->kind == SG_MISSING_VERSION &&
		              sg_name_matches(problem->name, "GLIBC* CXXABI_* GCC_*");
	}
	return subject->lacks_symbols || (is_too_new && missing <= subject->expected.count);
}

/* Python 3.11 keeps its packages in lib/python3.11, and imports only NAME.cpython-311-*.so. */
static void check_python_version(struct sg_member *member)
{
	const char *folder = strstr(member->file.path, "/lib/python3.")
	                             ?: strstr(member->file.path, "/lib64/python3.");
	const char *tag = strstr(basename(member->name), ".cpython-3");
	uint64_t installed, built;

	if (folder && tag && sg_scan_number(strchr(folder, '.') + 1, &installed) &&
	    sg_scan_number(tag + strlen(".cpython-3"), &built) && built != installed)
		sg_strings_add(&member->problems,
		               "%s is for Python 3.%d, and is installed for 3.%d", member->name,
		               (int)built, (int)installed);
}

static void read_member(struct sg_survey *survey, size_t index, const struct sg_judged_cards *cards)
{
	struct sg_member member = survey->members.at[index]; /* the array may move meanwhile */
	struct sg_surroundings around = {&survey->cache, cards, &survey->tree, member.file.package};
	struct sg_subject subject;

	sg_subject_read_in(&subject, member.file.path, &around);
	member.kind = subject.kind;
	if (subject.kind <= SG_LIBRARY) {
		member.part = subject.parts.at[0];
		member.part.object = NULL;
		member.part.name = member.name;
		member.cpu = judge_cpu(survey, &subject);
		member.is_broken = is_broken(&subject);
	} else {
		if (subject.kind != SG_FAILED)
			sg_error_set(&subject.note, "%s: damaged: it is empty, or not an ELF file",
			             subject.path);
		add_short(survey, &member.problems, subject.note.text);
		member.is_broken = true;
	}
	if (survey->tree.is_installed)
		check_python_version(&member);
	if (member.part.lacks_sections)
		add_short(survey, &survey->unread, subject.note.text);
	/* A file for another processor finds none of its libraries, which goes without saying. */
	for (size_t i = 0; i < subject.problems.count && subject.machine == EM_X86_64; i++)
		add_short(survey, &member.problems, subject.problems.at[i]);
	SG_EACH(library, &subject.expected)
		sg_expected_add(&member.expected, library);
	for (size_t i = 1; i < subject.parts.count; i++) {
		size_t other = find_member(survey, &subject.parts.at[i]);

		if (other < survey->members.count)
			SG_APPEND(&member.loads, other);
	}
	survey->members.at[index] = member;
	sg_subject_free(&subject);
}

static enum sg_survey_kind read_tree(struct sg_survey *survey)
{
	struct sg_tree *tree = &survey->tree;
	struct sg_error platform;

	if (is_directory(survey->path)) {
		if (!sg_tree_read(tree, survey->path, &survey->note))
			return SG_NOT_SURVEYED;
		return tree->is_environment && strcmp(tree->root, tree->focus) == 0 ? SG_ENVIRONMENT
		                                                                    : SG_DIRECTORY;
	}

	const char *prefix = sg_scratch_make(&survey->note);

	if (!prefix || !sg_wheel_unpack(survey->path, prefix, &survey->note))
		return SG_NOT_SURVEYED;
	sg_tree_read_unpacked(tree, prefix);
	if (!sg_wheel_suits_platform(survey->path, &platform))
		sg_strings_add(&survey->problems, "%s", platform.text);
	return SG_WHEEL;
}

void sg_survey_read(struct sg_survey *survey, const char *path, const struct sg_judged_cards *cards)
{
	const struct sg_tree *tree = &survey->tree;

	*survey = (struct sg_survey){.path = path};
	survey->kind = read_tree(survey);
	if (survey->kind == SG_NOT_SURVEYED) {
		sg_error_prefix(&survey->note, "%s: ", path);
		return;
	}
	if (tree->python_flaw.text[0])
		add_short(survey, &survey->problems, tree->python_flaw.text);
	SG_EACH(text, &tree->unread)
		if (sg_skip_prefix(*text, tree->focus))
			add_short(survey, &survey->unread, *text);
	SG_EACH(file, &tree->files)
		if (!file->is_source && sg_path_is_under(file->path, tree->focus))
			add_member(survey, *file, false);
	survey->cache.expected = survey->members.count;
	for (size_t i = 0; i < survey->members.count; i++)
		read_member(survey, i, cards);
	sg_survey_judge_loading(survey);
}

void sg_survey_free(struct sg_survey *survey)
{
	SG_EACH(member, &survey->members) {
		free(member->file.path);
		free(member->name);
		free(member->loads.at);
		sg_strings_free(&member->problems);
		sg_expected_free(&member->expected);
	}
	free(survey->members.at);
	free(survey->verdicts.at);
	sg_strings_free(&survey->problems);
	sg_strings_free(&survey->unread);
	sg_strings_free(&survey->optional);
	sg_expected_free(&survey->expected);
	sg_part_cache_free(&survey->cache);
	sg_tree_free(&survey->tree);
	sg_scratch_remove();
}
