#include "inspect/reports.h"
#include "inspect/targets.h"
#include "util/cli.h"
#include "util/json.h"

json_t *sg_report_strings_json(const struct sg_strings *strings)
{
	json_t *list = sg_or_die(json_array());

	for (size_t i = 0; i < strings->count; i++)
		json_array_append_new(list, sg_json_text(strings->at[i]));
	return list;
}

static json_t *describe_features(uint64_t features)
{
	json_t *list = sg_or_die(json_array());

	for (enum sg_feature feature = 0; feature < SG_FEATURE_COUNT; feature++)
		if (features & SG_FEATURE(feature))
			json_array_append_new(list, json_string(sg_feature_flag(feature)));
	return list;
}

static json_t *number_or_null(int number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *describe_cpu(const struct sg_subject *subject, const struct sg_cpu_use *cpu)
{
	if (subject->machine != EM_X86_64)
		return json_null();
	return json_pack("{si so so so so}", "level", sg_features_level(cpu->required),
	                 "noted_level", number_or_null(cpu->noted_level), "required",
	                 describe_features(cpu->required), "dispatched",
	                 describe_features(cpu->dispatched), "unclear",
	                 describe_features(cpu->unclear));
}

json_t *sg_report_targets_json(const struct sg_gpu_code *code)
{
	static const char *const kinds[] = {"cuda", "ptx", "lto", "amd"};
	json_t *targets = sg_or_die(json_object());

	for (enum sg_code_kind kind = 0; kind < SG_CODE_KIND_COUNT; kind++) {
		SG_AUTO_STRINGS struct sg_strings names = {0};

		sg_target_names(code, kind, &names);
		json_object_set_new(targets, kinds[kind], sg_report_strings_json(&names));
	}
	return targets;
}

static json_t *describe_part(const struct sg_subject *subject, const struct sg_part *part)
{
	static const char *const uses[] = {
		[SG_NAMED] = "named", [SG_BUILT_IN] = "built_in", [SG_LINKED] = "linked"};
	json_t *apis = sg_or_die(json_object());

	for (enum sg_gpu_api api = 0; api < SG_GPU_API_COUNT; api++)
		if (part->apis.of[api])
			json_object_set_new(apis, sg_gpu_apis[api].key,
			                    json_string(uses[part->apis.of[api]]));
	return json_pack("{so ss so so so so sb}", "path", sg_json_text(part->object->path),
	                 "found_by", sg_reason_words[part->object->reason], "apis", apis, "targets",
	                 sg_report_targets_json(&part->gpu), "glibc", sg_json_text(part->glibc),
	                 "cpu", describe_cpu(subject, &part->cpu), "stripped_cuda_runtime",
	                 part->apis.hides_runtime);
}

static json_t *describe_verdicts(const struct sg_verdicts *verdicts)
{
	json_t *list = sg_or_die(json_array());

	SG_EACH(verdict, verdicts)
		json_array_append_new(
			list, json_pack("{ss so so ss so}", "about", verdict->about, "gpu",
		                        sg_json_text(verdict->card && verdict->card->gpu
		                                             ? verdict->card->gpu->id
		                                             : NULL),
		                        "architecture",
		                        sg_json_text(verdict->card ? verdict->card->name : NULL),
		                        "runs", sg_answer_words[verdict->answer], "reason",
		                        sg_json_text(verdict->reason.text)));
	return list;
}

void sg_report_add_answers(json_t *report, const struct sg_verdicts *verdicts,
                           const struct sg_strings *problems,
                           const struct sg_expected_libraries *expected)
{
	json_t *list = sg_or_die(json_array());

	SG_EACH(library, expected)
		json_array_append_new(list, json_pack("{so so sb}", "library",
		                                      sg_json_text(library->name), "from",
		                                      sg_json_text(library->supplier), "sure",
		                                      library->is_sure));
	json_object_update_new(
		report,
		sg_or_die(json_pack("{so so ss so}", "problems", sg_report_strings_json(problems),
	                            "expected", list, "runs", sg_answer_words[verdicts->overall],
	                            "verdicts", describe_verdicts(verdicts))));
}

json_t *sg_report_json(const struct sg_subject *subject, const struct sg_verdicts *verdicts)
{
	json_t *report = sg_or_die(json_pack("{so ss so}", "path", sg_json_text(subject->path),
	                                     "kind", sg_file_kind_words[subject->kind], "note",
	                                     sg_json_text(subject->note.text)));

	if (!subject->parts.count)
		return report;

	const struct sg_part *newest = sg_subject_newest_glibc(subject);
	json_t *parts = sg_or_die(json_array());

	SG_EACH(part, &subject->parts)
		json_array_append_new(parts, describe_part(subject, part));
	json_object_update_new(
		report,
		sg_or_die(json_pack("{so so so so so}", "machine",
	                            sg_json_text(sg_elf_machine_name(subject->machine)), "glibc",
	                            sg_json_text(newest ? newest->glibc : NULL), "cuda_version",
	                            number_or_null(sg_subject_cuda_version(subject)), "cpu",
	                            describe_cpu(subject, &subject->cpu), "parts", parts)));
	sg_report_add_answers(report, verdicts, &subject->problems, &subject->expected);
	return report;
}
