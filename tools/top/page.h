/* Lays out what `top` shows as lines of text, for a terminal and for a snapshot alike. */
#pragma once

#include "top/model.h"

/* What the jobs under a card can be sorted by; NULL-terminated. */
extern const char *const sg_top_orders[];

struct sg_page_style {
	int order; /* a position among those */
	bool is_reversed;
	bool is_narrow;  /* it leaves out the columns that matter least */
	int graph_width; /* 0 for no graph */
	bool has_blocks; /* Unicode's, for the graph */
};

enum sg_page_role { SG_PAGE_HEADINGS, SG_PAGE_CARD, SG_PAGE_JOB, SG_PAGE_WARNING };

/* The first line has the headings. No line has a control character. */
struct sg_page {
	struct sg_page_line {
		char *text;
		enum sg_page_role role;
	} * at;
	int count;
};

struct sg_page sg_page_make(struct sg_top *top, const struct sg_page_style *style);
void sg_page_free(struct sg_page *page);

/* Shows pages until the user quits. False, at once, if it cannot draw on the terminal. */
bool sg_top_show(struct sg_top *top, struct sg_page_style style, uint64_t interval_ns);
