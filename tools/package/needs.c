/* Which members the whole cannot do without, and whether those load. docs/inspect.md has the rules.
 */
#include <stdlib.h>

#include "package/packages.h"
#include "package/survey.h"

bool sg_member_loads(const struct sg_survey *survey, const struct sg_member *user,
                     const struct sg_member *used)
{
	SG_EACH(index, &user->loads)
		if (&survey->members.at[*index] == used)
			return true;
	return false;
}

bool sg_member_is_sound(const struct sg_member *member)
{
	return !member->problems.count && member->cpu.answer != SG_NO;
}

static bool is_loose(const struct sg_member *member)
{
	return member->file.package && !member->file.package->name[0];
}

bool sg_member_is_entry(const struct sg_member *member)
{
	return member->part.is_extension || (member->kind == SG_PROGRAM && is_loose(member));
}

bool sg_member_is_used(const struct sg_survey *survey, const struct sg_member *member)
{
	SG_EACH(user, &survey->members)
		if (!user->is_optional && sg_member_is_entry(user) &&
		    (user == member || sg_member_loads(survey, user, member)))
			return true;
	return false;
}

/* A vendor's libraries have more code than a framework, but the user knows the framework. */
static int rank(const struct sg_survey *survey, const struct sg_member *member)
{
	if (member->is_optional)
		return 0;
	return member->is_outsider || sg_is_vendor_library(member->name)
	               ? 1
	               : 2 + sg_member_is_used(survey, member);
}

bool sg_member_outranks(const struct sg_survey *survey, const struct sg_member *a,
                        const struct sg_member *b)
{
	int lead = rank(survey, a) - rank(survey, b);

	return lead ? lead > 0
	            : sg_gpu_code_modules(&a->part.gpu) > sg_gpu_code_modules(&b->part.gpu);
}

/* For a file that is no module, SG_IMPORTED means that a source has its name. */
static enum sg_python_import import_of(const struct sg_survey *survey, struct sg_member *member)
{
	if (!member->knows_import && member->part.is_extension)
		member->import = sg_imports_find(&survey->tree, &member->file);
	else if (!member->knows_import && member->kind == SG_LIBRARY)
		member->import = sg_imports_name_file(&survey->tree, &member->file)
		                         ? SG_IMPORTED
		                         : SG_NOT_IMPORTED;
	member->knows_import = true;
	return member->import;
}

/* Whether `other`, which works, shows that their package is of use without `member`. */
static bool stands_in(const struct sg_survey *survey, struct sg_member *other,
                      const struct sg_member *member)
{
	if (member->part.is_extension)
		return other->part.is_extension && import_of(survey, other) != SG_NOT_IMPORTED;
	if (is_loose(member))
		return sg_member_is_entry(other);
	return !strstr(other->name, ".libs/"); /* those are only there for the others */
}

/* Such as MPI.mpich.so and MPI.openmpi.so, or one module for two versions of Python. */
static bool are_alternatives(const struct sg_member *a, const struct sg_member *b)
{
	const char *name = basename(a->name);

	return a->part.is_extension && b->part.is_extension &&
	       strncmp(a->name, b->name, name - a->name + strcspn(name, ".") + 1) == 0;
}

bool sg_member_can_be_spared(struct sg_survey *survey, struct sg_member *member, const bool *works)
{
	if (member->is_outsider || (member->kind == SG_PROGRAM && is_loose(member)))
		return false;
	SG_EACH(other, &survey->members)
		if (other != member && works[other - survey->members.at] &&
		    are_alternatives(member, other))
			return true;
	SG_EACH(other, &survey->members)
		if (other != member && other->file.package == member->file.package &&
		    works[other - survey->members.at] && stands_in(survey, other, member))
			return import_of(survey, member) != SG_IMPORTED;
	return false;
}

bool sg_member_only_supports(const struct sg_survey *survey, const struct sg_member *member)
{
	if (member->is_outsider || strcmp(survey->tree.root, survey->tree.focus) != 0 ||
	    is_loose(member))
		return false;
	SG_EACH(other, &survey->members)
		if (other->file.package == member->file.package &&
		    (other->part.is_extension || other->import == SG_IMPORTED))
			return false;
	return sg_package_is_dependency(&survey->tree, member->file.package);
}

static bool is_in_doubt(const struct sg_member *member)
{
	SG_EACH(library, &member->expected)
		if (!library->is_sure)
			return true;
	return member->cpu.answer != SG_YES;
}

static void mark_optional(struct sg_survey *survey)
{
	SG_AUTO_FREE bool *works = sg_or_die(calloc(survey->members.count + 1, sizeof *works));

	for (size_t i = 0; i < survey->members.count; i++)
		works[i] = sg_member_is_sound(&survey->members.at[i]) &&
		           !is_in_doubt(&survey->members.at[i]);
	SG_EACH(member, &survey->members)
		if (!works[member - survey->members.at] && !member->is_broken)
			member->is_optional = sg_member_can_be_spared(survey, member, works) ||
			                      (member->cpu.answer != SG_NO &&
			                       import_of(survey, member) != SG_IMPORTED &&
			                       sg_member_only_supports(survey, member));
}

/* A library may rely on the RPATH of the file that links it, so that file's verdict stands for
 * both. */
static bool is_judged_with_user(const struct sg_survey *survey, const struct sg_member *member)
{
	SG_EACH(user, &survey->members)
		if (!user->is_optional && !user->is_outsider &&
		    sg_member_loads(survey, user, member) && !sg_member_loads(survey, member, user))
			return true;
	return false;
}

static void add_findings(struct sg_survey *survey, const struct sg_member *member,
                         struct sg_verdict *cpu)
{
	if (member->is_optional) {
		if (member->problems.count)
			sg_strings_add(&survey->optional, "%s", member->problems.at[0]);
		else if (member->cpu.answer == SG_NO)
			sg_strings_add(&survey->optional, "the CPU does not do %s",
			               member->cpu.reason.text);
		return;
	}
	SG_EACH(problem, &member->problems)
		sg_strings_add(&survey->problems, "%s", *problem);
	SG_EACH(library, &member->expected)
		sg_expected_add(&survey->expected, library);
	if (member->cpu.answer > cpu->answer)
		*cpu = member->cpu;
}

void sg_survey_judge_loading(struct sg_survey *survey)
{
	struct sg_verdict cpu = {.about = "cpu"};

	mark_optional(survey);
	SG_EACH(member, &survey->members) {
		bool has_findings = member->problems.count || member->expected.count ||
		                    member->cpu.answer != SG_YES;

		if (!has_findings || member->is_outsider)
			continue;
		if (is_judged_with_user(survey, member)) {
			member->is_optional = false;
			sg_strings_free(&member->problems);
		} else {
			add_findings(survey, member, &cpu);
		}
	}

	struct sg_verdict libraries = sg_verdict_on_libraries(&survey->problems, &survey->expected);

	if (libraries.answer == SG_YES && (survey->unread.count || !survey->members.count)) {
		libraries.answer = SG_UNCLEAR;
		sg_error_set(
			&libraries.reason, "%s",
			survey->unread.count
				? survey->unread.at[0]
				: "it has no program or library to check; inspect the environment that it runs in");
	}
	if (survey->members.count)
		SG_APPEND(&survey->verdicts, cpu);
	SG_APPEND(&survey->verdicts, libraries);
}
