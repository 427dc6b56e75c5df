#include "job/message.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

/*
 * The hashes of the topics so far. It only grows, and needs no lock, so it is sound after a fork.
 */
struct topics {
	_Atomic uint64_t keys[255];
	struct topics *_Atomic next;
};

void sg_message_print(const char *text)
{
	char printable[SG_MESSAGE_SIZE], line[SG_MESSAGE_SIZE + 16];
	int saved = errno;

	SG_COPY(printable, text);
	sg_make_printable(printable);
	SG_FORMAT(line, "slotgpu: %s\n", printable);

	if (sg_has_standard_error())
		sg_write_quietly(STDERR_FILENO, line, strlen(line));
	errno = saved;
}

/* NULL if memory ran out. */
static struct topics *next_block(struct topics *block)
{
	SG_KEEP_ERRNO;
	struct topics *none = NULL, *added = block->next ? NULL : calloc(1, sizeof *added);

	if (added && !atomic_compare_exchange_strong(&block->next, &none, added))
		free(added);
	return block->next;
}

bool sg_message_is_new(const char *topic)
{
	static struct topics first;
	uint64_t key = sg_hash(topic) | 1;

	for (struct topics *block = &first; block; block = next_block(block)) {
		for (size_t i = 0; i < SG_COUNT(block->keys); i++) {
			uint64_t found = block->keys[i];

			if (!found && atomic_compare_exchange_strong(&block->keys[i], &found, key))
				return true;
			if (found == key)
				return false;
		}
	}
	return true; /* better said twice than never */
}
