/* This process's place in its job. */
#pragma once

#include "core/setup/marker.h"

/* A setuid program ignores our variables. Ask only before acting on them, as it costs an import. */
bool sg_is_privileged(void);

/* Whether this is the slotgpu command, which reads jobs or starts them, and is not one itself. */
bool sg_is_command(void);

/* Sets up a new job, or joins the marker's. Returns whether the process is then in a job. */
bool sg_job_enter(const struct sg_env_changes *changes);

/* The marker's text, or NULL outside a job. */
const char *sg_job_marker_text(void);

/* Whether there is a job whose policy wants the vendors' libraries hooked. */
bool sg_job_is_on(void);

/* Whether this process's exit goes in the ledger: it is the job's first, or has used a GPU. */
bool sg_job_needs_exit_time(void);

/* The job's slot and policy. Only for wrappers, which exist only inside a job. */
const struct sg_marker *sg_job(void);

/* False under `mode = observe`, where the program must see no change. */
bool sg_job_enforces(void);

/* For messages: the slot's name, or "this job". */
const char *sg_job_title(void);
