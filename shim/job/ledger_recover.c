#include "job/ledger_recover.h"

#include <errno.h>
#include <sys/mman.h>

#include "core/base/text.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/message.h"

static struct sg_mutex lock = SG_MUTEX(NULL);

static void fill(struct sg_ledger *fresh, const struct sg_membership *member, int depth)
{
	sg_ledger_init(fresh, member->version, &member->identity);
	fresh->record_count = (uint32_t)(member->place.record + 1);
	SG_EACH_CARD(card) {
		const struct sg_own_pages *own = card->own_pages[depth];

		if (!card->entries[depth])
			continue;

		struct sg_ledger_gpu *entry =
			&fresh->gpus[card->entries[depth] - member->ledger->gpus];

		entry->key = sg_ledger_gpu_key(&card->gpu);
		if (own)
			entry->memory.pages[member->place.record] = own->saved;
	}
}

/* Swaps the mapping in one step, since other threads use it. Returns whether this call did it. */
static bool replace(struct sg_membership *member, int depth)
{
	SG_LOCKED(&lock);
	size_t size = sg_ledger_size(member->version, member->identity.gpu_capacity);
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

/* Saves the counts. After a loss they were rebuilt from copies, so frees can take them below 0. */
static void review_own_pages(const struct sg_membership *member, int depth)
{
	SG_EACH_CARD(card) {
		struct sg_own_pages *own = card->own_pages[depth];

		if (own && !member->is_lost)
			own->saved = *own->counter;
		else if (own && *own->counter > INT32_MAX)
			*own->counter = 0;
	}
}

void sg_ledger_recover(struct sg_membership *member, int depth)
{
	char text[SG_MESSAGE_SIZE];
	int saved = errno;

	if (member->is_lost ||
	    sg_ledger_is_intact(member->ledger, member->version, &member->identity)) {
		review_own_pages(member, depth);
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
