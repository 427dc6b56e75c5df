/*
 * Finds the device ordinals among a call's arguments. A call's shape has a letter for each:
 *
 *   .  no ordinal
 *   d  an ordinal that the call asks about
 *   s  an ordinal that the call selects
 *   h  an ordinal that the call turns into a handle: a selection, or a step of an enumeration
 *   c  an ordinal or a negative number for the CPU, which the call may ignore
 *   l  a location, by value, which the call may ignore
 *   v  'c' in an API's older releases, and 'l' where it takes locations
 *   L  a pointer to a location
 *   P  a pointer to allocation or pool properties
 *   M  a pointer to the parameters of a 3D peer copy
 *   N  an array of ordinals, whose length is the next argument
 *   A  an array of access descriptors, whose length is the next argument
 *   B  an array of locations, whose length is two arguments later
 */
#ifndef SG_JOB_VIEW_ORDINALS_H
#define SG_JOB_VIEW_ORDINALS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the argument at `word` holds an ordinal that is not below `count`, and which. */
bool sg_ordinals_find_out_of_range(char letter, const uintptr_t *word, int count,
                                   int *out_of_range);

#endif
