/*
 * Prints what tools/elf/dependencies.h makes of its arguments, which it takes in order:
 * root=DIR, bind=HOST=INSIDE, path=LIBRARY_PATH, start=FILE, dlopen=NAME and candidates=NAME.
 */
#include <stdio.h>
#include <string.h>

#include "core/base/text.h"
#include "elf/dependencies.h"

static void print_candidates(struct sg_closure *closure, const char *name)
{
	static const char *const fitness[] = {"fit", "foreign", "forbidden", "broken"};
	struct sg_candidates found = sg_closure_candidates(closure, name);

	for (const struct sg_candidate *file = found.at; file < found.at + found.count; file++)
		printf("candidate\t%s\t%s\t%s\n", file->path, sg_reason_words[file->reason],
		       file == sg_candidates_pick(&found) ? "picked" : fitness[file->fitness]);
	sg_candidates_free(&found);
}

int main(int argc, char **argv)
{
	struct sg_bind binds[argc];
	struct sg_closure closure = {.root.binds = binds};
	struct sg_error error;

	for (int i = 1; i < argc; i++) {
		char *value = argv[i];
		const char *verb = sg_strsep(&value, "=");

		if (strcmp(verb, "root") == 0) {
			closure.root.directory = value;
		} else if (strcmp(verb, "bind") == 0) {
			binds[closure.root.bind_count].host = sg_strsep(&value, "=");
			binds[closure.root.bind_count++].inside = value;
		} else if (strcmp(verb, "path") == 0) {
			closure.library_path = value;
		} else if (strcmp(verb, "dlopen") == 0) {
			sg_closure_dlopen(&closure, value, NULL);
		} else if (strcmp(verb, "candidates") == 0) {
			print_candidates(&closure, value);
		} else if (!sg_closure_start(&closure, value, &error)) {
			printf("error\t%s\n", error.text);
		}
	}
	for (size_t i = 0; i < closure.objects.count; i++) {
		const struct sg_elf_object *object = closure.objects.at[i];

		printf("object\t%s\t%s\t%s\n", object->path, sg_reason_words[object->reason],
		       object->host_path);
	}
	for (size_t i = 0; i < closure.problems.count; i++)
		printf("problem\t%s\n", closure.problems.at[i].message.text);
	sg_closure_free(&closure);
	return 0;
}
