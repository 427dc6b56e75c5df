#include "inspect/decoder.h"

#include <Zydis/Zydis.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "elf/cpu.h"
#include "util/cli.h"

#define MOST_NODES 16384 /* of 1 KiB; a full trie starts afresh */

/* By the start of Zydis's name for the set. The first match counts. */
static const struct {
	const char *start;
	enum sg_feature feature;
} sets[] = {
	{"SSE3", SG_SSE3},
	{"SSSE3", SG_SSSE3},
	{"SSE42", SG_SSE4_2},
	{"SSE4A", SG_SSE4A},
	{"SSE4", SG_SSE4_1},
	{"POPCNT", SG_POPCNT},
	{"CMPXCHG16B", SG_CX16},
	{"LAHF", SG_LAHF},
	{"AVX512F_", SG_AVX512F},
	{"AVX512BW", SG_AVX512BW},
	{"AVX512CD", SG_AVX512CD},
	{"AVX512DQ", SG_AVX512DQ},
	{"AVX512ER", SG_AVX512ER},
	{"AVX512PF", SG_AVX512PF},
	{"AVX512_BF16", SG_AVX512BF16},
	{"AVX512_BITALG", SG_AVX512BITALG},
	{"AVX512_FP16", SG_AVX512FP16},
	{"AVX512_GFNI", SG_GFNI},
	{"AVX512_IFMA", SG_AVX512IFMA},
	{"AVX512_VAES", SG_VAES},
	{"AVX512_VBMI2", SG_AVX512VBMI2},
	{"AVX512_VBMI", SG_AVX512VBMI},
	{"AVX512_VNNI", SG_AVX512VNNI},
	{"AVX512_VP2INTERSECT", SG_AVX512VP2INTERSECT},
	{"AVX512_VPCLMULQDQ", SG_VPCLMUL},
	{"AVX512_VPOPCNTDQ", SG_AVX512VPOPCNTDQ},
	{"AVX512", SG_AVX512F},
	{"AVX2", SG_AVX2},
	{"AVXAES", SG_AES},
	{"AVX_GFNI", SG_GFNI},
	{"AVX_VNNI", SG_AVX_VNNI},
	{"AVX", SG_AVX},
	{"FMA4", SG_FMA4},
	{"FMA", SG_FMA},
	{"F16C", SG_F16C},
	{"BMI1", SG_BMI1},
	{"BMI2", SG_BMI2},
	{"LZCNT", SG_LZCNT},
	{"MOVBE", SG_MOVBE},
	{"AES", SG_AES},
	{"PCLMULQDQ", SG_PCLMUL},
	{"RDRAND", SG_RDRAND},
	{"RDSEED", SG_RDSEED},
	{"ADOX_ADCX", SG_ADX},
	{"SHA", SG_SHA},
	{"RTM", SG_RTM},
	{"CLFLUSHOPT", SG_CLFLUSHOPT},
	{"CLWB", SG_CLWB},
	{"WAITPKG", SG_WAITPKG},
	{"GFNI", SG_GFNI},
	{"VAES", SG_VAES},
	{"VPCLMULQDQ", SG_VPCLMUL},
	{"AMX_TILE", SG_AMX_TILE},
	{"AMX_INT8", SG_AMX_INT8},
	{"AMX_BF16", SG_AMX_BF16},
	{"XOP", SG_XOP},
	{"TBM", SG_TBM},
};

static ZydisDecoder zydis;
static struct sg_instruction needs_of_set[ZYDIS_ISA_SET_MAX_VALUE + 1];

static struct sg_instruction needs_of(const char *set)
{
	const char *width = strrchr(set, '_') ?: "";
	struct sg_instruction needs = {.feature = SG_FEATURE_COUNT};

	for (size_t i = SG_COUNT(sets); i--;)
		if (sg_skip_prefix(set, sets[i].start))
			needs.feature = sets[i].feature & 0x7f;
	needs.needs_vl = strcmp(width, "_128") == 0 || strcmp(width, "_256") == 0;
	return needs;
}

struct sg_decoder *sg_decoder_get(void)
{
	static struct sg_decoder decoder;

