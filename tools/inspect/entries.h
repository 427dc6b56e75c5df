/* The ways into a file's code from outside, as its symbols and relocations give them. */
#ifndef SG_TOOLS_INSPECT_ENTRIES_H
#define SG_TOOLS_INSPECT_ENTRIES_H

#include "inspect/image.h"

enum sg_entry_kind {
	SG_EXPORTED,
	SG_CONSTRUCTOR,
	SG_RESOLVER,        /* of an ifunc */
	SG_IMPORTED_ANSWER, /* no address: it imports something that may tell what the CPU has */
};

typedef void sg_entry_fn(void *context, enum sg_entry_kind kind, uint64_t address);

/* For x86-64 files. */
bool sg_entries_visit(struct sg_image *image, sg_entry_fn *visit, void *context);

#endif
