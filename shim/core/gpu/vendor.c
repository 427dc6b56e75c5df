#include "core/gpu/vendor.h"

#include "core/gpu/amd.h"

#define NAME(constant, name) name,
const char sg_variable_names[SG_VARIABLE_COUNT][24] = {SG_VARIABLES(NAME)};

/* A slot of such devices obeys the variables that AMD's OpenCL does. */
static const struct sg_vendor_row opencl_vendor = {
	.marker_number = 2,
	.word = "opencl",
	.title = "OpenCL",
	.driver_variable = SG_ROCR_VISIBLE,
	.driver_dialect = SG_LIKE_ROCR,
	.choose_variables = sg_amd_choose_variables,
	.traced_prefixes = {"libOpenCL", "libpocl", "libRusticl", "libigdrcl"},
};

#define ADDRESS(constant, name) [constant] = &sg_##name##_vendor,

/* As a static array, this would cost every process a relocation for each row. */
const struct sg_vendor_row *sg_vendor(enum sg_vendor vendor)
{
	const struct sg_vendor_row *rows[] = {SG_VENDORS(ADDRESS) & opencl_vendor};

	return rows[vendor];
}
