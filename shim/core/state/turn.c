#include "core/state/turn.h"

#include "core/gpu/limits.h"

/* How far a holder may get ahead of a waiter, in GPU time of the heavier of the two. */
#define LEAD_NS (30 * SG_MS)
/* The most GPU time that a job saves up while idle, and that it still owes after being stopped. */
#define CREDIT_NS (200 * SG_MS)
#define DEBT_NS (2 * SG_SECOND)

/*
 * A job that is owed more than CREDIT_NS has waited for a long kernel. It keeps its turn through
 * pauses of this length, since each pause would otherwise let in another such kernel.
 */
#define CREDITORS_HOLD_NS (20 * SG_MS)

/* Bounds on what peers publish, which may be damaged or false. */
#define LARGEST_WEIGHT_RATIO 100
#define LARGEST_VIRTUAL_NS 1e18

/* The GPU time that a job with a limit may save up, and that it must earn before a rest ends. */
#define LIMIT_CREDIT_NS (50 * SG_MS)
#define LIMIT_BURST_NS (20 * SG_MS)

/* "First" and "last" are by virtual time. */
struct neighbours {
	const struct sg_peer_state *first_waiter, *first_runner, *first_active, *last_idle;
	bool has_holder;
	double active_weight;
};

bool sg_peer_state_counts(const struct sg_peer_state *state, uint64_t now_ns)
{
	/* The heartbeat may be ahead of `now_ns`, if the peer read the clock after we did. */
	return state->heartbeat_ns - now_ns + SG_TURN_STALE_NS <= 2 * SG_TURN_STALE_NS &&
	       state->weight && state->phase < SG_PHASE_COUNT &&
	       state->virtual_ns > -LARGEST_VIRTUAL_NS && state->virtual_ns < LARGEST_VIRTUAL_NS;
}

bool sg_turn_is_needless(const struct sg_peer_state *own, const struct sg_peer_state *peers,
                         int peer_count)
{
	for (const struct sg_peer_state *peer = peers; peer < peers + peer_count; peer++)
		if (!peer->has_short_kernels || peer->weight != own->weight)
			return false;
	return own->has_short_kernels;
}

static bool is_competitor(const struct sg_peer_state *peer, uint64_t family)
{
	return peer->busy && peer->phase != SG_IDLE && peer->phase != SG_WAITING &&
	       (!family || peer->family != family);
}

static uint32_t wanted_ppm(const struct sg_peer_state *peer)
{
	return SG_WHOLE - 1000 * (uint32_t)sg_min(peer->busy - 1u, 999);
}

uint32_t sg_competitors_ppm(const struct sg_peer_state *peers, int peer_count, uint64_t family)
{
	uint32_t part_ppm = 0, before_ppm;

	/* Max-min fairness: whoever wants less than an equal part leaves the rest to others. */
	do {
		uint32_t taken_ppm = 0, wanting = 1;

		for (const struct sg_peer_state *peer = peers; peer < peers + peer_count; peer++) {
			uint32_t ppm = wanted_ppm(peer);

			if (is_competitor(peer, family) && ppm < part_ppm)
				taken_ppm += ppm;
			else
				wanting += is_competitor(peer, family);
		}
		before_ppm = part_ppm;
		part_ppm = (SG_WHOLE - taken_ppm) / wanting;
	} while (part_ppm > before_ppm);
	return SG_WHOLE - part_ppm;
}

static bool goes_before(const struct sg_peer_state *a, const struct sg_peer_state *b)
{
	return !b || a->virtual_ns < b->virtual_ns ||
	       (a->virtual_ns == b->virtual_ns && a->job < b->job);
}

/* A long kernel wants the card. Work that mostly waits for the host or another card does not. */
static bool wants_card(const struct sg_peer_state *peer)
{
	return peer->phase == SG_WAITING ||
	       (peer->phase == SG_OVERRUN && wanted_ppm(peer) > SG_WHOLE / 2);
}

static struct neighbours find_neighbours(const struct sg_peer_state *peers, int count)
{
	struct neighbours found = {0};

