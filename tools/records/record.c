#include "records/record.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/config/policy.h"
#include "records/card_size.h"
#include "records/period.h"
#include "util/cli.h"
#include "util/json.h"
#include "util/unix_users.h"

static json_t *seconds(uint64_t ns)
{
	uint64_t ms = ns / SG_MS + (ns % SG_MS >= SG_MS / 2);

	return json_real((double)ms / 1000);
}

static json_t *timestamp(uint64_t ns)
{
	uint64_t whole = ns / SG_SECOND;
	char text[SG_TIME_SIZE];

	sg_time_format((double)whole, text);
	return sg_json_text(text);
}

/* A ledger's owner may have written any number. */
static json_t *integer(uint64_t value)
{
	return json_integer((json_int_t)sg_min(value, INT64_MAX));
}

static json_t *bytes_of(uint64_t pages)
{
	return integer(sg_times(pages, SG_PAGE_BYTES));
}

static const char *method_word(uint32_t methods)
{
	static const char *const words[] = {"unused", "sampled", "events", "sampled+events"};

	return methods & SG_UNMEASURED ? NULL : words[methods & (SG_SAMPLED | SG_EVENTS)];
}

static void put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) != 0)
		sg_or_die(NULL);
}

static uint64_t card_bytes_of(const struct sg_ledger_gpu *gpu)
{
	return gpu->memory.card_bytes ?: sg_card_size(gpu);
}

/*
 * NVIDIA's kernel driver does not tell a card's size, so a job may start with a cap and no share.
 */
static double share_of(const struct sg_ledger_gpu *gpu)
{
	uint64_t cap_bytes = gpu->memory.cap_bytes, card_bytes = cap_bytes ? card_bytes_of(gpu) : 0;
	uint32_t ppm = card_bytes ? sg_part_ppm(cap_bytes, card_bytes) : gpu->share_ppm;

	return (double)sg_min(ppm, SG_WHOLE) / SG_WHOLE;
}

static bool lacks_share(const struct sg_ledger_gpu *gpu)
{
	return *gpu->pci && gpu->memory.cap_bytes && gpu->share_ppm == SG_WHOLE &&
	       !card_bytes_of(gpu);
}

static json_t *describe_gpu(const struct sg_ledger_gpu *gpu, const struct sg_ledger_copy *copy)
{
	const char *method = method_word(gpu->methods);
	json_t *entry = sg_or_die(json_object());

	put(entry, "id", sg_json_text(gpu->id));
	put(entry, "pci", sg_json_text(gpu->pci));
	put(entry, "uuid", sg_json_text(gpu->uuid));
	put(entry, "name", sg_json_text(gpu->model));
	put(entry, "share", json_real(share_of(gpu)));
	put(entry, "gpu_seconds", method ? seconds(sg_ledger_own_ns(gpu)) : json_null());
	put(entry, "contended_seconds", method ? seconds(gpu->sharing.contended_ns) : json_null());
	put(entry, "held_back_seconds", seconds(gpu->sharing.held_back_ns));
	put(entry, "method", sg_json_text(method));
	put(entry, "peak_memory_bytes", bytes_of(gpu->memory.peak_pages));
	put(entry, "memory_limit_bytes",
	    gpu->memory.cap_bytes ? integer(gpu->memory.cap_bytes) : json_null());
	put(entry, "memory_bytes",
	    copy->has_ended
	            ? json_null()
	            : bytes_of(sg_memory_counters_sum(&gpu->memory, copy->ledger->record_count)));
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

json_t *sg_record_from_ledger(const struct sg_ledger_copy *copy)
{
	const struct sg_ledger *ledger = copy->ledger;
	const struct sg_ledger_identity *identity = &ledger->identity;
	uint64_t end_ns = ledger->last_seen_ns > identity->start_ns ? ledger->last_seen_ns
	                                                            : identity->start_ns;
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
	put(record, "version", json_integer(SG_RECORD_VERSION));
	put(record, "job", sg_json_text(*identity->job ? identity->job : "?"));
	put(record, "attempt", json_integer(identity->attempt));
	put(record, "parent", sg_json_text(identity->parent));
	put(record, "host", sg_json_text(identity->host));
	put(record, "slot", sg_json_text(identity->slot));
	put(record, "user", sg_json_text(trusts_user ? identity->user : owner->name));
	put(record, "group",
	    sg_json_text(*identity->group ? identity->group : sg_unix_group(copy->group)->name));
	put(record, "uid", json_integer(copy->owner));
	put(record, "mode", json_string(sg_mode_words[identity->mode == SG_MODE_OBSERVE]));
	put(record, "start", timestamp(identity->start_ns));
	put(record, "end", copy->has_ended ? timestamp(end_ns) : json_null());
	put(record, "wall_seconds", seconds(end_ns - identity->start_ns));
	put(record, "guarded_calls", integer(ledger->guarded_calls));
	put(record, "refused_allocations", integer(ledger->refused_allocations));
	put(record, "degraded", json_boolean(is_degraded));
	put(record, "assigned_by", sg_json_text(identity->assigned_by));
	put(record, "first_message", sg_json_text(message));
	put(record, "run", json_sprintf("%016" PRIx64, identity->run));
	put(record, "claimed_user", sg_json_text(trusts_user ? NULL : identity->user));
	put(record, "last_refusal", describe_last_refusal(ledger));

	/* Never false: the ledger may be of a release that did not look. */
	put(record, "unguarded_runtime", is_unguarded ? json_true() : json_null());
	put(record, "gpus", gpus);
	return record;
}
