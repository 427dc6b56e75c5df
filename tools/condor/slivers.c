#include "condor/slivers.h"

#include "condor/cards.h"
#include "core/scheduler/ad.h"
#include "util/cli.h"

#define LEAST_QUANTUM_KIB 1024 /* HTCondor's own */

/*
 * In a rule for each card, # is its number, and a name in braces is one of its values. A dynamic
 * slot holds a thousand times its MiB, plus 1. So one sum gives a card's memory and its jobs.
 */
static const char *const card_rules[] = {
	"SlotgpuHolds# = !stringListMember({id}, MY.AssignedGPUs ?: \"\") ? 0 : "
	"{shared} && MY.GPUs == 1 && MY.GPUMem > 0 ? 1000 * MY.GPUMem + 1 : 1000 * {mib} + 1",

	"SlotgpuHeld# = size(MY.ChildSlotgpuHolds#) == 0 ? 0 : sum(MY.ChildSlotgpuHolds#)",

	"SlotgpuHas# = stringListMember({id}, MY.AssignedGPUs ?: \"\") && "
	"!stringListMember({id}, MY.OfflineGPUs ?: \"\")",

	"SlotgpuSuits# = !stringListMember({id}, MY.SlotgpuLostGPUs ?: \"\") && "
	"MY.SlotgpuAskedMb <= {mib}",

	"SlotgpuWants# = MY.SlotgpuHas# && countMatches(TARGET.RequireGPUs, {{ad}}) > 0",

	/* How many cards from this one on a job that is not steered would have to itself. */
	"SlotgpuFreeFrom# = !MY.SlotgpuHas# || MY.SlotgpuHeld# == 1000 * {mib} + 1 || "
	"!MY.SlotgpuWants# && MY.SlotgpuWantsAny ? {next} : "
	"MY.SlotgpuHeld# == 0 && MY.SlotgpuSuits# ? 1 + {next} : 0",
};

#define IS_WANTED "MY.SlotgpuWants# && MY.SlotgpuSuits#"

/* A rule for the slot has a term for each card, or for each shared card. */
static const struct {
	const char *start, *term, *separator, *end;
	bool is_for_shared;
} slot_rules[] = {
	{SG_AD_SHARED " = \"", "{name}", ",", "\"", true},
	{"SlotgpuWantsAny = ", "MY.SlotgpuWants#", " || ", "", false},
	{"SlotgpuFreeCount = ", "(MY.SlotgpuHeld# is 0 && " IS_WANTED " ? 1 : 0)", " + ", "",
         false},
	{"SlotgpuFreeBits = ", "(MY.SlotgpuHeld# is 0 && " IS_WANTED " ? {bit} : 0)", " + ", "",
         false},
	{"SlotgpuIsSliver = MY.SlotgpuMayShare && MY.SlotgpuAskedMb > 0 && (", IS_WANTED, " || ",
         ")", true},
	{"SlotgpuSliverMb = MY.SlotgpuMayShare && (TARGET.GPUsMinMemory ?: 0) <= max({", "{mib}",
         ", ", "}) ? ceiling(TARGET.GPUsMinMemory ?: 0) : 0", true},

	/* The card in use with the least room that will do; else the last empty one; else none. */
	{"SlotgpuSliverBit = min({",
         "(MY.SlotgpuHeld# % 1000 < {jobs} && MY.SlotgpuHeld# / 1000 + MY.SlotgpuAskedMb <= {mib} && " IS_WANTED
         ") isnt true ? MY.SlotgpuQuantum << 40 : MY.SlotgpuQuantum * (MY.SlotgpuHeld# == 0 ? "
         "(1 << 32) - # : {mib} - MY.SlotgpuHeld# / 1000) + {bit}",
         ", ", "}) % MY.SlotgpuQuantum", true},
};

/*
 * Only our clause is an error for a card whose bit is text. A claim is used again only for a job of
 * the same size. The schedd's own guess at a dynamic slot has no DSlotId.
 */
static const char job_rules[] =
	"SlotgpuIsSteered = isError(evalInEachContext(TARGET.RequireGPUs, {[" SG_CARD_BIT
	" = \"\"]})[0])\n"
	"SlotgpuAskedMb = TARGET.RequestGPUMem ?: 0\n"
	"SlotgpuMayShare = MY.SlotgpuMode is \"enforce\" && TARGET.RequestGPUs =?= 1 && MY.SlotgpuIsSteered\n"
	"SlotgpuChoice = MY.SlotgpuIsSliver ? MY.SlotgpuSliverBit : MY.SlotgpuFreeBits\n"
	"SlotgpuHasRoom = !MY.SlotgpuIsSteered ? MY.SlotgpuFreeFrom1 >= TARGET.RequestGPUs : "
	"MY.SlotgpuIsSliver ? MY.SlotgpuSliverBit > 0 : MY.SlotgpuFreeCount >= TARGET.RequestGPUs\n"
	"SlotgpuFits = MY.DSlotId isnt undefined ? "
	"(TARGET.RequestGPUs ?: 0) == MY.GPUs && MY.SlotgpuAskedMb == (MY.GPUMem ?: 0) : "
	"(TARGET.RequestGPUs ?: 0) == 0 || MY.DynamicSlot is true || "
	"MY.SlotgpuSteers is true && MY.SlotgpuHealthy is true && MY.SlotgpuHasRoom\n";

