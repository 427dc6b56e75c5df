/* Gives each target its kept inputs, a test for each. Run it from the project's root. */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "fuzz.h"
#include "util/cli.h"

#define INPUTS "tests/fuzz/inputs/"
#define PATIENCE_SECONDS 60 /* for an input that once made a parser loop */

static glob_t inputs;

static bool is_for(const char *path, const struct target *target)
{
	const char *rest = sg_skip_prefix(path + strlen(INPUTS), target->name);

	return rest && *rest == '/';
}

static void replay(void **path)
{
	const struct target *target = targets;
	size_t size;
	SG_AUTO_FREE char *bytes = sg_or_die(sg_read_file(*path, &size));

	while (target && !is_for(*path, target))
		target = target->next;
	alarm(PATIENCE_SECONDS);
	if (target)
		run_target(target, bytes, size);
	else
		fail_msg("no target reads %s", (const char *)*path);
}

TEST(every_target_has_an_input)
{
	for (const struct target *target = targets; target; target = target->next) {
		size_t i = 0;

		while (i < inputs.gl_pathc && !is_for(inputs.gl_pathv[i], target))
			i++;
		if (i == inputs.gl_pathc)
			fail_msg("there is no file in " INPUTS "%s", target->name);
	}
}

int main(void)
{
	glob(INPUTS "*/*", 0, NULL, &inputs);

	size_t count = inputs.gl_pathc + 1;
	struct CMUnitTest tests[count];

	tests[0] = (struct CMUnitTest)cmocka_unit_test(every_target_has_an_input);
	for (size_t i = 1; i < count; i++) {
		char *path = inputs.gl_pathv[i - 1];

		tests[i] = (struct CMUnitTest){
			.name = path + strlen(INPUTS), .test_func = replay, .initial_state = path};
	}
	return cmocka_run_group_tests(tests, NULL, clean_up);
}
