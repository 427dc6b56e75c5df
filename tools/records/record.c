#include "records/record.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/config/policy.h"
#include "records/node_cards.h"
#include "records/obstacles.h"
#include "records/period.h"
#include "records/record_profile.h"
#include "util/cli.h"
#include "util/json.h"
#include "util/unix_users.h"

static json_t *timestamp(uint64_t ns)
{
	uint64_t whole = ns / SG_SECOND;
	char text[SG_TIME_SIZE];

	sg_time_format((double)whole, text);
	return sg_json_text(text);
}

static const char *method_word(uint32_t methods)
{
	static const char *const words[] = {"unused", "sampled", "events", "sampled+events"};

	return methods & SG_UNMEASURED ? NULL : words[methods & (SG_SAMPLED | SG_EVENTS)];
}

/*
 * NVIDIA's kernel driver does not tell a card's size, so a job may start with a cap and no share.
 */
static double share_of(const struct sg_ledger_gpu *gpu)
{
	uint64_t cap_bytes = gpu->memory.cap_bytes, card_bytes = cap_bytes ? sg_card_size(gpu) : 0;
	uint32_t ppm = card_bytes ? sg_part_ppm(cap_bytes, card_bytes) : gpu->share_ppm;

	return (double)sg_min(ppm, SG_WHOLE) / SG_WHOLE;
}

static bool lacks_share(const struct sg_ledger_gpu *gpu)
{
	return *gpu->pci && gpu->memory.cap_bytes && gpu->share_ppm == SG_WHOLE &&
	       !sg_card_size(gpu);
}

static uint64_t end_of(const struct sg_ledger *ledger)
{
	return sg_max(ledger->last_seen_ns, ledger->identity.start_ns);
}

/* From that time, or from the job's start if that is later. */
static uint64_t since_ns(const struct sg_ledger *ledger, uint64_t from_ns)
{
	return end_of(ledger) - sg_min(sg_max(from_ns, ledger->identity.start_ns), end_of(ledger));
}

/* Backfill holds nothing from anybody, unless its scheduler gave it the card as to an owner. */
static double billed_share(const struct sg_ledger *ledger, const struct sg_ledger_gpu *gpu)
{
	if (!sg_limits_are_backfill(&ledger->identity.limits) ||
	    sg_ledger_limits(ledger).class != SG_BACKFILL ||
	    ledger->identity.mode != SG_MODE_ENFORCE || gpu->methods & SG_UNMEASURED)
		return share_of(gpu);
	return (double)sg_part_ppm(sg_ledger_own_ns(gpu), since_ns(ledger, 0) ?: UINT64_MAX) /
	       SG_WHOLE;
}

static uint64_t cap_of(const struct sg_ledger *ledger, const struct sg_ledger_gpu *gpu)
{
	struct sg_limits now = sg_ledger_limits(ledger);
	struct sg_limits changed = sg_limits_difference(&now, &ledger->identity.limits);

	return sg_limits_have_memory(&changed)
	               ? sg_limits_changed_cap(&ledger->identity.limits, &now,
	                                       gpu->memory.cap_bytes, sg_card_size(gpu))
	               : gpu->memory.cap_bytes;
}

static void describe_limits(json_t *entry, const struct sg_ledger *ledger)
{
	struct sg_limits limits = sg_ledger_limits(ledger);

	sg_json_put(entry, "weight", limits.weight ? json_integer(limits.weight) : json_null());
	sg_json_put(entry, "limit",
	            limits.time_ppm && limits.time_ppm < SG_WHOLE
	                    ? json_real((double)limits.time_ppm / SG_WHOLE)
	                    : json_null());
	sg_json_put(entry, "class",
	            json_string(sg_limits_are_backfill(&limits) ? "backfill" : "owner"));
}