const char sg_slivers_clause[] = "((" SG_CARD_BIT " ?: 0) == 0 || " SG_AD_SHARED
				 " isnt undefined || (RequestDisk & " SG_CARD_BIT ") != 0)";

int sg_slivers_add(struct sg_slivers *slivers, const char *id, int mib, bool is_shared)
{
	struct sg_sliver_card *card = &slivers->cards[slivers->count];

	*card = (struct sg_sliver_card){
		.mib = mib, .bit = 1 << slivers->count++, .is_shared = is_shared};
	SG_COPY(card->id, id);
	return card->bit;
}

/* Whether the text goes on with that word, which is then skipped. */
static bool take(const char **text, const char *word)
{
	const char *rest = sg_skip_prefix(*text, word);

	*text = rest ?: *text;
	return rest;
}

static void print_for_card(const struct sg_slivers *slivers, int index, const char *text)
{
	const struct sg_sliver_card *card = &slivers->cards[index];
	char label[SG_ID_SIZE];

	sg_cards_label(card->id, label);
	while (*text)
		if (take(&text, "#"))
			printf("%d", index + 1);
		else if (take(&text, "{name}"))
			printf("%s", card->id);
		else if (take(&text, "{id}"))
			printf("\"%s\"", card->id);
		else if (take(&text, "{ad}"))
			printf("GPUs_%s", label);
		else if (take(&text, "{mib}"))
			printf("%d", card->mib);
		else if (take(&text, "{bit}"))
			printf("%d", card->bit);
		else if (take(&text, "{jobs}"))
			printf("%d", slivers->jobs_on_a_card);
		else if (take(&text, "{shared}"))
			printf("%s", card->is_shared ? "true" : "false");
		else if (take(&text, "{next}"))
			printf("MY.SlotgpuFreeFrom%d", index + 2);
		else
			putchar(*text++);
}

static void print_slot_rule(const struct sg_slivers *slivers, size_t rule)
{
	const char *separator = slot_rules[rule].start;

	for (int i = 0; i < slivers->count; i++) {
		if (slot_rules[rule].is_for_shared && !slivers->cards[i].is_shared)
			continue;
		fputs(separator, stdout);
		print_for_card(slivers, i, slot_rules[rule].term);
		separator = slot_rules[rule].separator;
	}
	puts(slot_rules[rule].end);
}

void sg_slivers_print_rules(const struct sg_slivers *slivers)
{
	/* With no shared card left, each card is listed once, and HTCondor needs no help. */
	if (!slivers->count || !slivers->cards[slivers->count - 1].is_shared) {
		if (slivers->count)
			puts("SlotgpuSliverMb = 0");
		return;
	}
	for (int i = 0; i < slivers->count; i++)
		for (size_t rule = 0; rule < SG_COUNT(card_rules); rule++) {
			print_for_card(slivers, i, card_rules[rule]);
			putchar('\n');
		}
	printf("SlotgpuFreeFrom%d = 0\nSlotgpuQuantum = %d\n", slivers->count + 1,
	       (int)sg_max(LEAST_QUANTUM_KIB, 1u << slivers->count));
	for (size_t rule = 0; rule < SG_COUNT(slot_rules); rule++)
		print_slot_rule(slivers, rule);
	fputs(job_rules, stdout);
}

void sg_slivers_write_node(int card_count, struct sg_buffer *out)
{
	sg_buffer_add(out, "\n# The slot sums what its jobs hold of each card.\n"
	                   "STARTD_PARTITIONABLE_SLOT_ATTRS = $(STARTD_PARTITIONABLE_SLOT_ATTRS)");
	for (int i = 1; i <= card_count; i++)
		sg_buffer_add(out, " SlotgpuHolds%d", i);

	/* The startd must not fall back on the request as it was, so no rounding may overshoot. */
	sg_buffer_add(
		out,
		"\n# The last bits of a job's disk request carry the choice of its cards to the startd.\n"
		"SLOTGPU_STEERED = TARGET.SlotgpuIsSteered is true\n"
		"MUST_MODIFY_REQUEST_EXPRS = ($(MUST_MODIFY_REQUEST_EXPRS:false)) || $(SLOTGPU_STEERED)\n"
		"MODIFY_REQUEST_EXPR_REQUESTDISK = !($(SLOTGPU_STEERED)) ? ($(MODIFY_REQUEST_EXPR_REQUESTDISK:RequestDisk)) : \\\n"
		"    min({quantize($(MODIFY_REQUEST_EXPR_REQUESTDISK:RequestDisk), TARGET.SlotgpuQuantum), \\\n"
		"         (int(TARGET.Disk) / TARGET.SlotgpuQuantum - 1) * TARGET.SlotgpuQuantum}) + TARGET.SlotgpuChoice\n"
		"MODIFY_REQUEST_EXPR_REQUESTMEMORY = !($(SLOTGPU_STEERED)) ? ($(MODIFY_REQUEST_EXPR_REQUESTMEMORY:RequestMemory)) : \\\n"
		"    min({$(MODIFY_REQUEST_EXPR_REQUESTMEMORY:RequestMemory), max({RequestMemory, TARGET.Memory})})\n"
		"SlotgpuSteers = true\nSTARTD_ATTRS = $(STARTD_ATTRS) SlotgpuSteers\n");
}
