#include "condor/properties.h"

#include <ctype.h>

#include "core/base/system.h"
#include "query/runtime_devices.h"
#include "util/classad.h"
#include "util/cli.h"

SG_PRINTF(3) static void put(json_t *ad, const char *name, const char *format, ...)
{
	SG_AUTO_FREE char *value = SG_TEXT_OF(format);

	json_object_set_new(ad, name, json_string_nocheck(value));
}

static void put_text(json_t *ad, const char *name, const char *text)
{
	SG_AUTO_FREE char *escaped = sg_classad_escape(text);

	if (*text)
		put(ad, name, "\"%s\"", escaped);
}

static void put_known(json_t *ad, const char *name, int value)
{
	if (value > 0)
		put(ad, name, "%d", value);
}

static int cuda_cores_per_unit(const struct sg_properties *properties)
{
	int major = properties->capability_major, minor = properties->capability_minor;

	if (major < 5)
		return major == 3 ? 192 : 0;
	return major == 7 || ((major == 6 || major == 8) && minor == 0) ? 64 : 128;
}

static void put_nvidia(json_t *ad, const struct sg_properties *properties, bool with_extra)
{
	int version = properties->api_version;

	if (version)
		put(ad, "DriverVersion", "%d.%d", version / 1000, version % 1000);
	put_known(ad, "MaxSupportedVersion", version);
	put_text(ad, "NvidiaDriver", properties->driver_version);
	if (with_extra)
		put_known(ad, "CoresPerCU", cuda_cores_per_unit(properties));
}

static void put_amd(json_t *ad, const struct sg_properties *properties)
{
	int version = properties->api_version;

	if (version) {
		put(ad, "AmdDriverVersion", "\"%d.%d.%d\"", version / 10000000,
		    version / 100000 % 100, version % 100000);
		put(ad, "Rocm", "%d", version / 10000000);
		put(ad, "xNACK", "%d", properties->has_xnack);
	}
	put_known(ad, "WarpSize", properties->warp_size);
}

static void put_identity(json_t *ad, const struct sg_gpu *gpu)
{
	char pci[SG_PCI_SIZE];

	for (size_t i = 0; i < sizeof pci; i++)
		pci[i] = (char)toupper((unsigned char)gpu->pci[i]);
	put_text(ad, "Vendor", sg_vendor(gpu->vendor)->title);
	put_text(ad, "DeviceName", gpu->model);
	put_text(ad, "DevicePciBusId", pci);
	put_text(ad, "DeviceUuid", sg_skip_prefix(gpu->uuid, "GPU-") ?: gpu->uuid);
	if (gpu->numa_node != SG_UNKNOWN)
		put(ad, "NumaNode", "%d", gpu->numa_node);
}

json_t *sg_properties_describe(const struct sg_runtime_query *query, const struct sg_gpu *gpu,
                               bool with_extra, int parts)
{
	struct sg_properties properties = sg_runtime_devices_properties(query, gpu);
	json_t *ad = sg_or_die(json_object());
	int mib = (int)(gpu->memory_bytes / SG_MIB);

	put_identity(ad, gpu);
	put_text(ad, "Architecture", properties.architecture);
	if (properties.capability_major)
		put(ad, "Capability", "%d.%d", properties.capability_major,
		    properties.capability_minor);
	put(ad, "ECCEnabled", "%s", properties.has_ecc ? "true" : "false");
	put_known(ad, "GlobalMemoryMb", mib / parts);
	if (parts > 1)
		put_known(ad, "DeviceMemoryMb", mib);
	if (with_extra && properties.clock_mhz)
		put(ad, "ClockMhz", "%d.00", properties.clock_mhz);
	if (with_extra)
		put_known(ad, "ComputeUnits", properties.compute_units);
	if (gpu->vendor == SG_AMD)
		put_amd(ad, &properties);
	if (gpu->vendor == SG_NVIDIA)
		put_nvidia(ad, &properties, with_extra);
	return ad;
}
