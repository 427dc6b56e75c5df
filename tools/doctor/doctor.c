/* slotgpu doctor: why programs see no GPU here, and what to do about it. */
#include <stdlib.h>

#include "core/base/system.h"
#include "state.h"
#include "util/cli.h"

static void check_vendors(struct sg_doctor_state *doctor)
{
	SG_EACH_VENDOR(vendor)
		if (sg_doctor_vendors[vendor]->check)
			sg_doctor_vendors[vendor]->check(doctor);
}

static void check_here(struct sg_diagnosis *out)
{
	static void (*const checks[])(struct sg_doctor_state *) = {
		sg_check_drivers,   sg_check_device_files, sg_check_site,     sg_check_slot,
		sg_check_variables, sg_check_libraries,    check_vendors,     sg_check_opencl,
		sg_check_runtimes,  sg_check_hooks,        sg_check_htcondor, sg_check_slurm};
	SG_AUTO_FREE struct sg_doctor_state *doctor = sg_or_die(calloc(1, sizeof *doctor));

	doctor->out = out;
	sg_doctor_begin(doctor);
	for (size_t i = 0; i < SG_COUNT(checks); i++)
		checks[i](doctor);
	if (!doctor->node.count && !json_array_size(out->findings))
		json_array_clear(out->layers);
	out->all_clear = doctor->node.count ? "no fault found" : "this node has no GPU";
	sg_doctor_free(doctor);
}

static int doctor(int argc, char **argv)
{
	const char *image = NULL, *job = NULL;
	bool as_json = false;
	const struct sg_option options[] = {{"json", .flag = &as_json},
	                                    {"image", .text = &image},
	                                    {"job", .text = &job},
	                                    {"probe", .key = 'p', .has_arg = required_argument},
	                                    {0}};
	struct sg_diagnosis diagnosis;

	if (sg_next_option(argc, argv, options) == 'p')
		sg_runtime_query_serve(optarg);
	if (optind < argc)
		sg_usage_error(
			"doctor takes no argument, but got '%s'; use --image DIR or --job ID, "
			"or `slotgpu inspect` for a program",
			argv[optind]);
	if ((image && !*image) || (job && !*job))
		sg_usage_error("--image and --job need a value that is not empty");
	sg_diagnosis_begin(&diagnosis);
	if ((job && !sg_check_past_job(&diagnosis, job)) ||
	    (image && !sg_check_image(&diagnosis, image)))
		return SG_EXIT_FAILURE;
	if (!job && !image)
		check_here(&diagnosis);
	return sg_diagnosis_finish(&diagnosis, as_json);
}

SG_COMMAND(doctor_command) = {
	.name = "doctor",
	.summary = "say why programs see no GPU, and how to fix it",
	.help = "usage: slotgpu doctor [--json] [--image DIR] [--job ID]\n"
		"Shows which GPUs survive each layer, from the kernel's driver to each runtime, and\n"
		"gives each finding with its evidence and a fix. Run it where the trouble is: on the\n"
		"node, inside the job or inside the container. It changes nothing.\n"
		"\n"
		"  --image DIR  check an unpacked container image against this node instead\n"
		"  --job ID     explain a job from its record instead; it may have ended\n"
		"  --json       print one JSON object\n"
		"\n"
		"Exits with 1 if there is a finding, and with 0 if all is well or there is no GPU.\n"
		"\n"
		"Example: slotgpu run --slot slot1 -- slotgpu doctor\n",
	.run = doctor,
};
