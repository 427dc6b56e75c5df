#include "job_ad.h"

#include "core/base/system.h"
#include "core/config/limits.h"

struct sg_job_ad sg_job_ad_from_record(const json_t *record)
{
	double wall = json_number_value(json_object_get(record, "wall_seconds"));
	const json_t *gpus = json_object_get(record, "gpus");
	struct sg_job_ad ad = {.is_measured = true};

	for (size_t i = 0; i < json_array_size(gpus); i++) {
		const json_t *gpu = json_array_get(gpus, i);
		const json_t *seconds = json_object_get(gpu, "gpu_seconds");
		json_int_t peak = json_integer_value(json_object_get(gpu, "peak_memory_bytes"));

		ad.is_measured &= json_is_number(seconds);
		ad.seconds += json_number_value(seconds);
		ad.peak_mib = sg_max(ad.peak_mib, sg_round_up((uint64_t)peak, SG_MIB) / SG_MIB);
	}
	ad.average = wall > 0 ? ad.seconds / wall : 0;
	return ad;
}
