/* Python's wheels: zip archives from anywhere, so what is unpacked has limits. */
#pragma once

#include "core/base/error.h"

/* Whether it is a regular file that is named as a wheel, or a zip archive with a wheel's files. */
bool sg_is_wheel(const char *path);

/* Lays it out as pip would in an environment at `prefix`. Errors do not name the wheel. */
bool sg_wheel_unpack(const char *path, const char *prefix, struct sg_error *error);

/* False if the platforms in the file's name keep pip from installing it here. */
bool sg_wheel_suits_platform(const char *path, struct sg_error *error);
