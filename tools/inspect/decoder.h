/*
 * What an x86-64 instruction needs and does. Zydis decodes each form once: the bytes up to the
 * ModRM byte decide all that we ask, so its answers are kept in a trie of those bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SG_LONGEST_INSTRUCTION 15

enum sg_effect {
	SG_PLAIN,
	SG_JUNK,   /* not valid, or nothing that a program has: probably data */
	SG_ASKS,   /* cpuid or xgetbv */
	SG_LEAVES, /* a return or an indirect jump */
	/* The rest have an operand. Except for the last, it is relative to the next instruction. */
	SG_CALLS, /* or jumps */
	SG_BRANCHES,
	SG_READS,
	SG_WRITES,
	SG_POINTS, /* lea */
	SG_LOADS_CONSTANT,
};

struct sg_instruction {
	unsigned length : 4, operand_at : 4;
	unsigned effect : 4;
	unsigned feature : 7; /* an enum sg_feature, or SG_FEATURE_COUNT */
	unsigned needs_vl : 1;
	unsigned may_have_base : 1; /* its SIB byte decides whether 4 more bytes follow */
};

/* A slot of length 0 leads to another node. If that is node 0, the form is not known yet. */
union sg_decoder_slot {
	struct sg_instruction instruction;
	struct {
		unsigned length : 4, node : 28;
	};
};

struct sg_decoder {
	union sg_decoder_slot (*nodes)[256];
	unsigned node_count;
};

/* There is one for the process. */
struct sg_decoder *sg_decoder_get(void);

struct sg_instruction sg_decoder_learn(struct sg_decoder *decoder, const unsigned char *bytes);

/* SG_LONGEST_INSTRUCTION bytes must be readable. */
static inline struct sg_instruction sg_decode(struct sg_decoder *decoder,
                                              const unsigned char *bytes)
{
	const unsigned char *next = bytes;
	union sg_decoder_slot slot = decoder->nodes[0][*next++];

	while (!slot.length && slot.node)
		slot = decoder->nodes[slot.node][*next++];
	if (!slot.length)
		return sg_decoder_learn(decoder, bytes);
	if (slot.instruction.may_have_base && (*next & 7) == 5)
		slot.instruction.length += 4;
	return slot.instruction;
}
