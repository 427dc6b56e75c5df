/* A file's x86-64 code as a graph: its functions, what each needs, and what each refers to. */
#pragma once

#include "inspect/image.h"

/* A function as the unwind tables give it, or a stretch between two. */
struct sg_region {
	uint64_t address, features;
	uint32_t size;
	uint32_t first_reference; /* its references end where the next region's begin */
	bool asks_cpu, has_junk, leaves;
	bool is_doubtful; /* it may be data */
	bool has_branched;
	uint8_t marks; /* for cpu_use.c */
};

/* To code outside the region, or to writable data. */
struct __attribute__((packed)) sg_reference {
	int32_t distance;   /* from the region's address */
	uint8_t effect : 4; /* an enum sg_effect */
	uint8_t is_to_code : 1;
	uint8_t is_certain : 1; /* no branch comes before it */
};

/* Starts as {0}. */
struct sg_code {
	struct {
		struct sg_region *at; /* by address */
		size_t count;
	} regions;
	struct {
		struct sg_reference *at;
		size_t count;
	} references;
	bool lacks_references; /* there were too many to keep */
};

bool sg_code_read(struct sg_code *code, struct sg_image *image);
void sg_code_free(struct sg_code *code);

/* The region that holds an address, or NULL. */
struct sg_region *sg_code_find(const struct sg_code *code, uint64_t address);

/* The ways into the code from outside, as the file's symbols and relocations give them. */
enum sg_entry_kind {
	SG_EXPORTED,
	SG_CONSTRUCTOR,
	SG_RESOLVER,        /* of an ifunc */
	SG_IMPORTED_ANSWER, /* no address: it imports something that may tell what the CPU has */
};

typedef void sg_entry_fn(void *context, enum sg_entry_kind kind, uint64_t address);

bool sg_entries_visit(struct sg_image *image, sg_entry_fn *visit, void *context);

/* For qsort and bsearch, over items that start with a uint64_t. */
int sg_by_address(const void *a, const void *b);
