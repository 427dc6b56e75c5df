/* Values for jansson from what the kernel, a driver or a job has written. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* null for NULL and "". Bytes that are not UTF-8 become '?'. */
json_t *sg_json_text(const char *text);

/* To the millisecond. */
json_t *sg_json_seconds(uint64_t ns);

/* Stops at the largest that JSON's readers take. */
json_t *sg_json_count(uint64_t value);

/* Gives the value to the object. */
void sg_json_put(json_t *object, const char *key, json_t *value);

/* One line with its newline, for the caller to free. */
char *sg_json_line(const json_t *value);

/* Prints that line on standard output. */
void sg_json_print(const json_t *value);

/* The member's text, or "". */
const char *sg_json_member_text(const json_t *object, const char *key);

/* The member's number, or 0. */
double sg_json_member_number(const json_t *object, const char *key);