	if (decoder.nodes)
		return &decoder;
	decoder = (struct sg_decoder){sg_or_die(calloc(MOST_NODES, sizeof *decoder.nodes)), 1};
	ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	/* Compilers emit tzcnt for every CPU, because older ones run it as bsf. */
	ZydisDecoderEnableMode(&zydis, ZYDIS_DECODER_MODE_TZCNT, ZYAN_FALSE);
	for (ZydisISASet set = 0; set <= ZYDIS_ISA_SET_MAX_VALUE; set++)
		needs_of_set[set] = needs_of(ZydisISASetGetString(set));
	return &decoder;
}

static bool is_junk(const ZydisDecodedInstruction *decoded)
{
	return (decoded->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED &&
	        decoded->mnemonic != ZYDIS_MNEMONIC_HLT) ||
	       decoded->meta.category == ZYDIS_CATEGORY_IO ||
	       decoded->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
	       decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	       decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW;
}

static enum sg_effect effect_on_memory(const ZydisDecoderContext *context,
                                       const ZydisDecodedInstruction *decoded)
{
	ZydisDecodedOperand first;

	if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA)
		return SG_POINTS;
	return ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&zydis, context, decoded, &first, 1)) &&
	                       first.type == ZYDIS_OPERAND_TYPE_MEMORY &&
	                       first.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE
	               ? SG_WRITES
	               : SG_READS;
}

static enum sg_effect effect_of(const ZydisDecoderContext *context,
                                const ZydisDecodedInstruction *decoded)
{
	ZydisInstructionCategory category = decoded->meta.category;
	unsigned immediate_bits = decoded->raw.imm[0].size;

	if (is_junk(decoded))
		return SG_JUNK;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_CPUID || decoded->mnemonic == ZYDIS_MNEMONIC_XGETBV)
		return SG_ASKS;
	if (decoded->raw.imm[0].is_relative && immediate_bits != 16)
		return category == ZYDIS_CATEGORY_COND_BR ? SG_BRANCHES : SG_CALLS;
	if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_UNCOND_BR)
		return SG_LEAVES;
	if (decoded->raw.disp.size && decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == 5)
		return effect_on_memory(context, decoded);
	if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && immediate_bits == 32 &&
	    (!(decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) || decoded->raw.modrm.mod == 3))
		return SG_LOADS_CONSTANT;
	return SG_PLAIN;
}

static unsigned length_of_form(const ZydisDecodedInstruction *decoded)
{
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM)
		return decoded->raw.modrm.offset + 1u;
	if (decoded->raw.disp.size)
		return decoded->raw.disp.offset;
	return decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
}

static void remember(struct sg_decoder *decoder, const unsigned char *bytes,
                     struct sg_instruction instruction)
{
	if (decoder->node_count + SG_LONGEST_INSTRUCTION > MOST_NODES) {
		memset(decoder->nodes, 0, decoder->node_count * sizeof *decoder->nodes);
		decoder->node_count = 1;
	}

	union sg_decoder_slot *slot = &decoder->nodes[0][bytes[0]];

	for (unsigned i = 1; i < instruction.operand_at; i++) {
		if (!slot->node)
			slot->node = decoder->node_count++ % MOST_NODES;
		slot = &decoder->nodes[slot->node][bytes[i]];
	}
	if (instruction.may_have_base && (bytes[instruction.operand_at] & 7) == 5)
		instruction.length -= 4;
	slot->instruction = instruction;
}

struct sg_instruction sg_decoder_learn(struct sg_decoder *decoder, const unsigned char *bytes)
{
	ZydisDecoderContext context;
	ZydisDecodedInstruction decoded;

	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&zydis, &context, bytes,
	                                                SG_LONGEST_INSTRUCTION, &decoded)))
		return (struct sg_instruction){
			.length = 1, .effect = SG_JUNK, .feature = SG_FEATURE_COUNT};

	struct sg_instruction instruction = needs_of_set[decoded.meta.isa_set];

	instruction.length = decoded.length & 0xfu;
	instruction.operand_at = length_of_form(&decoded) & 0xf;
	instruction.effect = effect_of(&context, &decoded) & 0xf;
	instruction.may_have_base =
		decoded.attributes & ZYDIS_ATTRIB_HAS_SIB && decoded.raw.modrm.mod == 0;
	if (!instruction.may_have_base || instruction.length + 4 <= SG_LONGEST_INSTRUCTION)
		remember(decoder, bytes, instruction);
	return instruction;
}
