/* What `doctor` knows of containers, and of Apptainer's options --rocm and --nv. */
#pragma once

#include "core/gpu/container.h"
#include "diagnosis.h"
#include "util/array.h"

/* Where those options put the host's libraries. It ends up on LD_LIBRARY_PATH. */
#define SG_BOUND_LIBRARIES "/.singularity.d/libs"

/* "APPTAINER" or "SINGULARITY", the start of its variables' names, inside that; else NULL. */
const char *sg_container_prefix(void);

/* Adds the lines that set a container's LD_LIBRARY_PATH from outside it. */
void sg_fix_by_setting_container_path(json_t *finding, const char *library_path);

/* Adds the lines that bring those paths, with commas between them, into a container. */
void sg_fix_by_binding(json_t *finding, const char *paths);

/* Adds the lines that bring NVIDIA's libraries and device files into a container. */
void sg_fix_by_passing_nvidia(json_t *finding);

/*
 * Adds the lines that bring the host's ROCm, with all that it needs but glibc, into Apptainer, and
 * put it before the container's `library_path`.
 */
void sg_fix_by_lending_rocm(json_t *finding, const char *library_path);

/* The file that lists what the installed Apptainer binds for "nv" or "rocm", or NULL. */
const char *sg_container_library_list(const char *flag);

/* The libraries in such a file, such as "libdrm.so". The caller frees them. */
struct sg_strings sg_container_listed_libraries(const char *path);
