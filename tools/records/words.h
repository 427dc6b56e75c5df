/* Figures and cards, as tables and sentences for people show them. */
#pragma once

#include "records/row.h"

#define SG_HOUR_SECONDS 3600.0
#define SG_GIB (1024.0 * 1024 * 1024)

/* A temporary lasts until the end of the expression that uses its text. */
struct sg_words {
	char text[128];
};

/* 512 MiB or 7.7 GiB. */
struct sg_words sg_words_size(double bytes);

/* As sg_duration_format. */
struct sg_words sg_words_duration(double seconds);

/* As hours, with enough decimals that a short time is not 0. Empty for NaN. */
struct sg_words sg_words_hours(double seconds);

/* 25%, and <1% for a little. Empty for NaN. */
struct sg_words sg_words_percent(double part);

/* 1 card, or 2 cards. */
struct sg_words sg_words_count(double count, const char *singular);

/* GPU 2 (0000:65:00.0) */
struct sg_words sg_words_card(const struct sg_row_gpu *gpu);
