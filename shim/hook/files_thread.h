/*
 * A thread with a table of descriptors of its own. A program may close or dup2 any number at any
 * moment, so a descriptor that we open behind its back could become its file, which we would close.
 */
#pragma once

/*
 * Calls the function there, and waits. It has no standard streams, so it must not print. The
 * thread starts when needed and ends when idle; if it cannot start, the call is made here.
 */
void sg_files_thread_call(void (*function)(void *), void *argument);
