/* The second layer: which device files this process may open. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "container.h"
#include "core/base/system.h"
#include "state.h"

#define UVM "/dev/nvidia-uvm"

/* A vendor's files that fail for one reason. */
struct files {
	const char *paths; /* with commas between them; NULL while there is none */
	const char *first;
	bool hits_wanted, hits_control, hits_named;
};

struct counters {
	enum sg_vendor vendor;
	struct files missing, denied, forbidden;
	int open_count;
};

/* access() asks the device cgroup too, and unlike open() does not wake the card or wait for it. */
static struct files *try_file(struct counters *counters, const char *path)
{
	if (!*path || access(path, R_OK | W_OK) == 0)
		return NULL;

	struct files *files = errno == EPERM    ? &counters->denied
	                      : errno == EACCES ? &counters->forbidden
	                                        : &counters->missing;

	if (!strstr(sg_phrase("%s,", files->paths ?: ""), sg_phrase("%s,", path)))
		files->paths = sg_phrase_join(files->paths ?: "", ",", path);
	files->first = files->first ?: sg_phrase("%s", path);
	return files;
}

static bool try_control(struct counters *counters, const char *path, bool is_wanted)
{
	struct files *files = try_file(counters, path);

	if (files) {
		files->hits_control = true;
		files->hits_wanted |= is_wanted;
	}
	return !files;
}

static bool is_in_map(const struct sg_gpu *gpu)
{
	struct sg_map map = {0};
	struct sg_error unused;
	bool is_there = sg_map_load(&map, sg_map_path(environ), &unused) &&
	                sg_gpus_find(&map.inventory, gpu->id);

	sg_map_free(&map);
	return is_there;
}

static void try_gpus(struct sg_doctor_state *doctor, struct counters *counters,
                     struct sg_gpus *open)
{
	char path[SG_DEVICE_FILE_SIZE];

	SG_EACH_GPU(gpu, &doctor->node) {
		if (gpu->vendor != counters->vendor)
			continue;
		sg_gpu_device_file(gpu, path);

		/* The files of other jobs' GPUs are no concern of a confined one. */
		bool is_wanted = sg_doctor_wants(doctor, gpu);
		struct counters others = {0};
		struct files *files =
			try_file(doctor->is_confined && !is_wanted ? &others : counters, path);

		if (!files) {
			sg_gpus_append(open, gpu);
			counters->open_count += is_wanted;
		} else if (is_wanted) {
			files->hits_wanted = true;
			files->hits_named |=
				doctor->has_slot || (files == &counters->missing && is_in_map(gpu));
		}
	}
}

/* ---- Findings ---- */

static const char *spaced(const char *paths)
{
	char *copy = (char *)sg_phrase("%s", paths);

	for (char *comma = copy; (comma = strchr(comma, ','));)
		*comma = ' ';
	return copy;
}

/* Hiding some of the cards is how a scheduler or a container gives a job its own. */
static bool is_deliberate(const struct counters *counters, const struct files *files)
{
	return !files->hits_control && !files->hits_named &&
	       (counters->open_count || !files->hits_wanted);
}

static enum sg_weight weigh(const struct files *files)
{
	return files->hits_wanted ? SG_FAULT : SG_NOTE;
}

static const char *files_to_pass(const struct sg_doctor_state *doctor,
                                 const struct counters *counters)
{
	const char *paths = "/dev/kfd";
	char path[SG_DEVICE_FILE_SIZE];

	if (counters->open_count && !counters->missing.hits_control)
		return counters->missing.paths;
	SG_EACH_GPU(gpu, &doctor->node) {
		sg_gpu_device_file(gpu, path);
		if (gpu->vendor == SG_AMD &&
		    (sg_doctor_wants(doctor, gpu) || !counters->missing.hits_wanted))
			paths = sg_phrase_join(paths, ",", path);
	}
	return paths;
}

