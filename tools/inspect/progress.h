/* One line on standard error, if that is a terminal, while large files are read. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The file is the `number`th of `count`. */
void sg_progress_begin(const char *path, uint64_t size, size_t number, size_t count);

/* Counts bytes that were read or passed over. */
void sg_progress_add(uint64_t bytes);

/* Wipes the line. */
void sg_progress_end(void);
