/* OpenCL's loader, and the drivers that are registered with it. */
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "loading.h"
#include "state.h"

#define VENDORS "/etc/OpenCL/vendors"

struct registry {
	struct sg_doctor_state *doctor;
	bool lacks_gpus[SG_VENDOR_COUNT];
	unsigned vendors; /* a bit for each that is registered */
};

/* Returns how much it matters if the driver is broken. Images often register all vendors. */
static enum sg_weight note_vendor(struct registry *registry, const char *text)
{
	SG_EACH_VENDOR(vendor) {
		if (strstr(text, sg_doctor_vendors[vendor]->opencl_mark)) {
			registry->vendors |= 1u << vendor;
			return registry->lacks_gpus[vendor] ? SG_FAULT : SG_NOTE;
		}
	}
	return SG_NOTE;
}

static void check_driver(struct registry *registry, const char *name, const char *source)
{
	struct sg_doctor_state *doctor = registry->doctor;
	enum sg_weight weight =
		note_vendor(registry, sg_phrase("%s %s", basename(source), basename(name)));
	json_t *finding;

	/* If the driver shows its GPUs, there is no need to simulate the loader. */
	SG_EACH_VENDOR(vendor)
		if (strstr(name, sg_doctor_vendors[vendor]->opencl_mark) &&
		    !registry->lacks_gpus[vendor] &&
		    sg_doctor_wants_any(doctor, &doctor->offered, vendor))
			return;
	if (*name && sg_loading_pick(sg_loading_here(), name)) {
		finding = sg_loading_check(doctor->out, sg_loading_here(), name, weight,
		                           sg_phrase("the OpenCL driver in %s", source));
	} else {
		const char *trimmed = sg_trim((char *)sg_phrase("%s", name));
		const char *elsewhere =
			sg_loading_find_elsewhere(sg_loading_here(), basename(trimmed));

		finding = sg_diagnose(doctor->out, weight, "opencl-driver-missing",
		                      "%s registers an OpenCL driver that is not there", source);
		sg_evidence(finding, "the loader finds no '%s'", name);
		if (*trimmed && sg_loading_pick(sg_loading_here(), trimmed)) {
			sg_evidence(finding,
			            "the name has white space or a carriage return around it");
			sg_fix(finding, "echo %s | sudo tee %s", sg_phrase_quoted(trimmed),
			       sg_phrase_quoted(source));
		} else if (*trimmed && elsewhere && *source == '/') {
			sg_fix(finding, "echo %s | sudo tee %s",
			       sg_phrase_quoted(sg_phrase("%s/%s", elsewhere, basename(trimmed))),
			       sg_phrase_quoted(source));
		} else {
			sg_fix(finding,
			       "# Install the vendor's OpenCL package, or else drop the entry:");
			sg_fix(finding, *source == '/' ? "sudo rm %s" : "unset %s",
			       sg_phrase_quoted(source));
		}
	}
	doctor->is_explained[SG_API_OPENCL] |= finding && weight == SG_FAULT;
}

static void check_file(struct registry *registry, const char *path)
{
	SG_AUTO_FREE char *text = sg_read_file(path, NULL);

	if (text) {
		text[strcspn(text, "\n")] = '\0';
		check_driver(registry, text, path);
		return;
	}

	const char *cause = sg_phrase("%m");
	enum sg_weight weight = note_vendor(registry, basename(path));
	json_t *finding =
		sg_diagnose(registry->doctor->out, weight, "opencl-file-unreadable",
	                    "the OpenCL loader cannot read %s, and skips that driver", path);

	sg_evidence(finding, "%s", cause);
	sg_fix(finding, "sudo chmod a+r %s", sg_phrase_quoted(path));
	registry->doctor->is_explained[SG_API_OPENCL] |= weight == SG_FAULT;
}

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void check_directory(struct registry *registry, const char *directory)
{
	glob_t paths = {0};

	glob(sg_phrase("%s/*.icd", directory), 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		check_file(registry, paths.gl_pathv[i]);
	globfree(&paths);
}

/* To ocl-icd the variable is a directory, a file or a library. Returns whether it names one. */
static bool check_variable(struct registry *registry, const char *value, const char *directory)
{
	const char *suffix = strrchr(value, '.'), *inside = sg_phrase("%s/%s", directory, value);

	if (is_directory(value))
		check_directory(registry, value);
	else if (!suffix || strcmp(suffix, ".icd") != 0)
		return sg_loading_pick(sg_loading_here(), value) &&
		       (check_driver(registry, value, "OCL_ICD_VENDORS"), true);
	else if (!strchr(value, '/') && access(inside, F_OK) == 0)
		check_file(registry, inside);
	else if (access(value, F_OK) == 0)
		check_file(registry, value);
	else
		return false;
	return true;
}

/* Returns false if a variable points at nothing. */
static bool check_registered(struct registry *registry)
{
	const char *vendors = sg_env_setting(environ, "OCL_ICD_VENDORS");
	const char *directory = sg_env_setting(environ, "OPENCL_VENDOR_PATH");
	const char *name = vendors ? "OCL_ICD_VENDORS" : "OPENCL_VENDOR_PATH";

	if (!vendors)
		check_directory(registry, directory ?: VENDORS);
	if (vendors ? check_variable(registry, vendors, directory ?: VENDORS)
	            : !directory || is_directory(directory))
		return true;

	json_t *finding =
		sg_diagnose(registry->doctor->out, SG_FAULT, "opencl-vendors-variable",
	                    "%s names nothing that exists, so OpenCL has no driver", name);

	sg_evidence(finding, "%s=%s replaces " VENDORS, name, vendors ?: directory);
	sg_fix(finding, "unset %s", name);
	return false;
}

static void note_unregistered(struct sg_doctor_state *doctor, enum sg_vendor vendor)
{
	const char *name = sg_doctor_vendors[vendor]->opencl_driver,
		   *path = sg_loading_pick(sg_loading_here(), name);
	const char *elsewhere = sg_loading_find_elsewhere(sg_loading_here(), name);

	if (!path && !elsewhere)
		return;

	json_t *note = sg_diagnose(
		doctor->out, SG_NOTE, "opencl-driver-unregistered",
		"%s's OpenCL driver is installed, but the OpenCL loader is not told of it",
		sg_vendor(vendor)->title);

	name = path ? name : sg_phrase("%s/%s", elsewhere, name);
	sg_evidence(note, "no .icd file in use names %s", path ?: name);
	sg_fix(note, "export OCL_ICD_VENDORS=\"$(mktemp -d)\"");
	sg_fix(note, "echo %s >\"$OCL_ICD_VENDORS/%s.icd\"", sg_phrase_quoted(name),
	       sg_doctor_vendors[vendor]->opencl_mark);
	sg_fix(note, "# To make it last, copy that file to " VENDORS ".");
}

void sg_check_opencl(struct sg_doctor_state *doctor)
{
	struct registry registry = {.doctor = doctor};

	if (!doctor->plain.statuses[SG_API_OPENCL].library[0] || !doctor->offered.count)
		return;
	SG_EACH_VENDOR(vendor) {
		SG_AUTO_GPUS struct sg_gpus lost = sg_doctor_lost(doctor, SG_API_OPENCL, vendor);

		registry.lacks_gpus[vendor] = lost.count > 0;
	}
	if (!check_registered(&registry))
		return;
	doctor->opencl_vendors = registry.vendors;
	SG_EACH_VENDOR(vendor)
		if (registry.lacks_gpus[vendor] && !(registry.vendors & 1u << vendor))
			note_unregistered(doctor, vendor);
}
