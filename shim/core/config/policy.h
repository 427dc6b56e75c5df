/* The site's policy file. docs/files.md describes it. */
#pragma once

#include <stdint.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/gpu/export.h"
#include "core/gpu/limits.h"

enum sg_mode { SG_MODE_ENFORCE, SG_MODE_OBSERVE, SG_MODE_OFF };
enum sg_guard { SG_GUARD_ERROR, SG_GUARD_FOLD, SG_GUARD_ABORT };
enum sg_when_full { SG_WHEN_FULL_FAIL, SG_WHEN_FULL_WAIT };
enum sg_turns { SG_TURNS_AUTO, SG_TURNS_ALWAYS, SG_TURNS_NEVER };
enum sg_amd_share { SG_AMD_TURNS, SG_AMD_CU_MASK };
enum sg_switch { SG_ON, SG_OFF };
enum sg_opt_in { SG_NO, SG_YES };

/* By enum sg_mode; NULL-terminated. */
extern const char *const sg_mode_words[];

/* A number whose default lies with the code that uses it. */
struct sg_amount {
	bool is_set;
	uint64_t value;
};

static inline uint64_t sg_amount_or(struct sg_amount amount, uint64_t otherwise)
{
	return amount.is_set ? amount.value : otherwise;
}

/* All zeros are the defaults. */
struct sg_policy {
	enum sg_mode mode;
	enum sg_guard guard;
	enum sg_export export;
	enum sg_when_full when_full;
	enum sg_turns turns;
	enum sg_amd_share amd_share;
	enum sg_switch amd_fence, shard_cap;
	enum sg_opt_in local_cpus, summary;
	struct sg_amount full_wait_seconds, context_bytes;
	struct sg_amount park_after_seconds; /* parking is off unless it is set */

	/* The most that the job gets. It is applied when the job starts, and is in no marker. */
	struct sg_limits most;
};

/* What the scheduler says of a job, which decides the sections that apply. Any may be NULL. */
struct sg_policy_subject {
	const char *user, *partition, *qos;
};

/* SLOTGPU_CONFIG, or the usual place. */
const char *sg_policy_path(char *const *env);

/*
 * Reads the policy for this process's user, and for the subject unless that is NULL. With no file,
 * the defaults apply and `*exists` is false. After a mistake in the file, `policy` has what its
 * other lines say.
 */
bool sg_policy_load(struct sg_policy *policy, const char *path,
                    const struct sg_policy_subject *subject, bool *exists, struct sg_error *error);

/* Sets one key from the text of its value, as a line of the file would. */
bool sg_policy_set(struct sg_policy *policy, const char *key, const char *value,
                   struct sg_error *error);

/* The keys count from 0. NULL after the last. */
const char *sg_policy_key(int key);

/* The value of that key, as text for sg_policy_set. False if it is the default. */
bool sg_policy_get(const struct sg_policy *policy, int key, char *text, size_t size);
