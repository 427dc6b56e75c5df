/* Whether other users can reach a file, as its mode tells. Root could not learn that by trying. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Whom the question is about: anybody at all, or also the members of a file's group. */
enum sg_audience { SG_EVERYONE = S_IRWXO, SG_GROUP_OR_EVERYONE = S_IRWXG | S_IRWXO };

/*
 * Finds what keeps them from reading the file, which need not exist: the file itself, or the
 * nearest directory above it that they cannot enter. False if nothing does.
 */
bool sg_find_closed(const char *path, enum sg_audience audience, char closed[PATH_MAX]);
