#include "records/job_ad.h"

#include <math.h>
#include <string.h>

#include "core/base/system.h"
#include "core/gpu/limits.h"
#include "util/json.h"

void sg_job_ad_add_gpu(struct sg_job_ad *ad, double wall_seconds, double gpu_seconds,
                       double peak_bytes)
{
	ad->is_measured &= !isnan(gpu_seconds);
	ad->seconds += isnan(gpu_seconds) ? 0 : gpu_seconds;
	ad->average = wall_seconds > 0 ? ad->seconds / wall_seconds : 0;
	ad->peak_mib = sg_max(ad->peak_mib, sg_round_up((uint64_t)peak_bytes, SG_MIB) / SG_MIB);
}

struct sg_job_ad sg_job_ad_from_record(const json_t *record)
{
	const json_t *gpus = json_object_get(record, "gpus");
	struct sg_job_ad ad = SG_EMPTY_JOB_AD;

	for (size_t i = 0; i < json_array_size(gpus); i++) {
		const json_t *gpu = json_array_get(gpus, i);
		const json_t *seconds = json_object_get(gpu, "gpu_seconds");
		double idle = sg_json_member_number(gpu, "idle_seconds");
		double parked = sg_json_member_number(gpu, "parked_seconds");

		sg_job_ad_add_gpu(&ad, sg_json_member_number(record, "wall_seconds"),
		                  json_is_number(seconds) ? json_number_value(seconds) : NAN,
		                  sg_json_member_number(gpu, "peak_memory_bytes"));
		ad.share += sg_json_member_number(gpu, "share");
		ad.cap_mib = sg_max(ad.cap_mib, (uint64_t)json_integer_value(json_object_get(
							gpu, "memory_limit_bytes")) /
		                                        SG_MIB);
		ad.is_backfill = strcmp(sg_json_member_text(gpu, "class"), "backfill") == 0;
		ad.idle_seconds = i && ad.idle_seconds < idle ? ad.idle_seconds : idle;
		ad.paused_seconds = sg_json_member_number(gpu, "paused_seconds");
		ad.parked_seconds = ad.parked_seconds > parked ? ad.parked_seconds : parked;
	}
	return ad;
}
