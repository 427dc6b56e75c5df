/*
 * CUDA's driver API, its runtime API and HIP have the same streams, events and graphs. driver.c and
 * runtime.cu give them these names, so that the stream_*.c files state each habit once.
 */
#pragma once

#include <stdint.h>

#include "client.h"

#ifdef __cplusplus
extern "C" {
#endif

/* All three have these values. */
#define GPU_PER_THREAD_STREAM ((void *)2)
enum { GPU_NOT_READY = 600 };
enum { GPU_STREAM_BLOCKING, GPU_STREAM_NON_BLOCKING };
enum { GPU_EVENT_TIMED = 0, GPU_EVENT_SLEEPS = 1, GPU_EVENT_UNTIMED = 2 };
enum { GPU_CAPTURE_GLOBAL = 0, GPU_CAPTURE_RELAXED = 2 };

/* For api_features. */
enum {
	HAS_DEVICE_WAIT = 1, /* which a capture forbids; in HIP, a blocking copy is one */
	HAS_DRIVER_CALLS = 2,
	HAS_CUDA_LAUNCHES =
		4, /* HIP 5 has no extended launch, and the simulator no cooperative queue */
};

enum gpu_launch_call {
	GPU_LAUNCH_PLAIN,
	GPU_LAUNCH_EXTENDED,
	GPU_LAUNCH_COOPERATIVE,
	GPU_LAUNCH_PER_THREAD, /* what a program built with per-thread default streams calls */
};

/*
 * The kernel. Its first block does a chain of `rounds` dependent steps, so that it takes longer
 * when it is switched out, and times itself. On the simulator, where no code runs, a launch of
 * one-thread blocks lasts a microsecond a block.
 */
struct gpu_launch {
	enum gpu_launch_call call;
	unsigned blocks, threads;
	uint64_t rounds;
	void *stream;
};

/* What the kernel keeps on the device, in ticks of a clock whose rate is fixed. */
struct gpu_timer {
	uint64_t mark;        /* GPU_TIMER_MARK once a kernel has run */
	uint64_t total_ticks; /* kernels of one length that overlap count once */
	uint64_t last_tick, result;
};
#define GPU_TIMER_MARK 0x736c6f74677075

int gpu_launch(struct gpu_launch launch);
int gpu_read_timer(struct gpu_timer *timer);

int gpu_stream_create(void **stream, unsigned flags);
int gpu_stream_destroy(void *stream);
int gpu_stream_sync(void *stream);
int gpu_stream_query(void *stream);
int gpu_stream_wait_event(void *stream, void *event);
int gpu_stream_call(void *stream, void (*function)(void)); /* on the host, in the stream's order */

int gpu_event_create(void **event, unsigned flags);
int gpu_event_record(void *event, void *stream);
int gpu_event_sync(void *event);
int gpu_event_query(void *event);
int gpu_event_milliseconds(float *milliseconds, void *start, void *end);

int gpu_capture_begin(void *stream, int mode);
int gpu_capture_end(void *stream, void **graph);
int gpu_graph_instantiate(void **ready, void *graph);
int gpu_graph_destroy(void *graph);
int gpu_graph_launch(void *ready, void *stream);
int gpu_graph_destroy_ready(void *ready);

int gpu_copy_to_host(void *host, void *memory, size_t bytes);
int gpu_copy_to_host_async(void *host, void *memory, size_t bytes, void *stream);

/* With HAS_DRIVER_CALLS. A new context becomes the one that api_select() makes current. */
int gpu_use_new_context(void) __attribute__((weak));
int gpu_select_second_context(void) __attribute__((weak)); /* for this thread only */
int gpu_use_green_context(void) __attribute__((weak));
int gpu_green_stream_create(void **stream) __attribute__((weak));
int gpu_load_and_unload_module(void) __attribute__((weak));
int gpu_flag_create(volatile uint32_t **flag) __attribute__((weak));
int gpu_stream_wait_flag(void *stream, volatile uint32_t *flag) __attribute__((weak));

/* ---- stream_kernel.c ---- */

/* Launches the kernel for that long; 0 is an empty one. */
int spin_with(enum gpu_launch_call call, unsigned microseconds, void *stream);
int spin_on(void *stream, unsigned microseconds);

/* Call it when the kernel was loaded again, as its timer then starts from 0. */
void restart_timer(void);

/* Captures a batch, and makes it ready to launch. */
int capture_batch(void *stream, struct batch batch, void **ready);

/* ---- stream_submits.c ---- */

/* A stream that the last batch went to. Of one that is gone, only the event is left. */
#define MAX_LANES 3
extern struct lane {
	void *stream;
	void *end_event; /* NULL unless the stream is gone */
	bool is_blocking;
} lanes[MAX_LANES];
extern int lane_count;

#ifdef __cplusplus
}
#endif
