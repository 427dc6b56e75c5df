/*
 * A user of a real static CUDA runtime, as a program or as a library. It names GPU $USE_DEVICE, in
 * the way that $USE_WAY says, and prints the codes and the GPU that it got.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 8
#define CALLS 50

int cudaSetDevice(int device);
int cudaGetDevice(int *device);
int cudaDeviceGetAttribute(int *value, int attribute, int device);
int cudaGetLastError(void);
int cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size);
void use(void);

static int is_way(const char *way)
{
	const char *wanted = getenv("USE_WAY");

	return strcmp(wanted ? wanted : "call", way) == 0;
}

static int device(void)
{
	const char *number = getenv("USE_DEVICE");

	return number ? (int)strtol(number, NULL, 10) : 3;
}

static void show_calls(void)
{
	int value = 0, current = -1, selected = cudaSetDevice(device());
	int asked = cudaDeviceGetAttribute(&value, 1, device());
	int copied = cudaMemcpyPeer(NULL, 0, NULL, device(), 0), last = cudaGetLastError();

	cudaGetDevice(&current);
	printf("%d %d %d %d on %d\n", selected, asked, copied, last, current);
	fflush(stdout);
}

static void *select_often(void *failures)
{
	for (int i = 0; i < CALLS; i++)
		*(int *)failures += cudaSetDevice(device()) != 0;
	return NULL;
}

static void race(void)
{
	pthread_t threads[THREADS];
	int failures[THREADS] = {0}, sum = 0;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, select_often, &failures[i]);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		sum += failures[i];
	}
	printf("%d failed\n", sum);
}

void use(void)
{
	if (is_way("call"))
		show_calls();
	if (is_way("threads"))
		race();
}

__attribute__((constructor)) static void construct(void)
{
	if (is_way("constructor"))
		show_calls();
}

/* The runtime has unloaded itself by now. */
__attribute__((destructor(101))) static void destruct(void)
{
	if (is_way("destructor"))
		show_calls();
}

int main(void)
{
	use();
	return 0;
}
