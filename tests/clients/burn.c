/* Keeps a GPU busy for a share of the time, in any of the API's ways to submit and to wait. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "verbs.h"

static bool go_together(const struct submit_way *submit, const struct wait_way *wait)
{
	return !((submit->needs | wait->needs) & ~api_features()) &&
	       !(wait->needs & submit->rules_out);
}

int verb_ways(void)
{
	for (const struct submit_way *submit = api_submit_ways; submit->name; submit++) {
		if (submit->needs & ~api_features())
			continue;
		fputs(submit->name, stdout);
		for (const struct wait_way *wait = api_wait_ways; wait->name; wait++)
			if (go_together(submit, wait))
				printf(" %s", wait->name);
		putchar('\n');
	}
	return 0;
}

static const struct submit_way *chosen_submit(void)
{
	const struct submit_way *way = api_submit_ways;

	while (way->name && given.submit && strcmp(way->name, given.submit) != 0)
		way++;
	check(way->name ? 0 : API_UNSUPPORTED);
	return way;
}

static const struct wait_way *chosen_wait(const struct submit_way *submit)
{
	const struct wait_way *way = api_wait_ways;

	while (way->name &&
	       (!go_together(submit, way) || (given.wait && strcmp(way->name, given.wait) != 0)))
		way++;
	check(way->name ? 0 : API_UNSUPPORTED);
	return way;
}

static void run_batch(const struct submit_way *submit, const struct wait_way *wait,
                      struct batch batch)
{
	check(submit->submit(batch));
	if (wait->wait)
		check(wait->wait());
	else
		sleep_until(now() + batch.kernels * (batch.microseconds / 1e6));
}

static void get_ready(const struct submit_way *submit, const struct wait_way *wait,
                      struct batch batch)
{
	check(api_select(given.device));
	if (api_calibrate)
		check(api_calibrate(&given.rounds_per_us));
	if (submit->prepare)
		check(submit->prepare(batch));
	run_batch(submit, wait, (struct batch){0, batch.kernels < 4 ? batch.kernels : 4});
	if (given.pause) {
		puts("ready");
		for (int c; (c = getchar()) != EOF && c != '\n';)
			;
	}
}

int verb_burn(void)
{
	const struct batch batch = {given.kernel_us, given.sync_every};
	const struct submit_way *submit = chosen_submit();
	const struct wait_way *wait = chosen_wait(submit);
	double busy = 0, kernel_seconds = 0;
	long kernels = 0;

	if (given.kernel_us < 1 || batch.kernels < 1 || given.duty <= 0 || given.duty > 100)
		usage();
	get_ready(submit, wait, batch);

	double start = now(), end = start + given.seconds;

	while (now() < end - 1e-6) {
		double launched = now();

		run_batch(submit, wait, batch);
		busy += now() - launched;
		kernels += batch.kernels;
		kernel_seconds = kernels * (batch.microseconds / 1e6);

		/* Counted from the start, so that late wake-ups do not lower the duty. */
		double due = start + kernel_seconds * 100 / given.duty;

		sleep_until(due < end ? due : end);
	}
	check((api_end_ways ? api_end_ways() : 0) ?: api_sync());

	double wall = now() - start;

	if (api_measure)
		check(api_measure(&kernel_seconds));
	printf("kernels %ld kernel_seconds %.6f wall_seconds %.6f busy_seconds %.6f\n", kernels,
	       kernel_seconds, wall, busy);
	return 0;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Each comes up to a tenth of the period late, so that no neighbour can fall into step. */
int verb_requests(void)
{
	const struct batch batch = {given.kernel_us, given.sync_every};
	const struct submit_way *submit = chosen_submit();
	const struct wait_way *wait = chosen_wait(submit);
	const double period = given.operands[0] / 1000;
	static double took[100000];
	size_t count = 0;

	if (period <= 0 || given.seconds < period)
		usage();
	get_ready(submit, wait, batch);
	for (double start = now(); count < COUNT(took) && count * period < given.seconds; count++) {
		sleep_until(start + (count + 1 + drand48() / 10) * period);

		double launched = now();

		run_batch(submit, wait, batch);
		took[count] = now() - launched;
	}
	qsort(took, count, sizeof *took, by_value);
	printf("requests %zu median_ms %.3f worst_ms %.3f\n", count, 1000 * took[count / 2],
	       1000 * took[count - 1]);
	return 0;
}

int verb_calibrate(void)
{
	double rounds_per_us = 0;

	if (!api_calibrate)
		exit_unsupported();
	check(api_select(given.device));
	check(api_calibrate(&rounds_per_us));
	printf("rounds_per_us %f\n", rounds_per_us);
	return 0;
}
