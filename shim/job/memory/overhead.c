#include "job/memory/overhead.h"

#include <stdlib.h>

#include "core/base/hash.h"
#include "hook/loader.h"
#include "hook/thread.h"

/* One card's totals. */
struct overhead {
	const struct sg_card *card;
	uint64_t allowed_bytes, taken_bytes, charged_bytes;
	struct overhead *next;
};

struct piece {
	uint64_t key, parent, bytes;
	struct sg_card *card;
	struct piece *next_freed;
	UT_hash_handle hh;
};

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct piece *pieces;
static struct overhead *overheads;
static __typeof__(pthread_setcancelstate) *set_cancel_state;
static const struct sg_allocator allocator; /* it reclaims nothing: the runtime holds its locks */

sg_ioctl_fn *sg_real_ioctl;
atomic_uint sg_overhead_filter[SG_OVERHEAD_FILTER_SIZE];

static void forget_in_child(void)
{
	pieces = NULL;
	overheads = NULL;
}

bool sg_overhead_prepare(void)
{
	if (!sg_real_ioctl) {
		set_cancel_state = sg_loader_find("pthread_setcancelstate");
		sg_real_ioctl = sg_loader_find("ioctl");
	}
	return sg_real_ioctl && set_cancel_state;
}

static int disable_cancellation(void)
{
	int state = PTHREAD_CANCEL_DISABLE;

	if (set_cancel_state)
		set_cancel_state(state, &state);
	return state;
}

static void restore_cancellation(const int *state)
{
	if (set_cancel_state)
		set_cancel_state(*state, &(int){0});
}

/* The quota may open the ledger or print, which an ioctl does not. */
#define AS_AN_IOCTL                                                                     \
	SG_KEEP_ERRNO;                                                                  \
	const int cancel_state __attribute__((cleanup(restore_cancellation), unused)) = \
		disable_cancellation()

/* Call it with the lock held. If memory runs out, the totals start from 0 each time. */
static struct overhead *overhead_of(const struct sg_card *card)
{
	static struct overhead spare;
	struct overhead *overhead;

	LL_SEARCH_SCALAR(overheads, overhead, card, card);
	if (!overhead && (overhead = calloc(1, sizeof *overhead))) {
		overhead->card = card;
		LL_PREPEND(overheads, overhead);
	}
	return overhead ?: memset(&spare, 0, sizeof spare);
}

static uint64_t excess(const struct overhead *overhead, uint64_t more_bytes)
{
	uint64_t bytes = overhead->taken_bytes + sg_min(more_bytes, INT64_MAX);

	return bytes - sg_min(bytes, overhead->allowed_bytes);
}

/* Unsigned sums wrap, so a change may be negative. */
static void adjust(struct sg_card *card, uint64_t allowed_bytes, uint64_t taken_bytes)
{
	struct overhead *overhead = overhead_of(card);

	overhead->allowed_bytes += allowed_bytes;
	overhead->taken_bytes += taken_bytes;
	sg_quota_settle(card, &overhead->charged_bytes, excess(overhead, 0));
}

void sg_overhead_allow(struct sg_card *card, int64_t bytes)
{
	AS_AN_IOCTL;
	SG_LOCKED(&lock);

	adjust(card, (uint64_t)bytes, 0);
}

bool sg_overhead_reserve(struct sg_overhead_request *request)
{
	AS_AN_IOCTL;

	sg_mutex_lock(&lock);

	const struct overhead *overhead = overhead_of(request->card);

	request->charge =
		(struct sg_charge){.allocator = &allocator,
	                           .card = request->card,
	                           .bytes = excess(overhead, request->bytes) - excess(overhead, 0)};
	sg_mutex_unlock(&lock);
	return !request->may_refuse || sg_quota_reserve(&request->charge);
}

void sg_overhead_cancel(const struct sg_overhead_request *request)
{
	AS_AN_IOCTL;

	sg_quota_cancel(&request->charge);
}

static bool insert(const struct piece *added)
{
	struct piece *piece = malloc(sizeof *piece);

	if (!piece)
		return false;
	*piece = *added;
	HASH_ADD(hh, pieces, key, sizeof piece->key, piece);
	if (!SG_HASH_ADDED(piece)) {
		free(piece);
		return false;
	}
	++*sg_overhead_count_of(added->key);
	++*sg_overhead_count_of(added->parent);
	return true;
}

void sg_overhead_commit(const struct sg_overhead_request *request, uint64_t key, uint64_t parent)
{
	AS_AN_IOCTL;
	SG_LOCKED(&lock);
	struct overhead *overhead = overhead_of(request->card);

	if (insert(&(struct piece){
		    .key = key, .parent = parent, .bytes = request->bytes, .card = request->card}))
		overhead->taken_bytes += request->bytes;
	sg_quota_adopt(&request->charge, &overhead->charged_bytes, excess(overhead, 0));
}

static struct piece *unlist(struct piece *piece, struct piece *freed)
{
	/* The analyzer cannot see that a table's head has no `prev`. */
	HASH_DEL(pieces, piece); /* NOLINT(clang-analyzer-*) */
	--*sg_overhead_count_of(piece->key);
	--*sg_overhead_count_of(piece->parent);
	piece->next_freed = freed;
	return piece;
}

/* Before the free, after which another thread may be given the same key. */
static struct piece *take(uint64_t key)
{
	struct piece *piece, *next, *freed = NULL;
	SG_LOCKED(&lock);

	HASH_FIND(hh, pieces, &key, sizeof key, piece);
	if (piece)
		return unlist(piece, NULL);
	HASH_ITER(hh, pieces, piece, next)
		if (piece->parent == key)
			freed = unlist(piece, freed);
	return freed;
}

int sg_overhead_free(uint64_t key, int fd, unsigned long request, void *argument)
{
	struct piece *freed = take(key);
	int result = sg_real_ioctl(fd, request, argument);
	AS_AN_IOCTL;
	SG_LOCKED(&lock);

	for (struct piece *piece; (piece = freed); free(piece)) {
		freed = piece->next_freed;

		/* The runtime repeats a call that a signal interrupted. */
		if (result == 0 || !insert(piece))
			adjust(piece->card, 0, -piece->bytes);
	}
	return result;
}

void sg_overhead_rename(uint32_t from, uint32_t to)
{
	const uint64_t flipped = (uint64_t)(from ^ to) << 32;
	struct piece *piece, *next, *taken = NULL;
	SG_LOCKED(&lock);

	HASH_ITER(hh, pieces, piece, next)
		if (piece->key >> 32 == from)
			taken = unlist(piece, taken);
	for (; (piece = taken); free(piece)) {
		taken = piece->next_freed;
		piece->key ^= flipped;
		piece->parent ^= flipped;
		insert(piece);
	}
}
