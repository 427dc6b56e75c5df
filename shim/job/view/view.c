#include "job/view/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/export.h"
#include "hook/loader.h"
#include "job/job.h"
#include "job/recorder.h"
#include "job/view/variables.h"

/* ---- Visibility lists ---- */

static enum sg_reader reader_of(enum sg_vendor vendor)
{
	const struct sg_vendor_row *row = sg_vendor(vendor);

	if (row->opencl_library[0] && sg_loader_has(row->opencl_library))
		return SG_READ_OPENCL;
	if (row->runtime_library[0] && sg_loader_has(row->runtime_library))
		return SG_READ_RUNTIME;
	return SG_READ_DRIVER;
}

/* Each library reads some variable before it gives up, even one that reads no visibility list. */
static void report_closed_files(enum sg_vendor vendor)
{
	static atomic_bool is_done[SG_VENDOR_COUNT];
	char own[SG_DEVICE_FILE_SIZE], text[SG_MESSAGE_SIZE];

	if (atomic_exchange(&is_done[vendor], true))
		return;

	SG_KEEP_ERRNO;
	const struct sg_gpus *gpus = sg_slot_gpus_of(&sg_job()->slot, vendor);

	SG_EACH_GPU(gpu, gpus) {
		const char *path = sg_vendor(vendor)->shared_files[0];

		sg_gpu_device_file(gpu, own);
		if (sg_device_file_can_open(path, vendor))
			path = own;
		if (sg_device_file_can_open(path, vendor))
			continue;

		const char *cause = strerror(errno);

		SG_FORMAT(text, "%s has the GPU %s, but cannot open %s: %s", sg_job_title(),
		          gpu->id, path, cause);
		sg_recorder_say(text);
	}
}

/* Composed whenever the runtime asks, since programs set their variables late. */
static char *private_list(enum sg_vendor vendor)
{
	SG_KEEP_ERRNO;
	const struct sg_gpus *gpus = sg_slot_gpus_of(&sg_job()->slot, vendor);
	struct sg_visible visible;

	sg_view_resolve(gpus, reader_of(vendor), &visible);

	SG_AUTO_FREE char *list = sg_export_private(gpus, &sg_job()->siblings, &visible.driver);

	return sg_view_keep_for_ever(list) ?: SG_NO_GPU;
}

/* HSA_CU_MASK for the GPUs that ROCr is about to find, or NULL if the slot has no ranges. */
static char *cu_mask(void)
{
	SG_KEEP_ERRNO;
	const struct sg_gpus *gpus = sg_slot_gpus_of(&sg_job()->slot, SG_AMD);
	struct sg_buffer mask = {0};
	struct sg_visible visible;

	sg_view_resolve(gpus, reader_of(SG_AMD), &visible);
	for (int i = 0, index = 0; i < visible.driver.count; i++) {
		const struct sg_gpu *gpu = &gpus->at[visible.driver.at[i]];

		if (!sg_gpu_can_open(gpu))
			continue;
		if (gpu->unit_count)
			sg_buffer_add(&mask, "%s%d:%d-%d", mask.length ? ";" : "", index,
			              gpu->first_unit, gpu->first_unit + gpu->unit_count - 1);
		index++;
	}

	SG_AUTO_FREE char *text = sg_buffer_take(&mask);

	return text && *text ? sg_view_keep_for_ever(text) : NULL;
}

static char *confined_value(enum sg_vendor vendor, const char *name)
{
	report_closed_files(vendor);
	if (strcmp(name, sg_variable_names[sg_vendor(vendor)->driver_variable]) == 0)
		return private_list(vendor);

	/* A slot whose UUIDs are not known is listed by rank in this order. */
	if (vendor == SG_NVIDIA && strcmp(name, "CUDA_DEVICE_ORDER") == 0)
		return "PCI_BUS_ID";

	char *mask = vendor == SG_AMD && sg_skip_prefix(name, "HSA_CU_MASK") ? cu_mask() : NULL;

	/* HSA_CU_MASK_SKIP_INIT would undo the mask, so it reads as unset. */
	if (mask)
		return strcmp(name, "HSA_CU_MASK") == 0 ? mask : NULL;
	return getenv(name);
}

