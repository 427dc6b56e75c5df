/* The second layer: which device files this process may open. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "container.h"
#include "state.h"

/* A vendor's files that fail for one reason. */
struct failed_files {
	const char *paths; /* with commas between them; NULL while there is none */
	const char *first;
	bool has_wanted;  /* a GPU that matters here is among them, or needs one of them */
	bool has_control; /* one of them serves all of the vendor's cards */
	bool has_named;   /* the slot or the map names one of their GPUs */
};

/* What came of trying all of a vendor's files. */
struct tried_files {
	enum sg_vendor vendor;
	struct failed_files missing, denied, forbidden;
	int open_count;
};

/* access() asks the device cgroup too, and unlike open() does not wake the card or wait for it. */
static struct failed_files *try_file(struct tried_files *tried, const char *path)
{
	if (!*path || access(path, R_OK | W_OK) == 0)
		return NULL;

	struct failed_files *files = errno == EPERM    ? &tried->denied
	                             : errno == EACCES ? &tried->forbidden
	                                               : &tried->missing;

	if (!strstr(sg_phrase("%s,", files->paths ?: ""), sg_phrase("%s,", path)))
		files->paths = sg_phrase_join(files->paths ?: "", ",", path);
	files->first = files->first ?: sg_phrase("%s", path);
	return files;
}

