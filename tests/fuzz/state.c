/*
 * What other users can write: ledgers, status files, peer states and holders. And the history, and
 * its times.
 */
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "core/state/holders.h"
#include "core/state/ledger_enter.h"
#include "core/state/peer_dir.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "fuzz.h"
#include "records/advice.h"
#include "records/causes.h"
#include "records/ledger_copy.h"
#include "records/period.h"
#include "records/record.h"
#include "records/row.h"
#include "util/cli.h"
#include "util/json.h"

#define NOW_NS (100 * SG_SECOND)

/* A file as it was written, to be damaged again and again. */
struct original {
	char path[PATH_MAX], *bytes;
	size_t size;
};

static void keep(struct original *original)
{
	original->bytes = sg_or_die(sg_read_file(original->path, &original->size));
}

/*
 * The input is a list of changes, so that it outlives a change of layout. Each is two bytes for a
 * place in the file, and eight to put there. One byte that is left over cuts the file short.
 */
static void damage(const struct original *original, const char *input, size_t size,
                   void (*seal)(char *bytes, size_t size))
{
	SG_AUTO_FREE char *bytes =
		memcpy(sg_or_die(malloc(original->size)), original->bytes, original->size);
	SG_AUTO_CLOSE int fd = open(original->path, O_WRONLY | O_CREAT, 0644);
	size_t length = original->size;
	uint16_t place;

	for (; size >= 10; input += 10, size -= 10) {
		memcpy(&place, input, sizeof place);
		memcpy(bytes + place * (size_t)4 % (length - 4), input + 2, 8);
	}
	if (seal)
		seal(bytes, length);
	if (size == 1)
		length = length * (unsigned char)*input / 256;
	assert_int_equal(write(fd, bytes, length), length);
	assert_int_equal(ftruncate(fd, (off_t)length), 0);
}

static const struct original *job_file(bool is_status_file)
{
	static struct original ledger_file, status_record;
	struct sg_ledger_identity identity = {.job = "job", .attempt = 1, .gpu_capacity = 2};
	struct sg_error error;

	if (!ledger_file.bytes) {
		struct sg_ledger *ledger = sg_or_die(
			sg_ledger_enter(scratch(), &identity, false, ledger_file.path, &error));

		sg_ledger_gpu(ledger, &mixed_node()->gpus->at[0], SG_WHOLE)->methods = SG_SAMPLED;
		sg_ledger_gpu(ledger, &mixed_node()->gpus->at[1], SG_WHOLE / 2);
		sg_status_file_post(ledger_file.path, ledger, SG_UNKNOWN, true);
		sg_status_file_path(ledger_file.path, ledger->identity.run, status_record.path);
		sg_ledger_unmap(ledger);
		keep(&ledger_file);
		keep(&status_record);
	}
	return is_status_file ? &status_record : &ledger_file;
}

/* Whatever was read gives a record, as one line of JSON. Frees the copy. */
static void check_record(const struct sg_ledger_copy *copy)
{
	json_t *record = sg_record_from_ledger(copy);

	assert_non_null(record);

	SG_AUTO_FREE char *line = sg_json_line(record);
	struct sg_row row = {0};
	struct sg_error error = {""};

	assert_string_equal(strchr(line, '\n'), "\n");
	line[strlen(line) - 1] = '\0';
	is_accepted(sg_row_parse(&row, line, strlen(line), &error), &error);
	sg_row_free(&row);
	free(sg_record_summary(record));
	json_decref(record);
	free(copy->ledger);
}

FUZZ(ledger)
{
	struct sg_ledger_copy copy;
	struct sg_error error = {""};

	damage(job_file(false), input, size, NULL);
	if (is_accepted(sg_ledger_read(job_file(false)->path, &copy, &error), &error))
		check_record(&copy);
}

/* A status file starts with the sum of the rest, which a forger gets right. */
static void seal_status_file(char *bytes, size_t size)
{
	uint64_t sum = sg_state_sum(bytes + sizeof sum, size - sizeof sum);

	memcpy(bytes, &sum, sizeof sum);
}

FUZZ(status_file)
{
	struct sg_ledger_copy copy;

	damage(job_file(true), input, size, seal_status_file);

	bool is_read = sg_status_file_read(job_file(true)->path, &copy);

	assert_true(is_read || size);
	if (is_read)
		check_record(&copy);
}

static void end_with_sum(char *bytes, size_t size)
{
	uint64_t sum = sg_state_sum(bytes, size - sizeof sum);

	memcpy(bytes + size - sizeof sum, &sum, sizeof sum);
}

/* A sum follows a peer's state, and another its class. */
static void seal_state(char *bytes, size_t size)
{
	end_with_sum(bytes, size - sizeof(struct sg_peer_class) - sizeof(uint64_t));
	end_with_sum(bytes, size);
}

