/* The line with which `run` can end a job. */
#include <string.h>

#include "core/base/text.h"
#include "records/period.h"
#include "records/record.h"
#include "util/cli.h"
#include "util/json.h"

struct summary {
	size_t given, used, measured;
	double busy_seconds, shares;
	bool is_backfill;
	double peak_bytes, cap_bytes; /* of the GPU that came nearest its cap, or held the most */
};

static void add_gpu(struct summary *summary, const json_t *gpu)
{
	double peak = sg_json_member_number(gpu, "peak_memory_bytes");
	double cap = sg_json_member_number(gpu, "memory_limit_bytes");

	summary->given++;
	summary->is_backfill = strcmp(sg_json_member_text(gpu, "class"), "backfill") == 0;
	summary->used += peak > 0 || strcmp(sg_json_member_text(gpu, "method"), "unused") != 0;
	summary->measured += json_is_number(json_object_get(gpu, "gpu_seconds"));
	summary->busy_seconds += sg_json_member_number(gpu, "gpu_seconds");
	summary->shares += sg_json_member_number(gpu, "share");
	if (cap > 0 && summary->cap_bytes > 0
	            ? peak / cap > summary->peak_bytes / summary->cap_bytes
	            : peak >= summary->peak_bytes) {
		summary->peak_bytes = peak;
		summary->cap_bytes = cap;
	}
}

static void describe_use(struct sg_buffer *out, const struct summary *summary, double wall)
{
	double use = wall > 0 ? summary->busy_seconds / wall / (double)summary->given : 0;
	double share = summary->shares / (double)summary->given;

	if (summary->measured < summary->given)
		sg_buffer_add(out, ", average use not measured");
	else
		sg_buffer_add(out, ", average use %.0f%%", 100 * (use < 1 ? use : 1));
	if (summary->is_backfill)
		sg_buffer_add(out, " as backfill");
	else if (share < 1)
		sg_buffer_add(out, " with a share of %.0f%%", 100 * share);
	sg_buffer_add(out, ", peak memory %.0f", summary->peak_bytes / SG_MIB);
	if (summary->cap_bytes > 0)
		sg_buffer_add(out, " of %.0f MiB", summary->cap_bytes / SG_MIB);
	else
		sg_buffer_add(out, " MiB");
}

char *sg_record_summary(const json_t *record)
{
	const json_t *gpus = json_object_get(record, "gpus");
	double wall = sg_json_member_number(record, "wall_seconds");
	double refused = sg_json_member_number(record, "refused_allocations");
	struct summary summary = {0};
	struct sg_buffer out = {0};
	char duration[SG_TIME_SIZE];

	for (size_t i = 0; i < json_array_size(gpus); i++)
		add_gpu(&summary, json_array_get(gpus, i));
	sg_duration_format(wall, duration);
	sg_buffer_add(&out, "job %s ", sg_json_member_text(record, "job"));
	if (summary.given) {
		sg_buffer_add(&out, "used %zu of %zu GPU%s in %s", summary.used, summary.given,
		              summary.given == 1 ? "" : "s", duration);
		describe_use(&out, &summary, wall);
	} else {
		sg_buffer_add(&out, "had no GPU in %s", duration);
	}
	if (refused > 0)
		sg_buffer_add(&out, ", %.0f allocation%s refused", refused,
		              refused == 1 ? "" : "s");
	if (json_is_true(json_object_get(record, "degraded")))
		sg_buffer_add(&out, "; these figures may lack something");

	char *line = sg_or_die(sg_buffer_take(&out));

	sg_make_printable(line);
	return line;
}
