#include "condor/site.h"

#include <stdlib.h>
#include <unistd.h>

#include "condor/knobs.h"
#include "util/cli.h"

#define INVENTORY "MACHINE_RESOURCE_INVENTORY_GPUs"
#define OFFLINE "OFFLINE_MACHINE_RESOURCE_GPUs"
#define MOST_SLOT_TYPES 100

/* ---- Reading ---- */

/* A wrapper that only an earlier drop-in of ours names is kept too. */
static char *find_wrapper(const char *knobs)
{
	char *wrapper = sg_knobs_get(knobs, "STARTER", "USER_JOB_WRAPPER");
	struct sg_error unused;

	if (*wrapper && strcmp(basename(wrapper), SG_WRAPPER_NAME) != 0)
		return wrapper;
	free(wrapper);

	SG_AUTO_FREE char *in_force = sg_knobs_read(SG_KNOBS_IN_FORCE, &unused);

	return sg_knobs_get(in_force, "STARTD", "SLOTGPU_SITE_WRAPPER");
}

static void find_files(struct sg_condor_site *site)
{
	SG_AUTO_FREE char *environment =
		sg_knobs_get(site->knobs, "STARTER", "STARTER_JOB_ENVIRONMENT");

	SG_EACH_PART(entry, environment, " \t;'")
		for (int i = 0; i < SG_SITE_FILE_COUNT; i++) {
			const char *rest = sg_skip_prefix(entry, sg_site_files[i].variable);

			if (rest && *rest == '=' && !site->files[i])
				site->files[i] = sg_text("%s", rest + 1);
		}
}

/* The flags with which the site finds its GPUs now, for the caller to free; NULL on failure. */
static char *find_discovery_flags(const char *knobs, bool is_pilot, struct sg_error *error)
{
	SG_AUTO_FREE char *command = sg_knobs_get(knobs, "STARTD", INVENTORY);
	SG_AUTO_FREE char *listed = sg_knobs_get(knobs, "STARTD", "MACHINE_RESOURCE_GPUs");
	SG_AUTO_FREE char *detection = sg_knobs_get(knobs, "STARTD", "STARTD_DETECT_GPUS");
	const char *stock = strstr(command, "condor_gpu_discovery");

	/* glideinWMS sets a count beside its inventory, which HTCondor then ignores. */
	if (*listed && !(is_pilot && *command))
		sg_error_set(
			error,
			"this node has MACHINE_RESOURCE_GPUs = %.100s, which slotgpu's inventory would override; remove it, and name any card that jobs must not get in " OFFLINE,
			listed);
	else if (stock)
		return sg_text("%s", stock + strcspn(stock, " \t"));
	else if (*command && !strstr(command, " condor inventory"))
		sg_error_set(
			error,
			"this node finds its GPUs with %.200s, which slotgpu's inventory would replace; remove " INVENTORY,
			command);
	else if (!*command && (sg_same_word(detection, "false") || strcmp(detection, "0") == 0))
		sg_error_set(
			error,
			"this node offers no GPU, as STARTD_DETECT_GPUS is %s; remove that first",
			detection);
	else
		return sg_text("%s", *command ? "" : detection);
	return NULL;
}

static bool parse_discovery_flags(struct sg_condor_site *site, struct sg_error *error)
{
	SG_AUTO_FREE char *extra = sg_knobs_get(site->knobs, "STARTD", "GPU_DISCOVERY_EXTRA");
	char *words[SG_MOST_DISCOVERY_WORDS + 1] = {"inventory"}, *flags = site->discovery_flags;
	size_t length = strlen(flags);
	int count = 1;

	if (length >= strlen(extra) && strcmp(flags + length - strlen(extra), extra) == 0)
		flags[length - strlen(extra)] = '\0';
	site->words = sg_text("%s %s", flags, extra);
	for (char *rest = site->words, *word;
	     count < SG_MOST_DISCOVERY_WORDS && (word = sg_strsep(&rest, " \t"));)
		if (*word)
			words[count++] = word;
	optind = 0;
	if (!sg_inventory_flags_parse(&site->flags, count, words, error))
		return SG_FAIL_IN(error,
		                  "this node's flags for condor_gpu_discovery cannot be kept: ");
	return site->flags.style != SG_ID_INDEX ||
	       SG_FAIL(error,
	               "this node names its GPUs with -by-index, so a lost card would rename the others under running jobs; remove that from GPU_DISCOVERY_EXTRA");
}

bool sg_condor_site_read(struct sg_condor_site *site, bool is_pilot, struct sg_error *error)
{
	/*
	 * Without that variable a pilot would read the configuration of the site that it runs at.
	 */
	if (!is_pilot || sg_env_setting(environ, "CONDOR_CONFIG"))
		site->knobs = sg_knobs_read(SG_KNOBS_OF_SITE, error);
	if (!site->knobs && !is_pilot)
		return false;
	site->wrapper = site->knobs ? find_wrapper(site->knobs) : sg_text("%s", "");
	site->knobs = site->knobs ?: sg_text("%s", "");
	find_files(site);
	site->discovery_flags = find_discovery_flags(site->knobs, is_pilot, error);
	return site->discovery_flags && parse_discovery_flags(site, error);
}

void sg_condor_site_free(struct sg_condor_site *site)
{
	for (int i = 0; i < SG_SITE_FILE_COUNT; i++)
		free(site->files[i]);
	free(site->knobs);
	free(site->wrapper);
	free(site->discovery_flags);
	free(site->words);
}

/* ---- Keeping ---- */

static bool keep_shares(const struct sg_inventory_flags *flags, struct sg_condor_slots *slots,
                        struct sg_error *error)
{
	bool is_by_memory = slots->layout == SG_BY_MEMORY || slots->shared.count;