/* A ledger of version 1 has none of this. */
static void describe_activity(json_t *entry, const struct sg_ledger_gpu *gpu,
                              const struct sg_ledger_copy *copy)
{
	const struct sg_ledger *ledger = copy->ledger;
	const struct sg_control *control = sg_ledger_control(ledger);

	if (!control)
		return;

	const struct sg_activity *activity = &control->gpus[gpu - ledger->gpus];
	uint64_t paused_ns =
		control->paused_since_ns ? since_ns(ledger, control->paused_since_ns) : 0;
	uint64_t parked_ns = activity->parked_pages ? since_ns(ledger, activity->summed_ns) : 0;

	sg_json_put(entry, "idle_seconds",
	            gpu->methods & SG_UNMEASURED
	                    ? json_null()
	                    : sg_json_seconds(since_ns(ledger, activity->last_work_ns)));
	sg_json_put(entry, "paused_seconds", sg_json_seconds(control->paused_ns + paused_ns));
	sg_json_put(entry, "parked_seconds", sg_json_seconds(activity->parked_ns + parked_ns));
	sg_json_put(entry, "parked_bytes",
	            copy->has_ended ? json_null() : sg_record_bytes(activity->parked_pages));
	sg_json_put(entry, "unparkable",
	            sg_json_text(copy->has_ended ? NULL : sg_obstacle_text(activity->obstacle)));
}

static uint64_t pages_on_card(const struct sg_ledger *ledger, const struct sg_ledger_gpu *gpu)
{
	const struct sg_control *control = sg_ledger_control(ledger);
	uint64_t pages = sg_memory_counters_sum(&gpu->memory, ledger->record_count);

	return pages -
	       (control ? sg_min(pages, control->gpus[gpu - ledger->gpus].parked_pages) : 0);
}

static json_t *describe_gpu(const struct sg_ledger_gpu *gpu, const struct sg_ledger_copy *copy)
{
	const char *method = method_word(gpu->methods);
	const struct sg_gpu *card = sg_gpus_find(sg_node_cards(), gpu->id);
	uint64_t cap_bytes = cap_of(copy->ledger, gpu);
	uint64_t card_bytes = gpu->memory.card_bytes ?: card ? card->memory_bytes : 0;
	json_t *entry = sg_or_die(json_object());

	sg_json_put(entry, "id", sg_json_text(gpu->id));
	sg_json_put(entry, "pci", sg_json_text(gpu->pci));
	sg_json_put(entry, "uuid", sg_json_text(gpu->uuid));
	sg_json_put(entry, "name", sg_json_text(card && *card->model ? card->model : gpu->model));
	sg_json_put(entry, "share", json_real(billed_share(copy->ledger, gpu)));
	sg_json_put(entry, "gpu_seconds",
	            method ? sg_json_seconds(sg_ledger_own_ns(gpu)) : json_null());
	sg_json_put(entry, "contended_seconds",
	            method ? sg_json_seconds(gpu->sharing.contended_ns) : json_null());
	sg_json_put(entry, "held_back_seconds", sg_json_seconds(gpu->sharing.held_back_ns));
	sg_json_put(entry, "method", sg_json_text(method));
	sg_json_put(entry, "peak_memory_bytes", sg_record_bytes(gpu->memory.peak_pages));
	sg_json_put(entry, "memory_limit_bytes",
	            cap_bytes ? sg_json_count(cap_bytes) : json_null());
	sg_json_put(entry, "memory_bytes",
	            copy->has_ended ? json_null()
	                            : sg_record_bytes(pages_on_card(copy->ledger, gpu)));
	describe_limits(entry, copy->ledger);
	describe_activity(entry, gpu, copy);
	sg_json_put(entry, "number",
	            card && card->number != SG_UNKNOWN ? json_integer(card->number) : json_null());
	sg_json_put(entry, "card_memory_bytes",
	            card_bytes ? sg_json_count(card_bytes) : json_null());
	sg_record_add_profile(entry, gpu, copy);
	return entry;
}

static json_t *describe_last_refusal(const struct sg_ledger *ledger)
{
	uint64_t whole_seconds = ledger->last_refusal_ns / SG_SECOND;
	char time[SG_TIME_SIZE], text[SG_MESSAGE_SIZE];
	union sg_refusal refusal;

	if (!sg_ledger_last_refusal(ledger, &refusal))
		return json_null();
	sg_time_format((double)whole_seconds, time);
	SG_FORMAT(text, "%s: %d MiB did not fit %s on %s, where the job held %d MiB", time,
	          (int)refusal.asked_mib,
	          refusal.cause == SG_AT_CAP ? "under the cap" : "in what was free",
	          ledger->gpus[refusal.gpu].id, (int)refusal.held_mib);
	return sg_json_text(text);
}

