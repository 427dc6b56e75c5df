/* Leaves only the job's processes in NVML's lists. */
#pragma once

/* What NVML gets in place of ioctl, and NULL for any other name. */
void *sg_nvml_processes_import(const char *name);
