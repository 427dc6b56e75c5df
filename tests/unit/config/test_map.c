#include "core/config/map.h"
#include "map/format.h"
#include "support.h"

#define CLEAN "version = 1\n[slot a]\ngpus = 3, 1\nmemory = 25%\nweight = 3\nlimit = 12.5%\n"

/* The map as it would be written again, or the error. */
static char *reread(const char *path)
{
	struct sg_map map = {0};
	struct sg_error error;
	char *text = sg_map_load(&map, path, &error) ? sg_map_format(&map) : strdup(error.text);

	sg_map_free(&map);
	return text;
}

TEST(a_file_reads_the_same_however_it_was_saved)
{
	static const char *const forms[] = {
		"\ufeffversion = 1\r\n[slot a]\r\ngpus = 3, 1\r\nmemory = 25%\r\nweight = 3\r\nlimit = 12.5%",
		"[ SLOT\ta ]\r\tGPUs\t=\t3, 1\rMemory=25 %\rWEIGHT=3\rLimit=12.50\r",
		("# J\xfcrgen's, in Latin-1\n" CLEAN),
		"; note\n[slot \"a\"] # x\ngpus = '3, 1' ; y\nmemory = \u201c25%\u201d\nweight\u00a0= 3#z\nlimit=12.5%\n",
	};
	SG_AUTO_FREE char *expected = reread(write_file("map", CLEAN));

	assert_contains(expected,
	                "[slot a]\ngpus = 3, 1\nmemory = 25%\nweight = 3\nlimit = 12.5%\n");
	for (size_t i = 0; i < SG_COUNT(forms); i++) {
		SG_AUTO_FREE char *text = reread(write_file("map", forms[i]));

		assert_string_equal(text, expected);
	}
}

TEST(a_wrong_file_gets_its_line_and_cause)
{
	static const char *const cases[][2] = {
		{"[slot a]\n\nmemroy = 4G", "map:3: unknown key 'memroy'; did you mean 'memory'?"},
		{"[solt a]", "map:1: unknown heading 'solt'; did you mean 'slot'?"},
		{"gpus = 0", "map:1: 'gpus' belongs under a heading [slot NAME]"},
		{"[slot a]\n[slot a]", "map:2: there are two slots named a"},
		{"[slot a]\ngpus = 0\ngpus = 1", "map:3: 'gpus' is set twice"},
		{"[slot a]\ngpus 0", "map:2: expected 'key = value'"},
		{"[slot a]\ngpus = \"0", "map:2: the quotation mark"},
		{"[slot a]\nlimit = 0.5", "map:2: 0.5 could be a fraction or a percentage"},
		{"version = 2", "map:1: this file is version 2"},
	};

	for (size_t i = 0; i < SG_COUNT(cases); i++) {
		SG_AUTO_FREE char *text = reread(write_file("map", cases[i][0]));

		assert_contains(text, cases[i][1]);
	}
}

TEST(a_model_that_is_not_utf8_is_written_so_that_it_can_be_read)
{
	struct sg_map written = {.inventory = four_gpus(SG_AMD)}, read = {0};
	struct sg_error error;

	SG_COPY(written.inventory.at[0].model, "Radeon\xae \u2122 \xe2\x84");

	SG_AUTO_FREE char *text = sg_map_format(&written);

	assert_true(sg_map_load(&read, write_file("map", text), &error));
	assert_string_equal(read.inventory.at[0].model, "Radeon? \u2122 ??");
	sg_map_free(&read);
}

TEST(the_inventory_survives_a_round_trip)
{
	struct sg_map written = {.inventory = four_gpus(SG_AMD)}, read = {0};
	SG_AUTO_FREE char *text = sg_map_format(&written);
	struct sg_error error;

	assert_true(sg_map_load(&read, write_file("map", text), &error));
	assert_string_equal(buses(&read.inventory), "0123");
	assert_string_equal(read.inventory.at[1].model, written.inventory.at[1].model);
	assert_int_equal(read.inventory.at[1].vendor, SG_AMD);
	assert_int_equal(read.inventory.at[1].minor, 2);
	sg_map_free(&read);
}

RUN(cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
    cmocka_unit_test(a_wrong_file_gets_its_line_and_cause),
    cmocka_unit_test(a_model_that_is_not_utf8_is_written_so_that_it_can_be_read),
    cmocka_unit_test(the_inventory_survives_a_round_trip))
