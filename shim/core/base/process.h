/* Names a process in a way that outlasts pid reuse and holds across pid namespaces. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SG_BOOT_ID_SIZE 40

/* Valid within one boot. A pid of 0 names nobody, and nor does a mix of two processes' fields. */
struct sg_process {
	_Atomic uint64_t pid, pid_namespace, start_ticks;
};

/* A process in the same pid namespace, or with 0 this one. */
struct sg_process sg_process_of(int pid);

static inline struct sg_process sg_process_self(void)
{
	return sg_process_of(0);
}

/* Its pid as this process would see it, or 0 if it is gone or a zombie. */
int sg_process_find(const struct sg_process *process);

static inline bool sg_process_is_alive(const struct sg_process *process)
{
	return sg_process_find(process) != 0;
}

/* Puts the process in the place of one that is gone, unless it has one or all are alive. */
void sg_process_keep(struct sg_process *places, size_t count, struct sg_process process);

/* All processes in /proc. One in another pid namespace can only be found by a search of these. */
struct sg_process_list {
	/* Another user's process hides its namespace; match it by its start alone. */
	bool is_lenient;
	struct sg_process *at;
	size_t count;
	uint64_t ticks; /* when the list was made */
};

/*
 * While this points to a list, sg_process_is_alive reads /proc into it once, and not for each
 * question. The list starts empty, and its owner frees it. Only for a program with one thread.
 */
extern struct sg_process_list *sg_process_cache;

/* "" if /proc does not tell. */
void sg_boot_id(char id[SG_BOOT_ID_SIZE]);
