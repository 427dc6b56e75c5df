/* Names a process in a way that outlasts pid reuse and holds across pid namespaces. */
#ifndef SG_BASE_PROCESS_H
#define SG_BASE_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SG_BOOT_ID_SIZE 40

/* Valid within one boot. A pid of 0 names nobody. */
struct sg_process {
	uint64_t pid, pid_namespace, start_ticks;
};

struct sg_process sg_process_self(void);

/* A zombie is not alive. */
bool sg_process_is_alive(const struct sg_process *process);

/* A process of another pid namespace is looked for among all. This keeps that list. */
struct sg_process_list {
	bool is_lenient; /* one whose namespace is hidden from us counts, if it started then */
	struct sg_process *at;
	size_t count;
	uint64_t ticks;
};

/* For a program with one thread that asks about many. It starts as zeros, and NULL ends it. */
void sg_process_keep_process_list(struct sg_process_list *process_list);

/* "" if /proc does not tell. */
void sg_boot_id(char id[SG_BOOT_ID_SIZE]);

#endif
