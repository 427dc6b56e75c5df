/* Turns the names that people and schedulers use for GPUs into GPUs. docs/files.md lists them. */
#pragma once

#include "core/base/error.h"
#include "core/gpu/gpu.h"

/* Where names are looked up. */
struct sg_scope {
	const struct sg_gpus *gpus;

	/* These are a job's GPUs, so every kind of number counts positions in the list. */
	bool is_job;

	/* The node as its map recorded it, or NULL. Schedulers' indices refer to this. */
	const struct sg_gpus *inventory;

	/* `gpus` holds every MIG instance, so any other name for one is wrong. */
	bool is_complete;
};

enum sg_names_flag {
	SG_NAMES_SHARES = 1, /* a GPU may come more than once, as shares of it */
	SG_NAMES_SLURM = 2,  /* plain numbers count device files */
};

/*
 * Appends the GPUs that `list` names to the empty `gpus`, in order. They must be of one vendor.
 * `shares`, unless NULL, gets the most times that one GPU was named.
 */
bool sg_names_resolve(const struct sg_scope *scope, const char *list, unsigned flags,
                      struct sg_gpus *gpus, int *shares, struct sg_error *error);

/* Whether the whole list, or an entry of a visibility list, is a way to say "no GPU". */
bool sg_names_mean_none(const char *list);

/* Splits opencl:PLATFORM:N. */
bool sg_names_split_opencl(const char *name, char platform[SG_ID_SIZE], int *device);
