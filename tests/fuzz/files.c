/* The files that an admin writes, and those that the kernel and HTCondor leave. */
#include "core/base/plain_text.h"
#include "core/config/policy.h"
#include "core/gpu/discover.h"
#include "core/scheduler/ad.h"
#include "core/setup/slot.h"
#include "fuzz.h"
#include "map/format.h"

/* NULL if the map is refused. */
static char *rewrite(const char *bytes, size_t size, struct sg_error *error)
{
	struct sg_map map = {0};
	bool ok = is_accepted(sg_map_load(&map, put_bytes("map", bytes, size), error), error);
	char *text = ok ? sg_map_format(&map) : NULL;

	sg_map_free(&map);
	return text;
}

static void enter_each_slot(const char *path)
{
	struct sg_site site = {0};
	struct sg_error error = {""};

	assert_true(sg_map_load(&site.map, path, &error));
	copy_gpus(&site.gpus, mixed_node()->gpus);
	assert_true(sg_map_complete_node(&site.map, &site.gpus));
	SG_EACH_GPU(gpu, &site.gpus)
		gpu->compute_units = 104, gpu->unit_step = 2;
	for (const struct sg_map_slot *section = site.map.slots; section;
	     section = section->hh.next) {
		struct sg_slot slot = {0};

		if (is_accepted(sg_slot_from_name(&slot, &site, section->name, &error), &error))
			sg_cu_mask_assign(&slot, &site);
		SG_EACH_GPU(gpu, &slot.gpus) {
			assert_in_range(sg_slot_share_ppm(&slot, gpu), 0, SG_WHOLE);
			assert_in_range(gpu->first_unit + gpu->unit_count, 0, 104);
		}
		sg_gpus_free(&slot.gpus);
	}
	sg_site_free(&site);
}

FUZZ(map)
{
	struct sg_error error = {""};
	SG_AUTO_FREE char *once = rewrite(input, size, &error);

	if (!once)
		return;

	/*
	 * Dropping a quote can join broken UTF-8 into a character that the next reading replaces.
	 */
	SG_AUTO_FREE char *plain = sg_plain_text("file", once, strlen(once), &error);
	SG_AUTO_FREE char *twice = rewrite(once, strlen(once), &error);

	if (strcmp(plain, once) != 0)
		return;
	assert_string_equal(twice ?: error.text, once);
	enter_each_slot(put_bytes("map", once, strlen(once)));
}

FUZZ(policy)
{
	struct sg_policy policy, copy = {0};
	struct sg_error error = {""};
	char value[SG_AMOUNT_SIZE], again[SG_AMOUNT_SIZE];
	bool exists;

	if (!is_accepted(sg_policy_load(&policy, put_bytes("policy", input, size),
	                                &(struct sg_policy_subject){"ann", "short", "low"}, &exists,
	                                &error),
	                 &error))
		return;
	for (int key = 0; sg_policy_key(key); key++) {
		if (!sg_policy_get(&policy, key, value, sizeof value))
			continue;
		assert_true(sg_policy_set(&copy, sg_policy_key(key), value, &error));
		assert_true(sg_policy_get(&copy, key, again, sizeof again));
		assert_string_equal(again, value);
	}
}

FUZZ(plain_text)
{
	struct sg_error error = {""};
	SG_AUTO_FREE char *text = sg_plain_text("file", input, size, &error);

	if (is_accepted(text, &error) && text)
		assert_null(strpbrk(text, "\r\x1a"));
}

/* The job's ad and the machine's are the same text. */
FUZZ(ad)
{
	char job_ad[128], machine_ad[128];
	char *env[] = {"_CONDOR_SLOT=1_1", "_CONDOR_AssignedGPUs=CUDA0,CUDA0,CUDA1", job_ad,
	               machine_ad, NULL};
	const struct sg_site site = {.gpus = *mixed_node()->gpus};
	const char *path = put_bytes("ad", input, size);
	struct sg_assignment assignment;
	struct sg_slot slot = {0};
	struct sg_error error;

	SG_FORMAT(job_ad, SG_JOB_AD "=%s", path);
	SG_FORMAT(machine_ad, SG_MACHINE_AD "=%s", path);
	sg_assignment_read(&assignment, env, NULL);
	assert_true(assignment.attempt > 0);
	assert_true(sg_slot_from_assignment(&slot, &site, &assignment, &error));
	SG_EACH_GPU(gpu, &slot.gpus)
		assert_in_range(sg_slot_share_ppm(&slot, gpu), 0, SG_WHOLE);
	sg_gpus_free(&slot.gpus);
	free(assignment.pilot);
}

/* Each of the drivers' files is the same text. */
FUZZ(driver_files)
{
	static const char *const files[] = {
		"proc/driver/nvidia/gpus/0000:3b:00.0/information",
		"sys/devices/virtual/kfd/kfd/topology/nodes/0/properties",
		"sys/devices/virtual/kfd/kfd/topology/nodes/0/io_links/0/properties",
		"sys/devices/virtual/kfd/kfd/topology/nodes/0/mem_banks/0/properties",
	};
	struct sg_gpus gpus = {0};

	for (size_t i = 0; i < SG_COUNT(files); i++)
		put_bytes(files[i], input, size);
	assert_true(sg_discover(scratch(), &gpus));
	SG_EACH_GPU(gpu, &gpus) {
		assert_int_equal(gpu->number, gpu - gpus.at);
		assert_true(gpu->minor >= SG_UNKNOWN && gpu->compute_units >= 0 &&
		            gpu->unit_step >= 0);
	}
	sg_gpus_free(&gpus);
}
