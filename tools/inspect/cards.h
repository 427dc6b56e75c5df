/* The GPUs that a file is judged for: those at hand, or those that --gpu names. */
#pragma once

#include "query/node.h"

/* What --gpu takes, as the help lists it. A later generation than these is taken too. */
#define SG_NVIDIA_ARCHITECTURES                                                             \
	"  sm_30 sm_32 sm_35 sm_37 sm_50 sm_52 sm_53 sm_60 sm_61 sm_62 sm_70 sm_72 sm_75\n" \
	"  sm_80 sm_86 sm_87 sm_88 sm_89 sm_90 sm_100 sm_101 sm_103 sm_107 sm_110 sm_120 sm_121\n"
#define SG_AMD_ARCHITECTURES                                                                    \
	"  gfx801 gfx802 gfx803 gfx805 gfx810 gfx900 gfx902 gfx904 gfx906 gfx908 gfx909\n"      \
	"  gfx90a gfx90c gfx940 gfx941 gfx942 gfx950 gfx1010 gfx1011 gfx1012 gfx1013 gfx1030\n" \
	"  gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 gfx1102 gfx1103\n"   \
	"  gfx1150 gfx1151 gfx1152 gfx1153 gfx1154 gfx1170 gfx1171 gfx1172 gfx1200 gfx1201\n"   \
	"  gfx1250 gfx1251\n"

struct sg_judged_card {
	const struct sg_gpu *gpu; /* NULL for one that is only named */
	char name[40];            /* its architecture, with the features that were named */
	enum sg_vendor vendor;
	struct sg_properties properties;
	bool names_xnack, names_ecc;
};

/* Starts as {0}. Free `at`. */
struct sg_judged_cards {
	struct sg_judged_card *at;
	size_t count;
	bool are_named, are_a_jobs;
};

/* Adds a card by a name such as sm_90a or gfx90a:xnack+. */
bool sg_cards_add_named(struct sg_judged_cards *cards, const char *name, struct sg_error *error);

/* Adds the GPUs in the node's scope. The node must outlive them. */
void sg_cards_add_present(struct sg_judged_cards *cards, const struct sg_node *node);

/* Whether --gpu named a card of that vendor. */
bool sg_cards_name_vendor(const struct sg_judged_cards *cards, enum sg_vendor vendor);