	slots->is_packed |= flags->is_packed;
	if (flags->copies == 1)
		return true;
	if (is_by_memory ||
	    (slots->shares && (slots->shares != flags->copies || slots->divides != flags->divides)))
		return SG_FAIL(
			error,
			"this node shares its cards with -%s %d, which these options would override; remove that from GPU_DISCOVERY_EXTRA, or leave them out to keep it",
			flags->divides ? "divide" : "repeat", flags->copies);
	slots->has_shares_of_site = true;
	slots->shares = flags->copies;
	slots->divides = flags->divides;
	return true;
}

/* HTCondor compares ids as text, and a slot that names an offline card would not start. */
static bool keep_offline(const char *knobs, struct sg_condor_slots *slots, struct sg_error *error)
{
	SG_AUTO_FREE char *offline = sg_knobs_get(knobs, "STARTD", OFFLINE);
	bool names_cards = sg_condor_slots_name_cards(slots) || slots->has_backfill;
	char id[SG_ID_SIZE];
	int kept = 0;

	SG_EACH_GPU(card, &slots->cards) {
		sg_cards_id(slots->node, card, slots->style, id);
		if (!sg_ad_list_count(offline, id) &&
		    sg_cards_is_listed(slots->node, card, offline))
			return SG_FAIL(
				error,
				OFFLINE
				" = %.200s names a card that will have the id %s, and would get jobs; add that id to it",
				offline, id);
		if (!names_cards || !sg_ad_list_count(offline, id))
			slots->cards.at[kept++] = *card;
	}
	slots->cards.count = kept;
	return true;
}

/* Whether a slot type has all of each resource, or with `name`, all of that one. */
static bool takes_all(const char *definition, const char *name)
{
	SG_EACH_PART(part, definition, ",\t") {
		const char *amount = strpbrk(part, "0123456789:");

		if (amount && !sg_skip_prefix(amount, "100%") &&
		    (!name || sg_contains_word(part, name)))
			return false;
	}
	return true;
}

/* The first knob by which the node is anything but one partitionable slot, or NULL. */
static char *find_own_slots(const char *knobs, const char *resource)
{
	int count = 0;

	for (int type = 1; type <= MOST_SLOT_TYPES; type++) {
		SG_AUTO_FREE char *name = sg_text("NUM_SLOTS_TYPE_%d", type);
		SG_AUTO_FREE char *number = sg_knobs_get(knobs, "STARTD", name);
		SG_AUTO_FREE char *type_name = sg_text("SLOT_TYPE_%d", type);
		SG_AUTO_FREE char *definition = sg_knobs_get(knobs, "STARTD", type_name);
		SG_AUTO_FREE char *kind = sg_text("SLOT_TYPE_%d_PARTITIONABLE", type);

		if (!*number || strcmp(number, "0") == 0)
			continue;
		if (count++ || strcmp(number, "1") != 0 || !sg_knobs_is_true(knobs, kind, false) ||
		    !takes_all(definition, resource))
			return sg_text("SLOT_TYPE_%d", type);
	}
	return !count && sg_ad_int(knobs, "NUM_SLOTS", 0) > 1 ? sg_text("NUM_SLOTS") : NULL;
}

static bool keep_slots(const char *knobs, const struct sg_condor_slots *slots,
                       struct sg_error *error)
{
	bool replaces = sg_condor_slots_name_cards(slots) || slots->has_backfill;
	SG_AUTO_FREE char *own = find_own_slots(knobs, replaces ? NULL : "GPU");

	/* The slots of a drop-in from another copy of slotgpu are not the site's. */
	if (sg_knobs_have(knobs, "SLOTGPU_CARDS"))
		return true;
	if (own && replaces)
		return SG_FAIL(
			error,
			"this node defines slots of its own with %s, which this layout would replace; remove them first",
			own);
	if (own && slots->shared.count)
		return SG_FAIL(
			error,
			"--share needs all GPUs in one partitionable slot, and this node defines other slots with %s",
			own);
	if (slots->shared.count &&
	    (sg_knobs_is_true(knobs, "CONSUMPTION_POLICY", false) ||
	     sg_knobs_is_true(knobs, "SLOT_TYPE_1_CONSUMPTION_POLICY", false)))
		return SG_FAIL(
			error,
			"--share does not work with this node's CONSUMPTION_POLICY, under which HTCondor ignores a job's choice of cards");
	return !slots->shared.count ||
	       sg_knobs_is_true(knobs, "ADVERTISE_PSLOT_ROLLUP_INFORMATION", true) ||
	       SG_FAIL(error,
	               "--share needs ADVERTISE_PSLOT_ROLLUP_INFORMATION, which this node turns off");
}

static bool keep_backfill(const char *knobs, struct sg_condor_slots *slots, struct sg_error *error)
{
	for (int type = 1; type <= MOST_SLOT_TYPES; type++) {
		SG_AUTO_FREE char *kind = sg_text("SLOT_TYPE_%d_BACKFILL", type);

		slots->has_backfill_of_site |= sg_knobs_is_true(knobs, kind, false);
	}
	return !slots->has_backfill || !sg_condor_slots_name_cards(slots) ||
	       SG_FAIL(error, "--backfill needs a node whose GPUs are all of one vendor");
}

bool sg_condor_site_keep(const struct sg_condor_site *site, struct sg_condor_slots *slots,
                         struct sg_error *error)
{
	slots->style = site->flags.style;
	slots->knobs = site->knobs;
	return keep_shares(&site->flags, slots, error) && keep_offline(site->knobs, slots, error) &&
	       keep_slots(site->knobs, slots, error) && keep_backfill(site->knobs, slots, error);
}
