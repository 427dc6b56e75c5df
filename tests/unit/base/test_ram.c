#include "core/base/ram.h"
#include "support.h"

#define MEMINFO "MemTotal: 9000 kB\nMemAvailable:    1000 kB\n"

static uint64_t available_in(const char *directory)
{
	char root[4096];

	SG_FORMAT(root, "%s/%s", scratch(), directory);
	return sg_ram_available(root);
}

TEST(without_a_limit_it_is_what_the_host_has)
{
	write_file("a/proc/meminfo", MEMINFO);
	write_file("a/proc/self/cgroup", "0::/job\n");
	write_file("a/sys/fs/cgroup/job/memory.max", "max\n");
	assert_int_equal(available_in("a"), 1024000);
}

TEST(the_tightest_cgroup_above_counts_and_its_cached_files_are_free)
{
	write_file("b/proc/meminfo", MEMINFO);
	write_file("b/proc/self/cgroup", "0::/job/step\n");
	write_file("b/sys/fs/cgroup/job/step/memory.max", "9000\n");
	write_file("b/sys/fs/cgroup/job/memory.high", "5000\n");
	write_file("b/sys/fs/cgroup/job/memory.current", "4000\n");
	write_file("b/sys/fs/cgroup/job/memory.stat", "inactive_file 20\nactive_file 300\n");
	assert_int_equal(available_in("b"), 1320);
}

TEST(the_first_version_of_cgroups_counts_too)
{
	write_file("c/proc/meminfo", MEMINFO);
	write_file("c/proc/self/cgroup", "5:cpu:/other\n4:memory:/job\n");
	write_file("c/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
	write_file("c/sys/fs/cgroup/memory/job/memory.usage_in_bytes", "6000\n");
	assert_int_equal(available_in("c"), 0);
}

RUN(cmocka_unit_test(without_a_limit_it_is_what_the_host_has),
    cmocka_unit_test(the_tightest_cgroup_above_counts_and_its_cached_files_are_free),
    cmocka_unit_test(the_first_version_of_cgroups_counts_too))
