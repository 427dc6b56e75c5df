/* Runs Slurm's own commands, which suit every release where its library would not. */
#pragma once

/*
 * Returns the command's standard output and error, with times in seconds since 1970, for the caller
 * to free. `*status` is 0 if it succeeded. It is given a few seconds, and none of a job's settings.
 */
char *sg_slurm_call(const char *const *argv, int *status);

#define SG_SLURM_CALL(status, ...) sg_slurm_call((const char *const[]){__VA_ARGS__, NULL}, status)