/* Whatever a neighbour's state says, a job that waits gets its turn in the end. */
FUZZ(peer_dir)
{
	static struct sg_peer_dir neighbour, own;
	static struct original file;
	struct sg_turn turn = {.state = {.job = 2, .family = 2, .weight = 1}};
	bool has_run = false;

	if (!file.bytes) {
		sg_peer_dir_init(&neighbour, write_file("ledger", ""), "card", 1);
		sg_peer_dir_init(&own, write_file("ledger", ""), "card", 2);
		assert_true(sg_peer_dir_read(&neighbour, NOW_NS));
		sg_peer_dir_publish(&neighbour, &(struct sg_peer_state){.job = 1,
		                                                        .family = 1,
		                                                        .heartbeat_ns = NOW_NS,
		                                                        .weight = 1,
		                                                        .phase = SG_RUNNING,
		                                                        .busy = 1});
		SG_FORMAT(file.path, "%s/%s", neighbour.files.path, neighbour.files.own_name);
		keep(&file);
	}
	damage(&file, input, size, seal_state);
	own.listed_change = (struct timespec){0};
	assert_true(sg_peer_dir_read(&own, NOW_NS));
	assert_true(own.peer_count == 1 || (size && !own.peer_count));
	for (uint64_t ns = 0; ns < 2 * SG_TURN_LONGEST_WAIT_NS; ns += 100 * SG_MS) {
		sg_turn_step(&turn, &(struct sg_need){.takes_turns = true, .wants = true},
		             own.peers, own.peer_count, NOW_NS + ns);
		assert_true(isfinite(turn.state.virtual_ns));
		has_run |= sg_phase_may_launch(turn.state.phase);
	}
	assert_true(has_run);
}

/* Whatever a neighbour's file says, an owner that is at work keeps its memory. */
FUZZ(holders)
{
	static struct sg_card_dir dir;
	static struct sg_holders holders;
	static struct original file;
	const struct sg_holder own = {.key = 2,
	                              .job = 2,
	                              .offer = SG_OFFERS_PARKING,
	                              .held_bytes = SG_MIB,
	                              .parkable_ns = NOW_NS + 1};

	if (!file.bytes) {
		sg_holders_init(&dir, write_file("ledger", ""), "card", 1);
		sg_holder_publish(&dir,
		                  &(struct sg_holder){.key = 1,
		                                      .heartbeat_ns = NOW_NS,
		                                      .claim = {NOW_NS, 1, NOW_NS, 2 * NOW_NS}});
		SG_FORMAT(file.path, "%s/%s", dir.path, dir.own_name);
		keep(&file);
	}
	damage(&file, input, size, end_with_sum);
	sg_holders_read(&dir, &holders, NOW_NS);
	assert_true(holders.count == 1 || (size && !holders.count));
	holders.at[holders.count++] = own;
	assert_false(sg_yield_is_due(&holders, &own, NOW_NS));
	assert_true(sg_yield_offered_bytes(&holders, &own, NOW_NS, NOW_NS) < INT64_MAX);
}

#define SAME_TEXT(a, b) assert_string_equal(a, b);
#define SAME_NUMBER(a, b) assert_true((a) == (b) || (isnan(a) && isnan(b)));
#define SAME_TRUTH SAME_NUMBER
#define SAME_IN_JOB(name, kind) SAME_##kind(first.name, second.name)
#define SAME_IN_GPU(name, kind) SAME_##kind(first.gpus[i].name, second.gpus[i].name)

static void explain(const struct sg_row *row)
{
	struct sg_analysis analysis = sg_analyse(row);
	SG_AUTO_ADVICE struct sg_advice advice = sg_advise(&analysis);

	assert_true(advice.sentences.count);
	SG_EACH_CAUSE(cause, analysis.causes) {
		SG_AUTO_FREE char *text = sg_cause_text(&analysis, cause);

		assert_int_not_equal(*text, 0);
	}
}

/*
 * A line that is accepted reads the same after it has been made into JSON objects and written
 * again.
 */
FUZZ(history_line)
{
	struct sg_row first = {0}, second = {0};
	struct sg_error error = {""};

	if (is_accepted(sg_row_parse(&first, input, size, &error), &error)) {
		json_auto_t *record = sg_row_json(&first);
		SG_AUTO_FREE char *line = json_dumps(record, JSON_ENSURE_ASCII);

		assert_true(sg_row_parse(&second, line, strlen(line), &error));
		SG_JOB_FIELDS(SAME_IN_JOB)
		assert_int_equal(first.gpu_count, second.gpu_count);
		for (size_t i = 0; i < first.gpu_count; i++) {
			SG_GPU_FIELDS(SAME_IN_GPU)
		}
		explain(&first);
		sg_row_key(&first);
		sg_row_clip(&first, 0.5, 0);
	}
	sg_row_free(&first);
	sg_row_free(&second);
}

FUZZ(time)
{
	struct sg_error error = {""};
	char text[SG_TIME_SIZE];
	double time, again;

	if (sg_duration_parse(input, &time))
		sg_duration_format(time, text);
	if (!is_accepted(sg_time_parse(input, &time, &error), &error))
		return;
	sg_time_format(time, text);
	if (time >= 0 && time < 2e11) {
		assert_true(sg_date_parse(text, &again));
		assert_true(again == time);
	}
}
