/* Slurm's files, and what `map --from` reads. */
#include "core/base/plain_text.h"
#include "fuzz.h"
#include "map/format.h"
#include "map/import.h"
#include "slurm/gres_conf.h"
#include "util/hostlist.h"

#define MOST_VISITS 200
#define MORE "Name=gpu File=/dev/nvidia9\n"

struct visits {
	const char *list;
	int count;
};

static bool find_again(const char *name, void *context)
{
	struct visits *visits = context;

	assert_true(sg_hostlist_has(visits->list, name));
	assert_true(visits->count == 0 || strpbrk(visits->list, ",- \t"));
	return ++visits->count < MOST_VISITS;
}

FUZZ(hostlist)
{
	sg_hostlist_each(input, find_again, &(struct visits){input, 0});
	assert_false(sg_hostlist_has(input, "no,name"));
}

/* An input may include only files beside it. */
static bool includes_a_path(const char *bytes, size_t size)
{
	struct sg_error error;
	SG_AUTO_FREE char *text = sg_plain_text("file", bytes, size, &error);
	const char *include = strcasestr(text ?: bytes, "include");

	return include && strchr(include, '/');
}

/* The input serves as slurm.conf too. */
FUZZ(gres_conf)
{
	SG_AUTO_SLURM_FILE struct sg_slurm_file file = {0};
	struct sg_gres_conf conf = {.node_name = "tux3"};
	struct sg_error error = {""};

	if (includes_a_path(input, size))
		return;
	put_bytes("more.conf", MORE, strlen(MORE));
	is_accepted(sg_slurm_file_read(&file, put_bytes("gres.conf", input, size), &error), &error);
	sg_gres_conf_take(&conf, &file, &file, mixed_node()->gpus);
	assert_in_range(conf.count, 0, SG_MAX_GPUS);
	for (int i = 0; i < conf.count; i++)
		assert_true(conf.gpus[i].shards >= 0 && conf.gpus[i].file[0]);
}

/* What is imported gives a map that reads back, with a slot for each share. */
static void import_as_map(const char *bytes, size_t size)
{
	struct sg_import import = {.node = mixed_node(), .node_name = "tux3", .is_foreign = true};
	struct sg_map map = {0}, read = {0};
	struct sg_error error = {""};

	if (!includes_a_path(bytes, size) &&
	    is_accepted(sg_import_file(&import, put_bytes("list", bytes, size), &error), &error) &&
	    is_accepted(sg_import_add_slots(&import, &map, &error), &error)) {
		SG_AUTO_FREE char *text = sg_map_format(&map);

		assert_true(sg_map_load(&read, put_bytes("map", text, strlen(text)), &error));
		assert_int_equal(HASH_COUNT(read.slots), import.share_count);
	}
	sg_map_free(&read);
	sg_map_free(&map);
	sg_import_free(&import);
}

/* The format is told by the text, so these differ only in the inputs that they start from. */
FUZZ(import_discovery)
{
	import_as_map(input, size);
}

FUZZ(import_nvidia_smi)
{
	import_as_map(input, size);
}

FUZZ(import_gres)
{
	import_as_map(input, size);
}
