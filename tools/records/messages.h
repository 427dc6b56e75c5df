/*
 * All can read the history, but a job's message may quote its variables and paths. So that is kept
 * beside the history, in a file for each user that only they and root can read. The record's
 * `private_to` has that user's uid.
 */
#pragma once

#include "records/history.h"
#include "records/history_lines.h"
#include "records/key_set.h"

/*
 * Moves the private fields from the lines to their owners' files. Where it fails, the line loses
 * them all the same, and is marked `is_unfinished`.
 */
bool sg_messages_set_aside(const struct sg_history *history, struct sg_lines *lines,
                           struct sg_error *error);

/* Takes those fields out of a record that an earlier release wrote with them. */
void sg_messages_withhold(struct sg_row *row);

/* What has been read of the files. Starts as zeros. */
struct sg_messages {
	struct sg_message *by_run;
	struct sg_key_set files;
};

/* Makes a record from that history file whole again, if this user may read the rest. */
void sg_messages_restore(struct sg_messages *messages, const char *history, struct sg_row *row);
void sg_messages_free(struct sg_messages *messages);
