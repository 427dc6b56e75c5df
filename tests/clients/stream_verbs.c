/* The verbs that need streams: work that waits for something else, and the hazards of capture. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "streams.h"
#include "verbs.h"

#define MAX_CARDS 16
#define PIPELINE_DEPTH 4 /* passes through the cards that are queued at once */
#define PEER_BACKLOG 8   /* launches behind the wait: more than a limit lets a job queue at first */
#define PEER_PATIENCE_S 5 /* as long as the simulator lets a stream wait */

static void *warm_stream_here(void)
{
	void *stream;

	check(gpu_stream_create(&stream, GPU_STREAM_NON_BLOCKING));
	check(spin_on(stream, 0) ?: gpu_stream_sync(stream));
	return stream;
}

static void *warm_stream(int device)
{
	check(api_select(device));
	return warm_stream_here();
}

static void calibrate(void)
{
	check(api_select(given.device) ?: api_calibrate(&given.rounds_per_us));
}

/* The figures are those of the calibrated card. Each other has had the same work. */
static int report(long kernels, double start)
{
	double wall = now() - start, kernel_seconds = kernels * given.kernel_us / 1e6;

	check(api_select(given.device) ?: api_measure(&kernel_seconds));
	printf("kernels %ld kernel_seconds %.6f wall_seconds %.6f\n", kernels, kernel_seconds,
	       wall);
	return 0;
}

/* A model split over several GPUs, each of which waits for the one before. */
int verb_pipeline(void)
{
	void *streams[MAX_CARDS], *done[MAX_CARDS];
	int cards = given.operands[0];
	long kernels = 0;

	if (cards < 2 || cards > MAX_CARDS)
		usage();
	calibrate();
	for (int i = 0; i < cards; i++) {
		streams[i] = warm_stream(i);
		check(gpu_event_create(&done[i], GPU_EVENT_UNTIMED));
	}

	double start = now();

	for (; now() < start + given.seconds; kernels += PIPELINE_DEPTH) {
		for (int step = 0; step < cards * PIPELINE_DEPTH; step++) {
			int i = step % cards;

			check(api_select(i));
			check(gpu_stream_wait_event(streams[i], done[(i + cards - 1) % cards]));
			check(spin_on(streams[i], (unsigned)given.kernel_us));
			check(gpu_event_record(done[i], streams[i]));
		}
		check(gpu_event_sync(done[cards - 1]));
	}
	return report(kernels, start);
}

static void hold(void)
{
	sleep_until(now() + given.hold);
}

/* After each kernel, the stream waits for a slow function on the host. */
int verb_callback(void)
{
	long kernels = 0;

	calibrate();

	void *stream = warm_stream(given.device);
	double start = now();

	for (; now() < start + given.seconds; kernels++) {
		check(spin_on(stream, (unsigned)given.kernel_us));
		check(gpu_stream_call(stream, hold));
		check(gpu_stream_sync(stream));
	}
	return report(kernels, start);
}

/* Prints how long each of some kernels took: between two events, and from launch to sync. */
int verb_stamps(void)
{
	void *before = NULL, *after = NULL;
	float milliseconds;

	calibrate();

	void *stream = warm_stream(given.device);

	check(gpu_event_create(&before, GPU_EVENT_TIMED)
	              ?: gpu_event_create(&after, GPU_EVENT_TIMED));
	for (int i = 0; i < given.operands[0]; i++) {
		usleep(1000 + random() % 4000); /* to any point of a neighbour's slice */

		double start = now();

		check(gpu_event_record(before, stream)
		              ?: spin_on(stream, (unsigned)given.kernel_us));
		check(gpu_event_record(after, stream) ?: gpu_event_sync(after));

		double host_us = (now() - start) * 1e6;

		check(gpu_event_milliseconds(&milliseconds, before, after));
		printf("device_us %.1f host_us %.1f\n", milliseconds * 1e3, host_us);
	}
	return 0;
}

/* ---- Peers ---- */

static volatile uint32_t host_flag, *peer_is_done = &host_flag;

static void await_flag(void)
{
	for (double end = now() + PEER_PATIENCE_S; !*peer_is_done && now() < end;)
		usleep(1000);
}

/* A real GPU would wait for ever. */
static void *end_deadlock(UNUSED void *nothing)
{
	await_flag();
	*peer_is_done = 1;
	return NULL;
}

/* On GPU 1, or else in a second context on GPU 0. */
static void *warm_peer(void)
{
	int count;

	check(api_count(&count));
	if (count > 1)
		return warm_stream(1);
	check(gpu_select_second_context ? gpu_select_second_context() : API_UNSUPPORTED);
	return warm_stream_here();
}

static void *copy_after_peer(void *memory)
{
	char host[4];

	check(api_select(0) ?: api_launch(10));
	check(gpu_stream_wait_flag ? gpu_stream_wait_flag(NULL, peer_is_done)
	                           : gpu_stream_call(NULL, await_flag));
	for (int i = 0; i < PEER_BACKLOG && strcmp(given.word, "backlog") == 0; i++)
		check(api_launch(10));
	check(gpu_copy_to_host(host, memory, sizeof host));
	return NULL;
}

static void *peers_stream(void *stream)
{
	void *graph;

	if (strcmp(given.word, "stream") == 0) {
		check(gpu_stream_create(&stream, GPU_STREAM_NON_BLOCKING));
	} else if (strcmp(given.word, "capture") == 0) {
		check(gpu_capture_begin(stream, GPU_CAPTURE_RELAXED));
		check(gpu_capture_end(stream, &graph));
	} else if (strcmp(given.word, "launch") != 0 && strcmp(given.word, "backlog") != 0) {
		usage();
	}
	return stream;
}

/*
 * GPU 0 waits for its peer, as in an all-reduce, with its thread in a blocking copy. Prints how
 * long the other thread then takes to do its part.
 */
int verb_peers(void)
{
	pthread_t thread, watchdog;
	void *memory = NULL;

	warm_stream(0);
	check(api_launch(0) ?: api_alloc(MIB, &memory) ?: api_sync());

	void *stream = warm_peer();

	if (gpu_flag_create)
		check(gpu_flag_create(&peer_is_done));
	check(pthread_create(&thread, NULL, copy_after_peer, memory));
	usleep(100000);
	check(pthread_create(&watchdog, NULL, end_deadlock, NULL) ?: pthread_detach(watchdog));

	double start = now();

	stream = peers_stream(stream);
	check(spin_on(stream, 10) ?: gpu_stream_sync(stream));
	*peer_is_done = 1;
	pthread_join(thread, NULL);
	printf("wall_seconds %f\n", now() - start);
	return 0;
}

/* ---- Rounds for hazards.c ---- */

int api_capture_round(unsigned microseconds)
{
	static void *stream;
	void *ready;

	if (!stream)
		check(gpu_stream_create(&stream, GPU_STREAM_BLOCKING));
	check(spin_on(stream, microseconds));
	check(capture_batch(stream, (struct batch){microseconds, 2}, &ready));
	check(gpu_graph_launch(ready, stream) ?: gpu_stream_sync(stream));
	return gpu_graph_destroy_ready(ready);
}

/* The stream is destroyed while it has work. */
int api_stream_round(unsigned microseconds)
{
	void *stream;

	check(gpu_stream_create(&stream, GPU_STREAM_NON_BLOCKING));
	check(spin_on(stream, microseconds) ?: gpu_stream_sync(stream));
	return spin_on(stream, 0) ?: gpu_stream_destroy(stream);
}