static void describe_control(json_t *record, const struct sg_ledger_copy *copy)
{
	const struct sg_control *control = sg_ledger_control(copy->ledger);

	if (!control)
		return;
	sg_json_put(record, "changes", json_integer(control->changes));
	sg_json_put(record, "paused", copy->has_ended ? json_null() : json_boolean(control->hold));
	sg_json_put(record, "eviction_asked",
	            control->eviction_ns
	                    ? timestamp(sg_min(control->eviction_ns, end_of(copy->ledger)))
	                    : json_null());
}

json_t *sg_record_from_ledger(const struct sg_ledger_copy *copy)
{
	const struct sg_ledger *ledger = copy->ledger;
	const struct sg_ledger_identity *identity = &ledger->identity;
	uint64_t end_ns = end_of(ledger);
	json_t *record = sg_or_die(json_object()), *gpus = sg_or_die(json_array());
	const struct sg_unix_account *owner = sg_unix_user(copy->owner);
	bool trusts_user = *identity->user &&
	                   (owner->runs_others_jobs || strcmp(identity->user, owner->name) == 0);
	bool is_degraded = ledger->is_degraded, is_unguarded = false;
	const char *message = sg_ledger_first_message(ledger);

	for (uint32_t i = 0; i < identity->gpu_capacity; i++) {
		if (ledger->gpus[i].is_described)
			json_array_append_new(gpus, describe_gpu(&ledger->gpus[i], copy));
		is_degraded |= ledger->gpus[i].methods & SG_UNMEASURED;
		if (copy->has_ended && lacks_share(&ledger->gpus[i])) {
			is_degraded = true;
			message =
				message ?: "the card's size is not known, so the job's share is taken for all of it";
		}
		is_unguarded |= ledger->gpus[i].methods & SG_UNGUARDED_RUNTIME;
	}
	sg_json_put(record, "version", json_integer(SG_RECORD_VERSION));
	sg_json_put(record, "job", sg_json_text(*identity->job ? identity->job : "?"));
	sg_json_put(record, "attempt", json_integer(identity->attempt));
	sg_json_put(record, "parent", sg_json_text(identity->parent));
	sg_json_put(record, "host", sg_json_text(identity->host));
	sg_json_put(record, "slot", sg_json_text(identity->slot));
	sg_json_put(record, "user", sg_json_text(trusts_user ? identity->user : owner->name));
	sg_json_put(record, "group",
	            sg_json_text(*identity->group ? identity->group
	                                          : sg_unix_group(copy->group)->name));
	sg_json_put(record, "uid", json_integer(copy->owner));
	sg_json_put(record, "mode", json_string(sg_mode_words[identity->mode == SG_MODE_OBSERVE]));
	sg_json_put(record, "start", timestamp(identity->start_ns));
	sg_json_put(record, "end", copy->has_ended ? timestamp(end_ns) : json_null());
	sg_json_put(record, "wall_seconds", sg_json_seconds(end_ns - identity->start_ns));
	sg_json_put(record, "guarded_calls", sg_json_count(ledger->guarded_calls));
	sg_json_put(record, "refused_allocations", sg_json_count(ledger->refused_allocations));
	sg_json_put(record, "degraded", json_boolean(is_degraded));
	sg_json_put(record, "assigned_by", sg_json_text(identity->assigned_by));
	sg_json_put(record, "first_message", sg_json_text(message));
	sg_json_put(record, "run", json_sprintf("%016" PRIx64, identity->run));
	sg_json_put(record, "claimed_user", sg_json_text(trusts_user ? NULL : identity->user));
	sg_json_put(record, "last_refusal", describe_last_refusal(ledger));

	/* Never false: the ledger may be of a release that did not look. */
	sg_json_put(record, "unguarded_runtime", is_unguarded ? json_true() : json_null());
	describe_control(record, copy);
	sg_record_add_origin(record, ledger);
	sg_json_put(record, "gpus", gpus);
	return record;
}