	for (const struct sg_peer_state *peer = peers; peer < peers + count; peer++) {
		found.has_holder |= sg_phase_holds(peer->phase);
		found.active_weight += peer->phase > SG_IDLE ? peer->weight : 0;
		if (wants_card(peer) && goes_before(peer, found.first_waiter))
			found.first_waiter = peer;
		if (peer->phase == SG_RUNNING && goes_before(peer, found.first_runner))
			found.first_runner = peer;
		if (peer->phase > SG_IDLE && goes_before(peer, found.first_active))
			found.first_active = peer;
		if (peer->phase == SG_IDLE &&
		    (!found.last_idle || goes_before(found.last_idle, peer)))
			found.last_idle = peer;
	}
	return found;
}

bool sg_turn_is_in_debt(const struct sg_peer_state *own, const struct sg_peer_state *peers,
                        int peer_count)
{
	const struct sg_peer_state *first = find_neighbours(peers, peer_count).first_active;

	return first && (own->virtual_ns - first->virtual_ns) * first->weight > CREDIT_NS;
}

static void enter(struct sg_turn *turn, enum sg_phase phase, uint64_t now_ns)
{
	turn->state.phase = phase;
	turn->phase_ns = now_ns;
	turn->idle_ns = 0;
}

/* Virtual times are only relative, so a returning job's is brought within bounds of a peer's. */
static void rejoin(struct sg_peer_state *own, const struct neighbours *others, double credit_ns,
                   double debt_ns)
{
	const struct sg_peer_state *peer = others->first_active ?: others->last_idle;

	if (peer && own->virtual_ns < peer->virtual_ns - credit_ns / own->weight)
		own->virtual_ns = peer->virtual_ns - credit_ns / own->weight;
	if (peer && own->virtual_ns > peer->virtual_ns + debt_ns / own->weight)
		own->virtual_ns = peer->virtual_ns + debt_ns / own->weight;
}

static bool must_yield(const struct sg_turn *turn, const struct neighbours *others, uint64_t now_ns)
{
	const struct sg_peer_state *own = &turn->state, *waiter = others->first_waiter;

	if (own->phase == SG_RUNNING && now_ns < turn->owed_until_ns)
		return false;

	/* Two jobs can take the card at the same moment, and then the later in order yields. */
	return (others->first_runner && goes_before(others->first_runner, own)) ||
	       (waiter && own->virtual_ns - waiter->virtual_ns >
	                          (double)LEAD_NS / (double)sg_max(own->weight, waiter->weight));
}

static bool has_paused(struct sg_turn *turn, const struct sg_need *need,
                       const struct neighbours *others, uint64_t now_ns)
{
	const struct sg_peer_state *own = &turn->state, *waiter = others->first_waiter;
	bool is_owed = waiter &&
	               (waiter->virtual_ns - own->virtual_ns) * own->weight > CREDIT_NS + LEAD_NS;

	if (need->is_busy || need->wants)
		turn->idle_ns = 0;
	else if (!turn->idle_ns || need->launch_ns >= turn->idle_ns)
		turn->idle_ns = now_ns;
	return turn->idle_ns &&
	       now_ns - turn->idle_ns >= (is_owed ? CREDITORS_HOLD_NS : SG_TURN_HOLD_NS);
}

/*
 * After a long kernel the job owes its peers time to catch up. It reckons that from the kernel's
 * length, since their virtual times could be false.
 */
static void end_turn(struct sg_turn *turn, const struct sg_need *need,
                     const struct neighbours *others, uint64_t now_ns)
{
	double ratio = others->active_weight / turn->state.weight;
	uint64_t overrun_ns = now_ns - sg_min(sg_max(need->launch_ns, turn->phase_ns), now_ns);

	if (overrun_ns > LEAD_NS)
		turn->owed_until_ns =
			sg_max(turn->owed_until_ns, now_ns) +
			(uint64_t)((double)overrun_ns *
		                   (ratio < LARGEST_WEIGHT_RATIO ? ratio : LARGEST_WEIGHT_RATIO));
	enter(turn, SG_IDLE, now_ns);
}

static void begin_turn(struct sg_turn *turn, uint64_t owed_until_ns, uint64_t now_ns)
{
	enter(turn, SG_RUNNING, now_ns);
	turn->owed_until_ns = owed_until_ns;
}

