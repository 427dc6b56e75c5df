/* What the verbs need from one GPU API. Functions return that API's code; 0 is success. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define API_UNSUPPORTED (-9999)
#define API_NAME_SIZE 128

int api_count(int *count);
int api_describe(int device, char name[API_NAME_SIZE], size_t *total_bytes); /* name: PCI address */
int api_select(int device);
int api_meminfo(size_t *free_bytes, size_t *total_bytes);
int api_alloc(size_t bytes, void **memory);
int api_free(void *memory);
int api_launch(unsigned microseconds); /* 0: an empty kernel */
int api_sync(void);

/* The kernels that a program submits between two waits. */
struct batch {
	unsigned microseconds; /* of each; 0 in the warm-up */
	int kernels;
};

/* `needs` and `rules_out` are sets of features, whose meaning is the API's own. */
struct submit_way {
	const char *name;
	int (*prepare)(struct batch batch); /* may be NULL */
	int (*submit)(struct batch batch);
	unsigned needs, rules_out;
};

struct wait_way {
	const char *name;
	int (*wait)(void); /* NULL: sleep for as long as the batch should take, and ask nothing */
	unsigned needs;
};

/* Each list starts with its default, and ends with a NULL name. */
extern const struct submit_way api_submit_ways[];
extern const struct wait_way api_wait_ways[];
unsigned api_features(void);

/* Only some APIs define these. */
int api_count_from_type(int *count) __attribute__((weak));
int api_fill(void) __attribute__((weak)); /* work that needs no kernel of ours, and a wait for it */
int api_capture_round(unsigned microseconds) __attribute__((weak));
int api_reset_round(unsigned microseconds) __attribute__((weak));
int api_stream_round(unsigned microseconds) __attribute__((weak));
int api_end_ways(void) __attribute__((weak)); /* undoes what would make api_sync() fail */

/* Fits the kernel's chain of work to the device. Keeps a rate that is not 0, and else finds it. */
int api_calibrate(double *rounds_per_us) __attribute__((weak));

/*
 * How long the kernels since then took by the device's clock. Leaves it alone if that is unknown.
 */
int api_measure(double *seconds) __attribute__((weak));

#ifdef __cplusplus
}
#endif
