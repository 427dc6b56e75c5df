/* The verbs of the clients, and what they share. A verb returns the exit status. */
#pragma once

#include "client.h"

#define MIB (1024UL * 1024)
#define MAX_OPERANDS 256
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define UNUSED __attribute__((unused))

/* The command line. */
extern struct given {
	double device, hold, kernel_us, duty, seconds, sync_every, live, rounds_per_us;
	const char *submit, *wait, *word;
	bool free, pause, launch;
	double operands[MAX_OPERANDS];
	int operand_count;
} given;

_Noreturn void usage(void);

/* Prints a code that is not 0, and exits. */
void check(int code);
_Noreturn void exit_unsupported(void);

/* In seconds of CLOCK_MONOTONIC, which the simulator can slow down. */
double now(void);
void sleep_until(double when);

/* The first launch loads code and makes queues, which must stay out of the timings. */
void warm_up(void);

/* Prints the fewest steps that `counted` takes, each time after `before`. */
int count_steps(int (*before)(void), int (*counted)(void));

/* devices.c */
int verb_list(void), verb_list_from_type(void), verb_set(void), verb_meminfo(void),
	verb_alloc(void), verb_churn(void);

/* burn.c */
int verb_ways(void), verb_burn(void), verb_requests(void), verb_calibrate(void);

/* hazards.c */
int verb_capture(void), verb_reset(void), verb_streams(void), verb_fork(void), verb_fill(void),
	verb_threads(void), verb_bystander(void), verb_abandon(void), verb_descriptors(void),
	verb_cancel(void);

/* costs.c */
int verb_count_alloc(void), verb_count_launch(void), verb_launch_rate(void);

/* stream_verbs.c, which only the clients of APIs with streams have */
int verb_pipeline(void) __attribute__((weak));
int verb_callback(void) __attribute__((weak));
int verb_stamps(void) __attribute__((weak));
int verb_peers(void) __attribute__((weak));
