/* A preload under which the real-time clock is ahead by the seconds in the file $CLOCK_FILE. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);
	FILE *file = clock == CLOCK_REALTIME ? fopen(getenv("CLOCK_FILE") ?: "", "re") : NULL;
	char seconds[32];

	if (!file)
		return result;
	if (fgets(seconds, sizeof seconds, file))
		time->tv_sec += strtol(seconds, NULL, 10);
	fclose(file);
	return result;
}
