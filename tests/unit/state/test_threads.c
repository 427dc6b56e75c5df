/* Threads stand for a job's processes on one ledger, so that ThreadSanitizer can watch them. */
#include <pthread.h>

#include "core/state/ledger.h"
#include "records/ledger_copy.h"
#include "support.h"

#define THREADS 4
#define CELLS 2000

static struct sg_ledger *ledger;
static struct sg_gpus gpus;
static pthread_barrier_t barrier;

struct worker {
	pthread_t thread;
	int number;
	struct sg_ledger_gpu *entries[4];
	uint64_t added_ns;
	char first_message[SG_MESSAGE_SIZE];
};

static void *work(void *context)
{
	struct worker *worker = context;
	char message[32];

	SG_FORMAT(message, "from thread %d", worker->number);
	pthread_barrier_wait(&barrier);
	sg_ledger_add_first_process(ledger, sg_process_self());
	sg_ledger_note(ledger, message);
	SG_COPY(worker->first_message, sg_ledger_first_message(ledger));
	for (int i = 0; i < gpus.count; i++) {
		int at = (i + worker->number) % gpus.count;

		worker->entries[at] = sg_ledger_gpu(ledger, &gpus.at[at], SG_WHOLE);
	}
	for (uint64_t cell = 0; cell < CELLS; cell++) {
		uint64_t from_ns = SG_SECOND * 64 + cell * SG_INTERVAL_CELL_NS,
			 to_ns = from_ns + SG_INTERVAL_CELL_NS;

		worker->added_ns += sg_interval_union_add(&worker->entries[0]->busy, from_ns, to_ns,
		                                          65 * SG_SECOND - 1);
		sg_ledger_touch(ledger);
	}
	return NULL;
}

static void race_once(void)
{
	struct worker workers[THREADS] = {0};
	uint64_t added_ns = 0;

	for (int i = 0; i < THREADS; i++) {
		workers[i].number = i;
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (const struct worker *worker = workers; worker < workers + THREADS; worker++) {
		added_ns += worker->added_ns;
		for (int at = 0; at < gpus.count; at++) {
			assert_ptr_equal(worker->entries[at], workers[0].entries[at]);
			assert_string_equal(worker->entries[at]->id, gpus.at[at].id);
		}
		if (worker->first_message[0])
			assert_string_equal(worker->first_message, sg_ledger_first_message(ledger));
	}
	assert_int_equal(added_ns, CELLS * SG_INTERVAL_CELL_NS);
	assert_int_equal(workers[0].entries[0]->busy.total_ns, added_ns);
}

TEST(racers_agree_on_each_entry_the_first_message_and_the_time)
{
	gpus = four_gpus(SG_NVIDIA);
	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int round = 0; round < 20; round++) {
		SG_AUTO_FREE struct sg_ledger *fresh =
			calloc(1, sg_ledger_size(SG_LEDGER_VERSION, 4));

		ledger = fresh;
		sg_ledger_init(ledger, SG_LEDGER_VERSION,
		               &(struct sg_ledger_identity){.gpu_capacity = 4});
		race_once();
	}
}

RUN(cmocka_unit_test(racers_agree_on_each_entry_the_first_message_and_the_time))
