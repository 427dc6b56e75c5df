#include "core/gpu/opencl_device.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "core/gpu/names.h"

struct device_query {
	const struct sg_opencl_queries *queries;
	cl_device_id device;
	const char *extensions;
};

static bool ask(const struct device_query *query, cl_uint question, void *answer, size_t size)
{
	return query->queries->device_info(query->device, question, size, answer, NULL) ==
	       CL_SUCCESS;
}

/* For the caller to free; NULL if there is no answer. */
static char *ask_text(const struct device_query *query, cl_uint question)
{
	size_t size = 0;

	query->queries->device_info(query->device, question, 0, NULL, &size);

	char *text = calloc(1, size + 1);

	if (text && size)
		ask(query, question, text, size);
	return text;
}

/* PoCL answers these questions with zeros, without offering the extension. */
static bool ask_extension(const struct device_query *query, const char *extension, cl_uint question,
                          void *answer, size_t size)
{
	return query->extensions && strstr(query->extensions, extension) &&
	       ask(query, question, answer, size);
}

static void ask_address(const struct device_query *query, struct sg_opencl_device *device)
{
	struct sg_cl_pci_bus_info info = {0};
	struct sg_cl_topology_amd topology = {0};
	cl_uint slot;

	if (ask_extension(query, "cl_khr_pci_bus_info", CL_DEVICE_PCI_BUS_INFO_KHR, &info,
	                  sizeof info)) {
		/* The standard extension gives the whole address. */
	} else if (ask_extension(query, "cl_amd_device_attribute_query", CL_DEVICE_TOPOLOGY_AMD,
	                         &topology, sizeof topology)) {
		info = (struct sg_cl_pci_bus_info){0, topology.bus, topology.device,
		                                   topology.function};
		device->lacks_domain = true;
	} else if (ask_extension(query, "cl_nv_device_attribute_query", SG_CL_DEVICE_PCI_BUS_NV,
	                         &info.bus, sizeof info.bus) &&
	           ask(query, SG_CL_DEVICE_PCI_SLOT_NV, &slot, sizeof slot)) {
		info.device = slot >> 3;
		info.function = slot & 7;
		device->lacks_domain =
			!ask(query, SG_CL_DEVICE_PCI_DOMAIN_NV, &info.domain, sizeof info.domain);
	}

	/* A virtual machine may have each card at 00:00.0 of a domain of its own. */
	if (device->lacks_domain || info.domain || info.bus || info.device || info.function)
		sg_pci_format(info.domain, info.bus << 8 | info.device << 3 | info.function,
		              device->pci);
}

static void ask_uuid(const struct device_query *query, struct sg_opencl_device *device)
{
	static const unsigned char zeros[16];
	unsigned char uuid[16];

	if (ask_extension(query, "cl_khr_device_uuid", CL_DEVICE_UUID_KHR, uuid, sizeof uuid) &&
	    memcmp(uuid, zeros, sizeof uuid) != 0)
		sg_uuid_format(uuid, device->uuid);
}

void sg_opencl_describe(const struct sg_opencl_queries *queries, struct sg_rocr_agents *agents,
                        cl_platform_id platform, cl_device_id device, int index,
                        struct sg_opencl_device *description)
{
	struct device_query query = {.queries = queries, .device = device};
	char *extensions = ask_text(&query, CL_DEVICE_EXTENSIONS);
	char *model = ask_text(&query, CL_DEVICE_NAME);
	cl_device_type type = 0;

	*description = (struct sg_opencl_device){.index = index};
	queries->platform_info(platform, CL_PLATFORM_NAME, sizeof description->platform - 1,
	                       description->platform, NULL);
	queries->platform_info(platform, CL_PLATFORM_ICD_SUFFIX_KHR,
	                       sizeof description->platform_suffix - 1,
	                       description->platform_suffix, NULL);
	SG_COPY(description->model, model);
	ask(&query, CL_DEVICE_TYPE, &type, sizeof type);
	ask(&query, CL_DEVICE_GLOBAL_MEM_SIZE, &description->memory_bytes,
	    sizeof description->memory_bytes);
	description->is_gpu = type & CL_DEVICE_TYPE_GPU;

	query.extensions = extensions;
	ask_address(&query, description);
	if (description->lacks_domain && strcmp(description->platform_suffix, "AMD") == 0)
		description->lacks_domain =
			!sg_rocr_agents_complete(agents, SG_LACKS_DOMAIN, description->pci);
	ask_uuid(&query, description);
	free(extensions);
	free(model);
}

bool sg_opencl_names_platform(const char *name, const struct sg_opencl_device *device, int *index)
{
	char platform[SG_ID_SIZE];

	/* The suffix lets "pocl" stand for "Portable Computing Language". */
	return sg_names_split_opencl(name, platform, index) &&
	       (sg_contains_word(device->platform, platform) ||
	        sg_same_word(device->platform_suffix, platform));
}

static bool is_at(const struct sg_gpu *gpu, const struct sg_opencl_device *device)
{
	if (!gpu->pci[0] || !device->pci[0])
		return false;
	if (device->lacks_domain)
		return strcmp(strchr(gpu->pci, ':') ?: "", strchr(device->pci, ':')) == 0;
	return strcmp(gpu->pci, device->pci) == 0;
}

struct sg_gpu *sg_opencl_identify(const struct sg_gpus *gpus, const struct sg_opencl_device *device)
{
	struct sg_gpu *by_uuid = sg_gpus_identify(gpus, "", device->uuid);
	int index;

	if (by_uuid)
		return by_uuid;
	SG_EACH_GPU(gpu, gpus)
		if (is_at(gpu, device) ||
		    (sg_opencl_names_platform(gpu->id, device, &index) && index == device->index))
			return gpu;
	return NULL;
}
