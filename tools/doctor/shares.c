/* Whether this node lets several jobs have a card at once. */
#include <string.h>
#include <unistd.h>

#include "condor/cards.h"
#include "core/base/system.h"
#include "slurm/gres_conf.h"
#include "state.h"

static const char *shared_by_map(const struct sg_doctor_state *doctor, const struct sg_gpu *gpu)
{
	struct sg_site site = {.gpus = doctor->node};
	struct sg_error unused;
	int count = 0;

	if (sg_map_load(&site.map, sg_map_path(environ), &unused)) {
		for (const struct sg_map_slot *slot = site.map.slots; slot; slot = slot->hh.next) {
			SG_AUTO_GPUS struct sg_gpus gpus = {0};

			count += sg_site_slot_gpus(&site, slot, &gpus, &unused) &&
			         sg_gpus_find(&gpus, gpu->id);
		}
	}
	sg_map_free(&site.map);
	return count > 1 ? sg_phrase("%d slots of %s have it", count, sg_map_path(environ)) : NULL;
}

/* Without a count, either flag means 2. */
static const char *shared_by_htcondor(const struct sg_doctor_state *doctor,
                                      const struct sg_gpu *gpu)
{
	const char *command = sg_htcondor_inventory_command();
	const char *flag = strstr(command, " -divide") ?: strstr(command, " -repeat");
	const char *only = sg_skip_prefix(strstr(command, " -share ") ?: "", " -share ");
	uint64_t count = 2;

	if (!flag ||
	    (only && !sg_cards_is_listed(&(struct sg_node){.all = doctor->node}, gpu,
	                                 sg_phrase("%.*s", (int)strcspn(only, " "), only))))
		return NULL;
	flag += strlen(" -divide");
	if (sg_is_digit(*(flag += strspn(flag, " \t"))))
		sg_scan_number(flag, &count);
	return count > 1 ? sg_phrase("HTCondor finds GPUs with: %s", command) : NULL;
}

static const char *shared_by_slurm(const struct sg_doctor_state *doctor, const struct sg_gpu *gpu)
{
	struct sg_gres_conf conf = {0};
	char file[SG_DEVICE_FILE_SIZE];

	sg_gres_conf_load_own(&conf, &doctor->node);
	sg_gpu_device_file(gpu, file);
	for (int i = 0; i < conf.count; i++)
		if (conf.gpus[i].shards > 1 && strcmp(conf.gpus[i].file, file) == 0)
			return sg_phrase("Slurm has %d shards on it", conf.gpus[i].shards);
	return NULL;
}

const char *sg_doctor_why_shared(const struct sg_doctor_state *doctor, const struct sg_gpu *gpu)
{
	if (doctor->setup.marker.slot.turn_ppm)
		return "this job has a share of it";
	return shared_by_map(doctor, gpu) ?: shared_by_htcondor(doctor, gpu) ?: shared_by_slurm(doctor, gpu);
}