/* ---- Device files ---- */

/* Whether that vendor's libraries may not open the file. Then it sets errno. */
static bool denies(enum sg_vendor vendor, const char *path)
{
	int minor;

	/* Only the vendor's own kind of file: NVIDIA's graphics libraries need render nodes too. */
	if (!path || !sg_job_enforces() || !sg_device_file_minor(path, vendor, &minor))
		return false;
	sg_recorder_open();

	/* The card of a MIG instance that no map describes could be any. */
	SG_EACH_GPU(gpu, sg_slot_gpus_of(&sg_job()->slot, vendor))
		if (gpu->minor == minor || gpu->minor == SG_UNKNOWN)
			return false;
	SG_EACH_GPU(gpu, &sg_job()->siblings)
		if (gpu->vendor == vendor && gpu->minor == minor)
			return false;

	/* EPERM, as from a device cgroup. After one EACCES, ROCm gives up on all GPUs. */
	errno = EPERM;
	return true;
}

/* ---- Imports ---- */

sg_open_observer *sg_view_on_open;
sg_getenv_observer *sg_view_on_getenv;

static int observe_open(const char *path, int fd, bool is_denied)
{
	if (sg_view_on_open && path)
		sg_view_on_open(path, fd, is_denied);
	return fd;
}

static char *read_variable(enum sg_vendor vendor, const char *name)
{
	char *value = sg_job_enforces() ? confined_value(vendor, name) : getenv(name);

	if (sg_view_on_getenv)
		sg_view_on_getenv(name, value);
	return value;
}

/* Whether `name` is the function, or its 64-bit or fortified twin. */
static bool is_form_of(const char *name, const char *function)
{
	const char *rest = sg_skip_prefix(sg_skip_prefix(name, "__") ?: name, function);

	rest = rest ? sg_skip_prefix(rest, "64") ?: rest : NULL;
	return rest && strcmp(rest, *name == '_' ? "_2" : "") == 0;
}

bool sg_view_wraps(const char *name)
{
	return is_form_of(name, "open") || is_form_of(name, "openat") ||
	       strcmp(name, "getenv") == 0;
}

static void *choose_import(const char *name, void *on_open, void *on_openat, void *on_getenv)
{
	if (!sg_view_wraps(name) || (!sg_job_enforces() && !sg_view_on_open))
		return NULL;
	return is_form_of(name, "open")     ? on_open
	       : is_form_of(name, "openat") ? on_openat
	                                    : on_getenv;
}

/* The mode is read even where the caller gave none: the kernel then ignores it. */
#define DEFINE_IMPORTS(vendor, word)                                                            \
	static int word##_open(const char *path, int flags, mode_t mode)                        \
	{                                                                                       \
		bool is_denied = denies(vendor, path);                                          \
		return observe_open(path, is_denied ? -1 : open(path, flags, mode), is_denied); \
	}                                                                                       \
	static int word##_openat(int at, const char *path, int flags, mode_t mode)              \
	{                                                                                       \
		bool is_denied = denies(vendor, path);                                          \
		return observe_open(path, is_denied ? -1 : openat(at, path, flags, mode),       \
		                    is_denied);                                                 \
	}                                                                                       \
	static char *word##_getenv(const char *name)                                            \
	{                                                                                       \
		return read_variable(vendor, name);                                             \
	}                                                                                       \
	void *sg_view_##word##_import(const char *name)                                         \
	{                                                                                       \
		return choose_import(name, word##_open, word##_openat, word##_getenv);          \
	}

SG_VENDORS(DEFINE_IMPORTS)

/* ---- Failures ---- */

void sg_view_tell_command(void)
{
	void (*tell)(void) = (void (*)(void))sg_loader_find("slotgpu_hooks_failed");

	if (tell)
		tell();
}

void sg_view_report_leak(const char *runtime, const char *pci)
{
	sg_view_tell_command();
	sg_recorder_degrade(
		"%s found a GPU at %s that %s does not have, so this process gets no GPU; "
		"please report this with the output of `slotgpu list`",
		runtime, pci, sg_job_title());
}