static bool try_control(struct tried_files *tried, const char *path, bool is_wanted)
{
	struct failed_files *files = try_file(tried, path);

	if (files) {
		files->has_control = true;
		files->has_wanted |= is_wanted;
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

static void try_gpus(struct sg_doctor_state *doctor, struct tried_files *tried,
                     struct sg_gpus *open)
{
	char path[SG_DEVICE_FILE_SIZE];

	SG_EACH_GPU(gpu, &doctor->node) {
		if (gpu->vendor != tried->vendor)
			continue;
		sg_gpu_device_file(gpu, path);

		/* The files of other jobs' GPUs are no concern of a confined one. */
		bool is_wanted = sg_doctor_wants(doctor, gpu);
		struct tried_files others = {0};
		struct failed_files *files =
			try_file(doctor->is_confined && !is_wanted ? &others : tried, path);

		if (!files) {
			sg_gpus_append(open, gpu);
			tried->open_count += is_wanted;
		} else if (is_wanted) {
			files->has_wanted = true;
			files->has_named |=
				doctor->has_slot || (files == &tried->missing && is_in_map(gpu));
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
static bool is_deliberate(const struct tried_files *tried, const struct failed_files *files)
{
	return !files->has_control && !files->has_named &&
	       (tried->open_count || !files->has_wanted);
}

static enum sg_weight weigh(const struct failed_files *files)
{
	return files->has_wanted ? SG_FAULT : SG_NOTE;
}

static const char *files_to_pass(const struct sg_doctor_state *doctor,
                                 const struct tried_files *tried)
{
	const char *paths = sg_vendor(tried->vendor)->shared_files[0];
	char path[SG_DEVICE_FILE_SIZE];

	if (tried->open_count && !tried->missing.has_control)
		return tried->missing.paths;
	SG_EACH_GPU(gpu, &doctor->node) {
		sg_gpu_device_file(gpu, path);
		if (gpu->vendor == tried->vendor &&
		    (sg_doctor_wants(doctor, gpu) || !tried->missing.has_wanted))
			paths = sg_phrase_join(paths, ",", path);
	}
	return paths;
}

static void report_not_passed(struct sg_doctor_state *doctor, const struct tried_files *tried)
{
	const char *title = sg_vendor(tried->vendor)->title;
	const char *flag = sg_doctor_vendors[tried->vendor]->container_flag;
	bool is_meant = is_deliberate(tried, &tried->missing);
	json_t *finding = sg_diagnose(
		doctor->out, is_meant ? SG_NOTE : weigh(&tried->missing), "device-not-passed",
		"the kernel has %s GPUs whose device files were not passed into this container",
		title);

	sg_evidence(finding, "missing here: %s", spaced(tried->missing.paths));
	if (flag && sg_container_prefix() && tried->missing.has_control)
		sg_evidence(
			finding,
			"--contain and --containall make a /dev without them, unless --%s is given",
			flag);
	if (tried->vendor == SG_AMD)
		sg_fix_by_binding(finding, files_to_pass(doctor, tried));
	else if (tried->vendor == SG_NVIDIA && tried->missing.has_control)
		sg_fix_by_passing_nvidia(finding);
	else
		sg_fix_by_binding(finding, tried->missing.paths);
	sg_fix(finding,
	       "# In a job, `slotgpu run -- apptainer ...` passes just the slot's files by itself.");
}

static void report_missing(struct sg_doctor_state *doctor, const struct tried_files *tried)
{
	/* If the library that makes the files is missing too, that is the finding. */
	if (sg_vendor(tried->vendor)->makes_device_files &&
	    !doctor->plain.statuses[sg_vendor_api(tried->vendor)].library[0])
		return;

	json_t *finding = sg_diagnose(doctor->out, weigh(&tried->missing), "device-missing",
	                              "the kernel has %s GPUs whose device files do not exist",
	                              sg_vendor(tried->vendor)->title);

	sg_evidence(finding, "missing: %s", spaced(tried->missing.paths));
	sg_fix(finding, "# On the node:");
	sg_fix(finding, "%s", sg_doctor_vendors[tried->vendor]->make_files);
}

static void report_denied(struct sg_doctor_state *doctor, const struct tried_files *tried)
{
	bool is_meant = is_deliberate(tried, &tried->denied);

	if (is_meant && doctor->is_job)
		return;

	json_t *finding = sg_diagnose(
		doctor->out, is_meant ? SG_NOTE : weigh(&tried->denied), "device-denied",
		"a device cgroup keeps this process from %s GPUs", sg_vendor(tried->vendor)->title);

	sg_evidence(finding, "%s: %s", strerror(EPERM), spaced(tried->denied.paths));
	sg_fix(finding,
	       "# A scheduler opens only the GPUs that a job asks for: request_gpus = 1 in HTCondor,");
	sg_fix(finding,
	       "# --gpus=1 in Slurm. If the job did ask, compare its cgroup with what it was assigned.");
	sg_fix(finding, "cat /proc/self/cgroup; env | grep -E 'AssignedGPUs|SLURM_.*GPUS'");
}

static void fix_permissions(json_t *finding, const struct failed_files *files)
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

static void report_forbidden(struct sg_doctor_state *doctor, const struct tried_files *tried)
{
	bool hides_all = tried->vendor == SG_AMD && tried->open_count;
	json_t *finding = sg_diagnose(
		doctor->out, hides_all ? SG_FAULT : weigh(&tried->forbidden), "device-permission",
		"this user may not open device files of %s GPUs", sg_vendor(tried->vendor)->title);

	sg_evidence(finding, "%s: %s", strerror(EACCES), spaced(tried->forbidden.paths));
	if (hides_all)
		sg_evidence(finding, "after one such file, ROCm gives up on all GPUs");
	fix_permissions(finding, &tried->forbidden);
}

static void check_vendor(struct sg_doctor_state *doctor, enum sg_vendor vendor,
                         struct sg_gpus *usable)
{
	bool is_wanted = sg_doctor_wants_any(doctor, &doctor->node, vendor);
	struct tried_files tried = {.vendor = vendor};
	SG_AUTO_GPUS struct sg_gpus open = {0};
	bool works = try_control(&tried, sg_vendor(vendor)->shared_files[0], is_wanted);

	if (vendor == SG_NVIDIA && access(SG_NVIDIA_UVM, F_OK) == 0)
		works &= try_control(&tried, SG_NVIDIA_UVM, is_wanted);
	try_gpus(doctor, &tried, &open);
	if (vendor == SG_AMD && tried.forbidden.paths)
		works = false;
	if (works)
		sg_gpus_append_all(usable, &open);
	if (!is_wanted)
		return;
	if (tried.missing.paths)
		(sg_container_has_own_dev() ? report_not_passed : report_missing)(doctor, &tried);
	if (tried.denied.paths)
		report_denied(doctor, &tried);
	if (tried.forbidden.paths)
		report_forbidden(doctor, &tried);
	if (vendor == SG_NVIDIA && works && tried.open_count)
		sg_check_nvidia_uvm(doctor);
}

void sg_check_device_files(struct sg_doctor_state *doctor)
{
	SG_AUTO_GPUS struct sg_gpus usable = {0};

	SG_EACH_VENDOR(vendor)
		if (sg_gpus_have_vendor(&doctor->node, vendor))
			check_vendor(doctor, vendor, &usable);
	SG_EACH_GPU(gpu, &doctor->node)
		if (gpu->vendor == SG_OPENCL || sg_gpus_find(&usable, gpu->id))
			sg_gpus_append(&doctor->open, gpu);
	sg_diagnosis_add_layer(doctor->out, "device files", &doctor->open, "");
}
