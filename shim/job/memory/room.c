#include "job/memory/room.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/text.h"
#include "hook/thread.h"
#include "job/calls.h"
#include "job/job.h"
#include "job/limits.h"
#include "job/memory/card_lock.h"
#include "job/message.h"

#define DEFAULT_FULL_WAIT_SECONDS 60
#define POLL_NS (20 * SG_MS)
#define LOCK_POLL_NS (2 * SG_MS)
#define SAY_AFTER_NS (10 * SG_SECOND)

/* What a neighbour publishes is this much behind. */
#define LAG_NS (3 * SG_LENDER_TICK_NS)
/* A neighbour's file may be gone before its memory is. */
#define RELEASE_NS (2 * SG_SECOND)
/* The driver may fail an allocation that its own figure has room for. */
#define MOST_VAIN_TRIES 3

const struct sg_room_driver *_Atomic sg_room_driver;

uint64_t sg_room_patience_ns(void)
{
	return sg_amount_or(sg_job()->policy.full_wait_seconds, DEFAULT_FULL_WAIT_SECONDS) *
	       SG_SECOND;
}

bool sg_room_free_bytes(const struct sg_card *card, uint64_t *bytes)
{
	return sg_room_driver && card->gpu.vendor == SG_NVIDIA &&
	       sg_room_driver->free_bytes(card, bytes);
}

/* ---- The neighbours ---- */

static bool takes_part(const struct sg_card *card)
{
	return card->is_in_slot && sg_job()->ledger_count && sg_job_enforces();
}

/* For the caller to free; NULL if there is no file, or no memory. */
static struct sg_holders *read_holders(const struct sg_card *card)
{
	struct sg_holders *holders = malloc(sizeof *holders);
	struct sg_card_dir dir;

	sg_card_holders_dir(&dir, card, 0);
	if (holders && sg_holders_read(&dir, holders, sg_monotonic_ns()))
		return holders;
	free(holders);
	return NULL;
}

void sg_room_note_holders(struct sg_card *card)
{
	card->room.has_holders = true;
	if (sg_room_driver && card->gpu.vendor == SG_NVIDIA)
		sg_room_driver->fence();
}

static void look_now(struct sg_card *card)
{
	SG_KEEP_ERRNO;
	SG_AUTO_FREE struct sg_holders *holders =
		takes_part(card) && !card->room.has_holders ? read_holders(card) : NULL;

	if (holders || card->room.has_holders)
		sg_room_note_holders(card);
}

void sg_room_look(struct sg_card *card)
{
	uint64_t now_ns = sg_monotonic_ns();

	if (card->room.looked_ns && now_ns - card->room.looked_ns < SG_ROOM_NOTICE_NS / 2)
		return;
	look_now(card);
	card->room.looked_ns = now_ns;
}

struct sg_holder sg_room_holder(uint64_t key)
{
	static _Atomic uint64_t seed;
	const struct sg_marker *job = sg_job();
	uint64_t none = 0;

	atomic_compare_exchange_strong(&seed, &none, sg_random());

	uint64_t process = sg_mix(seed + (uint64_t)getpid());

	return (struct sg_holder){.key = sg_mix(process + key),
	                          .process = process,
	                          .job = sg_hash(job->ledgers[job->ledger_count - 1]),
	                          .heartbeat_ns = sg_monotonic_ns(),
	                          .is_backfill = sg_job_is_backfill()};
}

static bool any_offers(const struct sg_holders *holders, enum sg_offer offer)
{
	SG_EACH_HOLDER(holder, holders)
		if (holder->offer == offer)
			return true;
	return false;
}

static uint64_t headroom_bytes(const struct sg_holders *holders)
{
	return any_offers(holders, SG_OFFERS_PARKING) ? SG_ROOM_HEADROOM_BYTES : 0;
}

void sg_room_report(struct sg_card *card, uint64_t *free_bytes)
{
	if (!card || !free_bytes)
		return;
	sg_recorder_open();
	sg_recorder_check(sg_monotonic_ns());
	sg_room_look(card);

	SG_KEEP_ERRNO;
	SG_AUTO_FREE struct sg_holders *holders =
		card->room.has_holders ? read_holders(card) : NULL;

	if (!holders)
		return;

	struct sg_holder own = sg_room_holder(0);
	uint64_t bytes =
		*free_bytes + sg_yield_offered_bytes(holders, &own, UINT64_MAX, own.heartbeat_ns);

	bytes = sg_min(bytes, card->size_bytes ?: *free_bytes);
	*free_bytes = bytes - sg_min(bytes, headroom_bytes(holders));
}

/* ---- Asking for room ---- */

/* Where the driver does not tell what is free, the neighbours yield one by one until it fits. */
static uint64_t short_of(const struct sg_room_request *request, const struct sg_holders *holders)
{
	const struct sg_card *card = request->card;
	int depth = sg_job()->ledger_count - 1;
	uint64_t free_bytes, bytes = sg_min(request->bytes, INT64_MAX), job_pages = 0;

	if (sg_room_free_bytes(card, &free_bytes))
		return sg_max(bytes + headroom_bytes(holders), free_bytes) - free_bytes;
	if (!request->vain_tries)
		return 0;
	if (card->entries[depth])
		job_pages =
			sg_memory_counters_sum(&card->entries[depth]->memory,
		                               sg_recorder_membership(depth)->ledger->record_count);

	/* Under a cap, the job's count has the request in it already. */
	if (card->entries[depth] && card->entries[depth]->memory.cap_bytes)
		bytes = 0;
	return card->size_bytes && bytes + job_pages * SG_PAGE_BYTES > card->size_bytes ? UINT64_MAX
	                                                                                : 1;
}

