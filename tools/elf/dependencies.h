/*
 * The files that glibc's loader would load for a program or a library, and what would stop it.
 * Nothing is run. Paths are as the program would see them, unless they are called host paths.
 *
 *	struct sg_closure closure = {.library_path = getenv("LD_LIBRARY_PATH")};
 *
 *	sg_closure_start(&closure, "./program", &error);   (optional)
 *	sg_closure_dlopen(&closure, "libamdhip64.so.6", NULL);
 *	... closure.objects, closure.problems ...
 *	sg_closure_free(&closure);
 */
#pragma once

#include "elf/linkage.h"
#include "elf/root.h"

/* Why the loader looks at a path. From SG_BY_RPATH on, in the order of its search. */
enum sg_reason {
	SG_BY_PATH, /* the name has a slash */
	SG_BY_INTERPRETER,
	SG_BY_RPATH,
	SG_BY_LIBRARY_PATH,
	SG_BY_RUNPATH,
	SG_BY_CACHE,
	SG_BY_CONFIGURATION, /* in an image with no cache: where ldconfig would find it */
	SG_BY_DEFAULT,
	SG_BY_FRAMEWORK, /* from struct sg_opener */
};

/* By enum sg_reason: "RPATH", "LD_LIBRARY_PATH", "ld.so.cache" and so on. */
extern const char *const sg_reason_words[];

struct sg_elf_object {
	char *path, *host_path; /* the second has its links resolved */
	char *origin;           /* what $ORIGIN is */
	enum sg_reason reason;
	const struct sg_elf_object *needed_by; /* the first that asked for it, or NULL */
	struct sg_strings names;               /* those that it was asked for by */
	struct sg_linkage linkage;
	dev_t device;
	ino_t inode;
};

enum sg_fitness {
	SG_FIT,
	SG_FOREIGN,   /* another class or machine: the loader goes on */
	SG_FORBIDDEN, /* no permission: the loader goes on */
	SG_BROKEN,    /* not a whole shared library: the loader gives up */
};

struct sg_candidate {
	char *path, *host_path;
	enum sg_reason reason;
	enum sg_fitness fitness;
	struct sg_error flaw; /* unless it is fit */
};

struct sg_candidates {
	struct sg_candidate *at;
	size_t count;
};

enum sg_problem_kind { SG_MISSING_LIBRARY, SG_BROKEN_LIBRARY, SG_MISSING_VERSION };

struct sg_problem {
	enum sg_problem_kind kind;
	const struct sg_elf_object *needed_by; /* NULL for a dlopen with no program */
	char *name;                            /* of the library or the version */
	const struct sg_elf_object *lacking;   /* the file without that version, else NULL */
	struct sg_error message;               /* all of that as a sentence */
};

/* The process that would dlopen a library, such as Python. */
struct sg_opener {
	const struct sg_elf_object *program; /* whose RPATH the library inherits, or NULL */

	/*
	 * The path of a copy that it loads first, or NULL. It is asked before the system's
	 * directories are searched, when "" says that it will take none from there, and again as a
	 * last resort.
	 */
	const char *(*find_loaded)(const void *context, const char *name, bool is_last_resort);
	const void *context;
};

/* Set `root`, `library_path` and `opener`, which must outlive it; the rest starts as zeros. */
struct sg_closure {
	struct sg_root root;
	const char *library_path; /* LD_LIBRARY_PATH, or NULL */
	struct sg_opener opener;  /* may be zeros */
	struct {
		struct sg_elf_object **at; /* in the order of loading */
		size_t count;
	} objects;
	struct {
		struct sg_problem *at;
		size_t count;
	} problems;
	const struct sg_elf_object *program; /* from sg_closure_start */
	struct sg_search *search;
};

/*
 * Loads a program or a library with all that it needs. Call it first or not at all: without it,
 * the closure is that of an x86-64 program with no RPATH. Fails only if that one file is unusable.
 */
bool sg_closure_start(struct sg_closure *closure, const char *path, struct sg_error *error);

/*
 * Loads a soname or a path as dlopen would in `caller`, or in the program if that is NULL. If the
 * file itself cannot be loaded, it adds a problem and returns NULL.
 */
const struct sg_elf_object *sg_closure_dlopen(struct sg_closure *closure, const char *name,
                                              const struct sg_elf_object *caller);

void sg_closure_free(struct sg_closure *closure);

#define SG_AUTO_CLOSURE __attribute__((cleanup(sg_closure_free)))

/* Every distinct file that a search by the program could reach, in order. */
struct sg_candidates sg_closure_candidates(struct sg_closure *closure, const char *name);

/* The one at which the loader stops, fit or broken, or NULL. It shadows those after it. */
const struct sg_candidate *sg_candidates_pick(const struct sg_candidates *candidates);
void sg_candidates_free(struct sg_candidates *candidates);

#define SG_AUTO_CANDIDATES __attribute__((cleanup(sg_candidates_free)))
