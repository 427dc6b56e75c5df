/* The shim's only output: single lines on standard error. */
#pragma once

#include <stdbool.h>

/* Writes "slotgpu: TEXT". Keeps errno, and a closed pipe raises no signal. */
void sg_message_print(const char *text);

/* True the first time that this process asks about `topic`, so that each thing is said once. */
bool sg_message_is_new(const char *topic);
