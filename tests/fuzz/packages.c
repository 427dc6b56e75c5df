/* What `inspect` reads from wheels and environments, and the names that --gpu takes. */
#include "package/packages.h"
#include "fuzz.h"
#include "package/survey.h"
#include "package/wheel.h"

FUZZ(wheel)
{
	clean_up(NULL); /* of what the last input unpacked */

	SG_AUTO_FREE char *path = sg_text("%s", put_bytes("wheel/a.whl", input, size));
	SG_AUTO_FREE char *prefix = sg_text("%s/wheel", scratch());
	SG_AUTO_TREE struct sg_tree tree = {0};
	struct sg_error error = {""};

	if (!is_accepted(sg_wheel_unpack(path, prefix, &error), &error))
		return;
	sg_tree_read_unpacked(&tree, prefix);
	SG_EACH(file, &tree.files)
		assert_non_null(file->package);
}

/* The input is each of the texts that an environment keeps about a package. */
FUZZ(package_records)
{
	static const char *const names[] = {"env/pyvenv.cfg",
	                                    "env/conda-meta/a.json",
	                                    "env/lib/python3/site-packages/a-1.dist-info/METADATA",
	                                    "env/lib/python3/site-packages/a-1.dist-info/RECORD",
	                                    "env/lib/python3/site-packages/a/__init__.py",
	                                    "env/lib/python3/site-packages/a/b.py"};
	SG_AUTO_FREE char *prefix = sg_text("%s/env", scratch());
	SG_AUTO_TREE struct sg_tree tree = {0};
	struct sg_error error;

	for (size_t i = 0; i < SG_COUNT(names); i++)
		put_bytes(names[i], input, size);
	assert_true(sg_tree_read(&tree, prefix, &error));
	assert_in_range(tree.files.count, 2, SG_COUNT(names)); /* any may pass for ELF */
	SG_EACH(file, &tree.files) {
		assert_true(sg_package_needs(&tree, file->package, file->package));
		sg_package_is_dependency(&tree, file->package);
		sg_imports_find(&tree, file);
		sg_imports_name_file(&tree, file);
	}
}

FUZZ(architecture)
{
	struct sg_judged_cards cards = {0};
	struct sg_error error = {""};

	if (is_accepted(sg_cards_add_named(&cards, input, &error), &error)) {
		assert_true(sg_same_word(cards.at->name, input));
		assert_non_null(sg_skip_prefix(cards.at->name, cards.at->properties.architecture));
	}
	free(cards.at);
}
