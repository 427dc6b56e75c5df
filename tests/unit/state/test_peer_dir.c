#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "core/state/peer_dir.h"
#include "support.h"

static void join(struct sg_peer_dir *peer_dir, const char *gpu, uint64_t job, uint64_t now_ns)
{
	if (!peer_dir->files.path[0])
		sg_peer_dir_init(peer_dir, write_file("ledger", ""), gpu, job);
	assert_true(sg_peer_dir_read(peer_dir, now_ns));
	sg_peer_dir_publish(
		peer_dir, &(struct sg_peer_state){.job = job, .heartbeat_ns = now_ns, .weight = 1});
}

static const char *file_in(const struct sg_peer_dir *peer_dir, const char *name)
{
	static char path[2 * PATH_MAX];

	SG_FORMAT(path, "%s/%s", peer_dir->files.path, name);
	return path;
}

TEST(jobs_see_each_other_while_their_heartbeats_are_fresh)
{
	static struct sg_peer_dir one, other, elsewhere;

	join(&one, "a", 1, SG_SECOND);
	join(&elsewhere, "b", 3, SG_SECOND);
	join(&other, "a", 2, SG_SECOND);
	assert_int_equal(other.peer_count, 1);
	assert_int_equal(other.peers[0].job, 1);

	join(&other, "a", 2, 2 * SG_SECOND);
	assert_int_equal(other.peer_count, 0);
	join(&one, "a", 1, 2 * SG_SECOND);
	join(&other, "a", 2, 2 * SG_SECOND);
	assert_int_equal(other.peer_count, 1);

	join(&other, "a", 2, 20 * SG_SECOND);
	assert_int_not_equal(access(file_in(&one, one.files.own_name), F_OK), 0);
}

TEST(backfill_is_no_classmate_of_an_owner_and_learns_when_its_work_ended)
{
	static struct sg_peer_dir owner, backfill = {.own.is_backfill = true};

	owner.own.working_until_ns = SG_SECOND - SG_MS;
	join(&owner, "f", 1, SG_SECOND);
	join(&backfill, "f", 2, SG_SECOND);
	join(&owner, "f", 1, SG_SECOND);
	assert_true(owner.peer_count == 1 && backfill.peer_count == 1);
	assert_true(owner.classmate_count == 0 && backfill.classmate_count == 0);
	assert_int_equal(backfill.owners_working_until_ns, SG_SECOND - SG_MS);
}

TEST(a_job_keeps_its_place_when_one_of_its_processes_leaves)
{
	static struct sg_peer_dir leaver, stayer, neighbour;

	join(&leaver, "c", 1, SG_SECOND);
	join(&stayer, "c", 1, SG_SECOND);
	sg_peer_dir_leave(&leaver);
	join(&stayer, "c", 1, SG_SECOND);
	join(&neighbour, "c", 2, SG_SECOND);
	assert_int_equal(neighbour.peer_count, 1);
}

TEST(damaged_files_links_and_pipes_are_passed_over)
{
	static struct sg_peer_dir damaged, reader;

	join(&damaged, "d", 1, SG_SECOND);

	SG_AUTO_CLOSE int fd = open(file_in(&damaged, damaged.files.own_name), O_WRONLY);

	assert_int_equal(pwrite(fd, "?", 1, 33), 1);
	assert_int_equal(mkfifo(file_in(&damaged, "1-pipe"), 0666), 0);
	assert_int_equal(symlink("/dev/zero", file_in(&damaged, "2-link")), 0);
	assert_int_equal(truncate(file_in(&damaged, "bell"), 0), 0);
	join(&reader, "d", 2, SG_SECOND);
	assert_int_equal(reader.peer_count, 0);

	uint64_t start_ns = sg_monotonic_ns();

	sg_peer_dir_wait(&reader, SG_MS);
	assert_true(sg_monotonic_ns() - start_ns >= SG_MS);
}

TEST(a_peer_state_that_is_cut_short_comes_back)
{
	static struct sg_peer_dir cut, reader;

	join(&cut, "e", 1, SG_SECOND);
	join(&reader, "e", 2, SG_SECOND);
	assert_int_equal(truncate(file_in(&cut, cut.files.own_name), 0), 0);
	join(&reader, "e", 2, SG_SECOND);
	assert_int_equal(reader.peer_count, 0);
	join(&cut, "e", 1, SG_SECOND);
	join(&reader, "e", 2, SG_SECOND);
	assert_int_equal(reader.peer_count, 1);
}

TEST(a_job_whose_name_is_taken_shows_itself_under_another)
{
	static struct sg_peer_dir late, sibling, neighbour;
	struct stat target;

	join(&neighbour, "f", 2, SG_SECOND);
	sg_peer_dir_init(&late, write_file("ledger", ""), "f", 1);
	assert_int_equal(symlink(write_file("target", ""), file_in(&late, late.files.own_name)), 0);
	join(&late, "f", 1, SG_SECOND);
	join(&sibling, "f", 1, SG_SECOND);
	join(&neighbour, "f", 2, SG_SECOND);
	assert_int_equal(neighbour.peer_count, 1);
	assert_int_equal(sibling.peer_count, 1);
	assert_int_equal(stat(file_in(&late, "../target"), &target), 0);
	assert_int_equal(target.st_size, 0);
}

TEST(jobs_meet_in_another_peer_dir_when_its_name_is_taken)
{
	static struct sg_peer_dir one, other;
	char closed[PATH_MAX];

	sg_peer_dir_init(&one, write_file("ledger", ""), "g", 1);
	SG_FORMAT(closed, "%s~1", one.files.path);
	assert_int_equal(symlink(scratch(), one.files.path), 0);
	assert_int_equal(mkdir(closed, 0700), 0);
	join(&one, "g", 1, SG_SECOND);
	join(&other, "g", 2, SG_SECOND);
	assert_int_equal(other.peer_count, 1);
	assert_contains(other.files.path, "~2");
}

RUN(cmocka_unit_test(a_peer_state_that_is_cut_short_comes_back),
    cmocka_unit_test(a_job_whose_name_is_taken_shows_itself_under_another),
    cmocka_unit_test(jobs_meet_in_another_peer_dir_when_its_name_is_taken),
    cmocka_unit_test(jobs_see_each_other_while_their_heartbeats_are_fresh),
    cmocka_unit_test(backfill_is_no_classmate_of_an_owner_and_learns_when_its_work_ended),
    cmocka_unit_test(a_job_keeps_its_place_when_one_of_its_processes_leaves),
    cmocka_unit_test(damaged_files_links_and_pipes_are_passed_over))
