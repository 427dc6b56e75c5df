#include "job/ledger_recover.h"

#include <errno.h>
#include <sys/mman.h>

#include "core/base/text.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/memory/process_memory.h"
#include "job/message.h"

static struct sg_mutex lock = SG_MUTEX(NULL);

/* NULL if the process counts no memory on the card in that ledger. */
static struct sg_job_counter *level_of(const struct sg_card *card, int depth)
{
	struct sg_process_memory *memory = card->memory;

	if (memory && card->entries[depth]) {
		SG_EACH_JOB_COUNTER(job, memory)
			if (job->counters == &card->entries[depth]->memory)
				return job;
	}
	return NULL;
}

static void fill(struct sg_ledger *fresh, const struct sg_membership *member, int depth)
{
	sg_ledger_init(fresh, &member->identity);
	fresh->record_count = (uint32_t)(member->place.record + 1);
	for (const struct sg_card *card = sg_recorder_cards(); card; card = card->next) {
		const struct sg_job_counter *job = level_of(card, depth);

		if (!card->entries[depth])
			continue;

		struct sg_ledger_gpu *entry =
			&fresh->gpus[card->entries[depth] - member->ledger->gpus];

		entry->key = sg_ledger_gpu_key(&card->gpu);
		if (job)
			entry->memory.pages[member->place.record] = job->seen_pages;
	}
}

/* In one step, since other threads are using it. Returns whether this call did it. */
static bool replace(struct sg_membership *member, int depth)
{
	SG_LOCKED(&lock);
	size_t size = sg_ledger_size(member->identity.gpu_capacity);
	void *fresh = member->is_lost ? MAP_FAILED
	                              : mmap(NULL, size, PROT_READ | PROT_WRITE,
	                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (fresh == MAP_FAILED)
		return false;
	fill(fresh, member, depth);
	member->is_lost = mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
	                         member->ledger) != MAP_FAILED;
	if (!member->is_lost)
		munmap(fresh, size);
	return member->is_lost;
}

/* What was held at the loss is an estimate, so frees can take the count below zero. */
static void review_jobs(const struct sg_membership *member, int depth)
{
	for (const struct sg_card *card = sg_recorder_cards(); card; card = card->next) {
		struct sg_job_counter *job = level_of(card, depth);

		if (job && !member->is_lost)
			job->seen_pages = *job->own;
		else if (job && *job->own > INT32_MAX)
			*job->own = 0;
	}
}

void sg_ledger_recover(struct sg_membership *member, int depth)
{
	char text[SG_MESSAGE_SIZE];
	int saved = errno;

	if (member->is_lost || sg_ledger_is_intact(member->ledger, &member->identity)) {
		review_jobs(member, depth);
	} else if (replace(member, depth) && sg_job_enforces()) {
		SG_FORMAT(
			text,
			"%.300s was damaged, so this process's GPU use is no longer recorded, and a "
			"memory cap holds for it alone",
			sg_job()->ledgers[depth]);
		sg_message_print(text);
	}
	errno = saved;
}
