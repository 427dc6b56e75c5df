/* The functions that only a loaded object's file names, since the loader maps no .symtab. */
#pragma once

#include "hook/object.h"

struct sg_file_part {
	const char *at;
	size_t size;
};

struct sg_object_file {
	const struct sg_object *object;
	int fd;
	uint64_t size;
	struct sg_file_part symbols, names; /* of .symtab, or else of .dynsym */
};

/*
 * False if no file can be found that has the object's segments, its build id and a symbol table.
 * Else the caller closes it.
 */
bool sg_object_file_open(struct sg_object_file *file, const struct sg_object *object);
void sg_object_file_close(struct sg_object_file *file);

/* Visits each function that the file defines and whose name starts with `prefix`. */
typedef void sg_file_function_fn(const struct sg_object_file *file, const ElfW(Sym) *symbol,
                                 const char *name, void *context);
void sg_object_file_each_function(const struct sg_object_file *file, const char *prefix,
                                  sg_file_function_fn *visit, void *context);

/*
 * The function's address, or NULL unless all of its code in memory is as in the file. A file with
 * no build id may be another build, and a debugger or another tool may have changed the code.
 */
void *sg_object_file_address(const struct sg_object_file *file, const ElfW(Sym) *symbol);