static bool may_be_offered(const struct sg_room_request *request, const struct sg_holders *holders,
                           const struct sg_holder *own)
{
	SG_EACH_HOLDER(holder, holders)
		if (holder->offer && holder->job != own->job &&
		    own->heartbeat_ns < request->since_ns + LAG_NS)
			return true;
	return sg_yield_offered_bytes(holders, own, request->since_ns + LAG_NS / 2,
	                              request->deadline_ns) >= own->claim.short_bytes;
}

enum sg_room_verdict sg_room_judge(struct sg_room_request *request, struct sg_claim *claim)
{
	static const struct sg_holders none;
	SG_AUTO_FREE struct sg_holders *found = read_holders(request->card);
	const struct sg_holders *holders = found ?: &none;
	struct sg_holder own = sg_room_holder(0);
	uint64_t now_ns = own.heartbeat_ns;

	if (!request->since_ns) {
		request->since_ns = now_ns;
		request->deadline_ns = now_ns + sg_room_patience_ns();
	}
	own.claim = (struct sg_claim){request->since_ns, short_of(request, holders), now_ns,
	                              request->deadline_ns};

	bool must_wait = !request->is_in_driver && sg_yield_has_prior_claim(holders, &own, now_ns);
	bool is_offered =
		sg_yield_offered_bytes(holders, &own, UINT64_MAX, now_ns) >= own.claim.short_bytes;

	*claim = is_offered ? own.claim : (struct sg_claim){0};
	if (must_wait) {
		request->deadline_ns = sg_max(request->deadline_ns, now_ns + RELEASE_NS);
		return SG_ROOM_MAY_COME;
	}
	if (is_offered)
		return claim->short_bytes ? SG_ROOM_IS_OFFERED : SG_ROOM_IS_FREE;
	return may_be_offered(request, holders, &own) ? SG_ROOM_MAY_COME : SG_ROOM_IS_TAKEN;
}

static void publish(struct sg_room_request *request, struct sg_claim claim)
{
	struct sg_holder own = sg_room_holder((uintptr_t)request);
	struct sg_card_dir dir;

	own.claim = claim;
	sg_card_holders_dir(&dir, request->card, own.key);
	if (claim.since_ns)
		sg_holder_publish(&dir, &own);
	else if (request->is_published)
		sg_holder_remove(&dir);
	request->is_published = claim.since_ns;
}

/* While a neighbour moves, the request keeps its place, and its time does not run out. */
static void wait_for_lock(struct sg_room_request *request)
{
	while (!sg_card_try_lock(request->card)) {
		uint64_t now_ns = sg_monotonic_ns();

		if (request->since_ns)
			request->deadline_ns = sg_max(request->deadline_ns, now_ns + RELEASE_NS);
		if (request->is_published)
			publish(request, (struct sg_claim){request->since_ns, 0, now_ns,
			                                   request->deadline_ns});
		sg_thread_sleep(LOCK_POLL_NS);
		sg_recorder_check(sg_monotonic_ns());
	}
}

static void explain(const struct sg_room_request *request)
{
	char text[SG_MESSAGE_SIZE];

	if (!sg_message_is_new("waiting for room"))
		return;
	SG_FORMAT(text, "a request for %" PRIu64 " MiB is waiting for other jobs to leave %s",
	          sg_pages_mib(sg_pages(request->bytes)), sg_card_title(request->card).text);
	sg_recorder_say(text);
}

static bool wait_once(struct sg_room_request *request)
{
	struct sg_claim claim;

	request->vain_tries++;
	wait_for_lock(request);

	enum sg_room_verdict verdict = sg_room_judge(request, &claim);
	uint64_t now_ns = sg_monotonic_ns();

	publish(request, claim);
	sg_card_unlock();
	if (verdict == SG_ROOM_IS_FREE)
		return request->vain_tries <= MOST_VAIN_TRIES;
	request->vain_tries = 1;
	if (verdict == SG_ROOM_IS_OFFERED)
		request->claimed_ns = now_ns;
	if (now_ns >= request->deadline_ns ||
	    (verdict == SG_ROOM_IS_TAKEN && now_ns > request->claimed_ns + RELEASE_NS))
		return false;
	if (now_ns > request->since_ns + SAY_AFTER_NS)
		explain(request);
	sg_thread_sleep(POLL_NS);
	return true;
}

bool sg_room_waits(struct sg_room_request *request)
{
	SG_KEEP_ERRNO;

	look_now(request->card);
	if (!request->card->room.has_holders)
		return false;
	sg_recorder_check(sg_monotonic_ns());
	if (request->is_in_driver)
		return wait_once(request);

	SG_OUTSIDE_CALL;

	return wait_once(request);
}

void sg_room_end(struct sg_room_request *request)
{
	SG_KEEP_ERRNO;

	if (request->is_published)
		publish(request, (struct sg_claim){0});
	*request = (struct sg_room_request){0};
}
