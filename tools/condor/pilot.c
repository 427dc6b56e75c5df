#include "condor/pilot.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/state/state.h"
#include "launch/launch.h"
#include "util/array.h"
#include "util/cli.h"

static int by_runtime_index(const void *a, const void *b)
{
	return ((const struct sg_gpu *)a)->runtime_index -
	       ((const struct sg_gpu *)b)->runtime_index;
}

static void add_visible(const struct sg_gpus *node, enum sg_vendor vendor, struct sg_gpus *gpus)
{
	SG_AUTO_GPUS struct sg_gpus open = {0};
	struct sg_variables own;
	struct sg_visible visible;

	SG_EACH_GPU(gpu, node)
		if (gpu->vendor == vendor && open.count < SG_MAX_GPUS && sg_gpu_can_open(gpu))
			sg_gpus_append(&open, gpu);
	if (!open.count)
		return;
	SG_SORT(&open, by_runtime_index);
	sg_visibility_own(environ, &(struct sg_variables){0}, &own);
	sg_visibility_resolve(&open, &own, SG_READ_RUNTIME, false, &visible);
	for (int i = 0; i < visible.program.count; i++) {
		const struct sg_gpu *gpu = &open.at[visible.program.at[i]];

		if (!sg_gpus_find(gpus, gpu->id))
			sg_gpus_append(gpus, gpu);
	}
}

static bool take_visible(struct sg_job_setup *setup, struct sg_error *error)
{
	struct sg_gpus *gpus = &setup->marker.slot.gpus;

	sg_site_free(&setup->site);
	if (!sg_policy_load(&setup->marker.policy, sg_policy_path(environ), NULL,
	                    &setup->has_policy_file, error) ||
	    !sg_site_load(&setup->site, sg_map_path(environ), NULL, error))
		return false;
	SG_EACH_VENDOR(vendor)
		if (!gpus->count)
			add_visible(&setup->site.gpus, vendor, gpus);
	return true;
}

/*
 * A payload's own fallback would be its scratch directory, which no other sees and none outlasts.
 */
static char *find_state_directory(void)
{
	char path[PATH_MAX];
	struct sg_error unused;

	for (enum sg_state_place place = 0; place < SG_STATE_PLACE_COUNT; place++)
		if (sg_state_path(place, environ, path) && sg_state_prepare(place, path, &unused) &&
		    access(path, W_OK | X_OK) == 0)
			return place == SG_STATE_NODE &&
			                       !sg_env_setting(environ, "SLOTGPU_STATE_DIR")
			               ? NULL
			               : sg_text("%s", path);
	return sg_text("$(LOCK)/slotgpu");
}

bool sg_pilot_find(struct sg_pilot *pilot, struct sg_error *error)
{
	static char *const no_variables[] = {NULL};
	struct sg_job_setup *setup = &pilot->setup;
	enum sg_job_setup_outcome outcome = sg_launch_plan(&(struct sg_settings){0}, setup);

	if (outcome == SG_REFUSED)
		return SG_FAIL(error, "%s", setup->marker.note);
	if (outcome == SG_NO_JOB && !take_visible(setup, error))
		return false;

	SG_AUTO_FREE char *text = sg_or_die(sg_marker_encode(&setup->marker, no_variables));

	pilot->marker = sg_text("%s", strchr(text, '=') + 1);
	pilot->state_directory = find_state_directory();
	return true;
}

void sg_pilot_free(struct sg_pilot *pilot)
{
	sg_job_setup_free(&pilot->setup);
	free(pilot->marker);
	free(pilot->state_directory);
}