static void report_not_passed(struct sg_doctor_state *doctor, const struct counters *counters)
{
	const char *title = sg_vendor_titles[counters->vendor];
	bool is_meant = is_deliberate(counters, &counters->missing);
	json_t *finding = sg_diagnose(
		doctor->out, is_meant ? SG_NOTE : weigh(&counters->missing), "device-not-passed",
		"the kernel has %s GPUs whose device files were not passed into this container",
		title);

	sg_evidence(finding, "missing here: %s", spaced(counters->missing.paths));
	if (sg_container_prefix() && counters->missing.hits_control)
		sg_evidence(
			finding,
			"--contain and --containall make a /dev without them, unless %s is given",
			counters->vendor == SG_AMD ? "--rocm" : "--nv");
	if (counters->vendor == SG_AMD)
		sg_fix_by_binding(finding, files_to_pass(doctor, counters));
	else if (counters->missing.hits_control)
		sg_fix_by_passing_nvidia(finding);
	else
		sg_fix_by_binding(finding, counters->missing.paths);
	sg_fix(finding,
	       "# In a job, `slotgpu run -- apptainer ...` passes just the slot's files by itself.");
}

static void report_missing(struct sg_doctor_state *doctor, const struct counters *counters)
{
	/* The libraries would have made NVIDIA's files; without them, that is the finding. */
	if (counters->vendor == SG_NVIDIA && !doctor->plain.statuses[SG_API_CUDA].library[0])
		return;

	json_t *finding = sg_diagnose(doctor->out, weigh(&counters->missing), "device-missing",
	                              "the kernel has %s GPUs whose device files do not exist",
	                              sg_vendor_titles[counters->vendor]);

	sg_evidence(finding, "missing: %s", spaced(counters->missing.paths));
	sg_fix(finding, "# On the node:");
	sg_fix(finding, "%s",
	       counters->vendor == SG_NVIDIA
	               ? "sudo nvidia-smi -L  # as root, it makes the files"
	               : "sudo udevadm trigger --action=add --subsystem-match=kfd --subsystem-match=drm");
}

static void report_denied(struct sg_doctor_state *doctor, const struct counters *counters)
{
	bool is_meant = is_deliberate(counters, &counters->denied);

	if (is_meant && doctor->is_job)
		return;

	json_t *finding =
		sg_diagnose(doctor->out, is_meant ? SG_NOTE : weigh(&counters->denied),
	                    "device-denied", "a device cgroup keeps this process from %s GPUs",
	                    sg_vendor_titles[counters->vendor]);

	sg_evidence(finding, "%s: %s", strerror(EPERM), spaced(counters->denied.paths));
	sg_fix(finding,
	       "# A scheduler opens only the GPUs that a job asks for: request_gpus = 1 in HTCondor,");
	sg_fix(finding,
	       "# --gpus=1 in Slurm. If the job did ask, compare its cgroup with what it was assigned.");
	sg_fix(finding, "cat /proc/self/cgroup; env | grep -E 'AssignedGPUs|SLURM_.*GPUS'");
}

static void fix_permissions(json_t *finding, const struct files *files)
{
	const struct passwd *user = getpwuid(geteuid());
	const char *name = user ? sg_phrase("%s", user->pw_name) : sg_phrase("%u", geteuid());
	struct stat status = {0};
	bool is_known = stat(files->first, &status) == 0;
	const struct group *group = is_known ? getgrgid(status.st_gid) : NULL;

	if (is_known)
		sg_evidence(finding, "%s has mode %03o and the group %s; this is the user %s",
		            files->first, status.st_mode & 0777,
		            group ? group->gr_name : sg_phrase("%u", status.st_gid), name);
	if (group && status.st_gid && (status.st_mode & 060) == 060 &&
	    !sg_skip_prefix(group->gr_name, "no")) {
		sg_fix(finding, "# On the node. It holds from the user's next login or job.");
		sg_fix(finding, "sudo usermod -aG %s %s", sg_phrase_quoted(group->gr_name),
		       sg_phrase_quoted(name));
		return;
	}
	sg_fix(finding,
	       "# On the node. A udev rule, or NVreg_DeviceFileMode for NVIDIA, makes it last.");
	sg_fix(finding, "sudo chmod a+rx %s; sudo chmod a+rw %s", sg_phrase_directory(files->first),
	       spaced(files->paths));
}

