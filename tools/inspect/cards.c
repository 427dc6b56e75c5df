#include "inspect/cards.h"

#include <stdlib.h>
#include <string.h>

#include "core/gpu/amd.h"
#include "query/amd_override.h"
#include "query/runtime_devices.h"
#include "util/array.h"

#define NEXT_GENERATION 13 /* of both vendors: sm_130 and gfx1300 */
#define LAST_GENERATION 19

static bool is_listed(const char *list, const char *name)
{
	SG_EACH_PART(known, list, " \n")
		if (*known && strcmp(known, name) == 0)
			return true;
	return false;
}

static bool is_to_come(uint64_t generation)
{
	return generation >= NEXT_GENERATION && generation <= LAST_GENERATION;
}

/* A card runs the code for sm_90a and sm_100f without being told, so those only name the card. */
static bool read_nvidia(struct sg_judged_card *card, const char *digits)
{
	struct sg_properties *properties = &card->properties;
	uint64_t number = 0;
	const char *suffix = sg_scan_number(digits, &number);

	if (!suffix || *digits == '0' || number > 999)
		return false;
	card->vendor = SG_NVIDIA;
	properties->capability_major = (int)number / 10;
	properties->capability_minor = (int)number % 10;
	SG_FORMAT(properties->architecture, "sm_%d", (int)number);
	return (is_listed(SG_NVIDIA_ARCHITECTURES, properties->architecture) ||
	        is_to_come(number / 10)) &&
	       (!*suffix || (strcmp(suffix, "a") == 0 && number >= 90) ||
	        (strcmp(suffix, "f") == 0 && number >= 100));
}

static bool read_mode(const char *feature, const char *name, bool *is_named, bool *is_on)
{
	const char *sign = sg_skip_prefix(feature, name) ?: "";

	if (*is_named || (strcmp(sign, "+") != 0 && strcmp(sign, "-") != 0))
		return false;
	*is_named = true;
	*is_on = *sign == '+';
	return true;
}

static bool read_amd(struct sg_judged_card *card)
{
	char *processor = card->properties.architecture;
	uint64_t number = 0;

	card->vendor = SG_AMD;
	SG_COPY(card->properties.architecture, card->name);
	processor[strcspn(processor, ":")] = '\0';

	const char *rest = sg_scan_number(processor + strlen("gfx"), &number);

	return is_listed(SG_AMD_ARCHITECTURES, processor) ||
	       (rest && !*rest && is_to_come(number / 100));
}

bool sg_cards_add_named(struct sg_judged_cards *cards, const char *name, struct sg_error *error)
{
	struct sg_judged_card card = {0};
	bool fits = SG_FORMAT(card.name, "%s", name);

	for (char *letter = card.name; *letter; letter++)
		*letter = sg_lower(*letter);

	const char *digits = sg_skip_prefix(card.name, "sm_"), *colon = strchr(card.name, ':');

	if (!fits || !(digits ? read_nvidia(&card, digits)
	                      : sg_skip_prefix(card.name, "gfx") && read_amd(&card)))
		return SG_FAIL(
			error,
			"'%.60s' is no GPU architecture; give one such as sm_90 (compute "
			"capability 9.0) or gfx942, from the list in `slotgpu inspect --help`",
			name);
	SG_EACH_PART(feature, colon ? colon + 1 : "", ":")
		if (colon &&
		    !read_mode(feature, "xnack", &card.names_xnack, &card.properties.has_xnack) &&
		    !read_mode(feature, "sramecc", &card.names_ecc, &card.properties.has_ecc))
			return SG_FAIL(
				error,
				"'%s' cannot have the feature '%s'; give xnack+ or xnack-, and "
				"sramecc+ or sramecc-, each at most once",
				name, feature);
	cards->are_named = true;
	SG_EACH(known, cards)
		if (strcmp(known->name, card.name) == 0)
			return true;
	SG_APPEND(cards, card);
	return true;
}

static void apply_override(struct sg_properties *properties)
{
	struct sg_gpu posing = {.amd_target = sg_parse_amd_target(getenv(SG_AMD_OVERRIDE) ?: "")};

	if (posing.amd_target)
		sg_amd_architecture(&posing, properties->architecture);
}

void sg_cards_add_present(struct sg_judged_cards *cards, const struct sg_node *node)
{
	cards->are_a_jobs = node->scope.is_job;
	SG_EACH_GPU(gpu, node->scope.gpus) {
		struct sg_judged_card card = {
			.gpu = gpu,
			.vendor = gpu->vendor,
			.properties = sg_runtime_devices_properties(&node->query, gpu)};

		if (card.vendor == SG_AMD)
			apply_override(&card.properties);
		SG_COPY(card.name, card.properties.architecture);
		SG_APPEND(cards, card);
	}
}

bool sg_cards_name_vendor(const struct sg_judged_cards *cards, enum sg_vendor vendor)
{
	SG_EACH(card, cards)
		if (!card->gpu && card->vendor == vendor)
			return true;
	return false;
}
