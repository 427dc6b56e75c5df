#include "core/gpu/rocr_agents.h"

#include "abi/hsa.h"
#include "core/base/system.h"
#include "core/base/text.h"

struct agent_reader {
	hsa_status_t (*ask)(hsa_agent_t agent, int attribute, void *value);
	struct sg_gpus *gpus;
};

static hsa_status_t add_agent(hsa_agent_t agent, void *data)
{
	const struct agent_reader *reader = data;
	uint32_t type = 0, location = 0, domain = 0;
	char pci[SG_PCI_SIZE];

	reader->ask(agent, HSA_AGENT_INFO_DEVICE, &type);
	if (type != HSA_DEVICE_TYPE_GPU || reader->gpus->count == SG_MAX_GPUS)
		return HSA_STATUS_SUCCESS;
	reader->ask(agent, HSA_AMD_AGENT_INFO_BDFID, &location);
	reader->ask(agent, HSA_AMD_AGENT_INFO_DOMAIN, &domain);
	sg_pci_format(domain, location, pci);

	struct sg_gpu gpu = sg_gpu_make(SG_AMD, pci);

	reader->ask(agent, HSA_AMD_AGENT_INFO_UUID, gpu.uuid);
	return sg_gpus_add(reader->gpus, &gpu) ? HSA_STATUS_SUCCESS : HSA_STATUS_INFO_BREAK;
}

static void take_variable(struct sg_variables *variables, enum sg_variable variable,
                          char *const *env)
{
	variables->value[variable] = sg_env_setting(env, sg_variable_names[variable]);
}

void sg_rocr_agents_read(struct sg_rocr_agents *agents, void *(*find)(const char *name),
                         enum sg_reader runtime, char *const *env)
{
	hsa_status_t (*iterate)(__typeof__(add_agent) *, void *) = find("hsa_iterate_agents");
	struct agent_reader reader = {find("hsa_agent_get_info"), &agents->gpus};
	struct sg_variables applied = {0}; /* by the runtime itself, to ROCr's list */
	struct sg_visible visible;

	if (iterate && reader.ask)
		iterate(add_agent, &reader);
	if (runtime == SG_READ_OPENCL) {
		take_variable(&applied, SG_ORDINAL, env);
	} else {
		take_variable(&applied, SG_HIP_VISIBLE, env);
		take_variable(&applied, SG_CUDA_VISIBLE, env);
	}
	sg_visibility_resolve(&agents->gpus, &applied, runtime, false, &visible);
	agents->unmatched = visible.program;
}

static bool fits(const char *whole, const char *told, enum sg_address_gap gap)
{
	return gap == SG_LACKS_DOMAIN ? strcmp(strchr(whole, ':'), strchr(told, ':') ?: "") == 0
	                              : strncmp(whole, told, strlen(whole) - 1) == 0;
}

bool sg_rocr_agents_complete(struct sg_rocr_agents *agents, enum sg_address_gap gap,
                             char pci[SG_PCI_SIZE])
{
	struct sg_pick *left = &agents->unmatched;

	/* A runtime skips an agent that it does not support. */
	for (int i = 0; i < left->count; i++) {
		const char *whole = agents->gpus.at[left->at[i]].pci;

		if (fits(whole, pci, gap)) {
			sg_copy(pci, SG_PCI_SIZE, whole);
			memmove(&left->at[i], &left->at[i + 1], (size_t)(--left->count - i));
			return true;
		}
	}
	return false;
}