static void report_forbidden(struct sg_doctor_state *doctor, const struct counters *counters)
{
	bool hides_all = counters->vendor == SG_AMD && counters->open_count;
	json_t *finding =
		sg_diagnose(doctor->out, hides_all ? SG_FAULT : weigh(&counters->forbidden),
	                    "device-permission", "this user may not open device files of %s GPUs",
	                    sg_vendor_titles[counters->vendor]);

	sg_evidence(finding, "%s: %s", strerror(EACCES), spaced(counters->forbidden.paths));
	if (hides_all)
		sg_evidence(finding, "after one such file, ROCm gives up on all GPUs");
	fix_permissions(finding, &counters->forbidden);
}

/* The file appears when CUDA first starts, so it is missed only after CUDA has failed. */
static void check_uvm(struct sg_doctor_state *doctor)
{
	const struct sg_query_status *cuda = &doctor->plain.statuses[SG_API_CUDA];

	if (!cuda->code || sg_nvidia_blames_library(cuda->code) || access(UVM, F_OK) == 0)
		return;

	json_t *finding = sg_diagnose(doctor->out, SG_FAULT, "nvidia-uvm-missing",
	                              "CUDA needs " UVM
	                              " and could not make it, though nvidia-smi works without");

	sg_evidence_of_query(finding, cuda);
	sg_evidence(finding, "the module nvidia_uvm is %sloaded",
	            access("/sys/module/nvidia_uvm", F_OK) == 0 ? "" : "not ");
	sg_fix(finding,
	       "# On the node, at every boot. A container has to be started again afterwards.");
	sg_fix(finding, "sudo nvidia-modprobe -u -c 0");
	doctor->is_explained[SG_API_CUDA] = true;
}

static void check_vendor(struct sg_doctor_state *doctor, enum sg_vendor vendor)
{
	bool is_wanted = sg_doctor_wants_any(doctor, &doctor->node, vendor);
	struct counters counters = {.vendor = vendor};
	struct sg_gpus open = {0};
	bool works =
		try_control(&counters, vendor == SG_AMD ? "/dev/kfd" : "/dev/nvidiactl", is_wanted);

	if (vendor == SG_NVIDIA && access(UVM, F_OK) == 0)
		works &= try_control(&counters, UVM, is_wanted);
	try_gpus(doctor, &counters, &open);
	works &= vendor != SG_AMD || !counters.forbidden.paths;
	SG_EACH_GPU(gpu, &open)
		if (works)
			sg_gpus_append(&doctor->open, gpu);
	sg_gpus_free(&open);
	if (!is_wanted)
		return;
	if (counters.missing.paths)
		(sg_container_has_own_dev() ? report_not_passed : report_missing)(doctor,
		                                                                  &counters);
	if (counters.denied.paths)
		report_denied(doctor, &counters);
	if (counters.forbidden.paths)
		report_forbidden(doctor, &counters);
	if (vendor == SG_NVIDIA && works && counters.open_count)
		check_uvm(doctor);
}

void sg_check_device_files(struct sg_doctor_state *doctor)
{
	struct sg_gpus in_order = {0};

	for (enum sg_vendor vendor = SG_NVIDIA; vendor <= SG_AMD; vendor++)
		if (sg_gpus_have_vendor(&doctor->node, vendor))
			check_vendor(doctor, vendor);
	SG_EACH_GPU(gpu, &doctor->node)
		if (gpu->vendor == SG_OPENCL || sg_gpus_find(&doctor->open, gpu->id))
			sg_gpus_append(&in_order, gpu);
	sg_gpus_free(&doctor->open);
	doctor->open = in_order;
	sg_diagnosis_add_layer(doctor->out, "device files", &doctor->open, "");
}