static void step_holder(struct sg_turn *turn, const struct sg_need *need,
                        const struct neighbours *others, uint64_t now_ns)
{
	const struct sg_peer_state *own = &turn->state;
	bool yields = must_yield(turn, others, now_ns);

	if (own->phase == SG_RUNNING && yields)
		turn->state.phase = SG_DRAINING;
	if (own->phase == SG_OVERRUN && !need->is_busy && !yields)
		begin_turn(turn, 0, now_ns);
	else if (own->phase == SG_RUNNING ? has_paused(turn, need, others, now_ns) : !need->is_busy)
		end_turn(turn, need, others, now_ns);
	else if (need->is_busy &&
	         now_ns > sg_max(need->launch_ns, turn->phase_ns) + SG_TURN_PATIENCE_NS)
		turn->state.phase = SG_OVERRUN;
}

static void step_waiter(struct sg_turn *turn, const struct sg_need *need,
                        const struct neighbours *others, uint64_t now_ns)
{
	if (!need->wants)
		enter(turn, SG_IDLE, now_ns);
	else if (!others->has_holder && goes_before(&turn->state, others->first_waiter))
		begin_turn(turn, 0, now_ns);
	else if (now_ns >= sg_max(turn->phase_ns, turn->owed_until_ns) + SG_TURN_LONGEST_WAIT_NS)
		begin_turn(turn, now_ns + LEAD_NS, now_ns);
}

void sg_turn_step(struct sg_turn *turn, const struct sg_need *need,
                  const struct sg_peer_state *peers, int peer_count, uint64_t now_ns)
{
	struct neighbours others = find_neighbours(peers, peer_count);
	struct sg_peer_state *own = &turn->state;

	now_ns = sg_max(now_ns, own->heartbeat_ns);

	bool was_away = now_ns - own->heartbeat_ns > SG_TURN_STALE_NS;

	if (own->phase >= SG_RUNNING && !was_away)
		own->virtual_ns +=
			(double)(now_ns - own->heartbeat_ns) / own->weight *
			(1 - (double)sg_competitors_ppm(peers, peer_count, 0) / SG_WHOLE);
	own->heartbeat_ns = now_ns;
	own->busy =
		need->is_busy ? (uint16_t)(1001 - sg_min(need->working_ppm, SG_WHOLE) / 1000) : 0;
	if (!need->takes_turns) {
		own->phase = SG_FREE;
		return;
	}
	if (own->phase == SG_FREE || was_away) {
		rejoin(own, &others, 0, own->phase == SG_FREE ? 0 : (double)DEBT_NS);
		enter(turn, SG_IDLE, now_ns);
	}

	/* Its work may date from before turns began, or from a launch as its turn ended. */
	if (own->phase == SG_IDLE && need->is_busy)
		enter(turn, SG_DRAINING, now_ns);
	if (own->phase >= SG_RUNNING)
		step_holder(turn, need, &others, now_ns);
	if (own->phase == SG_IDLE && need->wants) {
		rejoin(own, &others, (double)CREDIT_NS, LARGEST_VIRTUAL_NS);
		enter(turn, SG_WAITING, now_ns);
	}
	if (own->phase == SG_WAITING)
		step_waiter(turn, need, &others, now_ns);
}

/* The time in which the limit allows that much work. */
static int64_t time_to_earn_ns(uint64_t ns, uint32_t limit_ppm)
{
	return (int64_t)((double)ns * SG_WHOLE / limit_ppm);
}

uint64_t sg_limit_rest_ns(int64_t *origin_ns, uint32_t limit_ppm, uint64_t used_ns, bool is_resting,
                          uint64_t now_ns)
{
	int64_t owed_ns = *origin_ns + time_to_earn_ns(used_ns, limit_ppm) - (int64_t)now_ns;
	int64_t least_ns = -time_to_earn_ns(LIMIT_CREDIT_NS, limit_ppm), bounded_ns = owed_ns;

	/* Cap the credit. An unset origin, or a damaged one in the future, gets the cap. */
	if (owed_ns < least_ns || !*origin_ns || *origin_ns > (int64_t)now_ns)
		bounded_ns = least_ns;
	*origin_ns += bounded_ns - owed_ns;
	if (is_resting)
		bounded_ns += time_to_earn_ns(LIMIT_BURST_NS, limit_ppm);
	return bounded_ns > 0 ? (uint64_t)bounded_ns : 0;
}
