/* Binds ROCr, and checks the agents that it finds against the slot. */
#include "api/hsa/runtime.h"

#include "api/cards.h"
#include "api/hsa/queues.h"
#include "job/job.h"
#include "job/view/view.h"

#define SG_BIND_HOOKS bind_hooks
#define SG_GATE_TARGET sg_hsa_target
#define SG_GATE_WORD sg_hsa_gate_is_closed
#include "api/define_hooks.h"

static void bind(struct sg_binder *binder)
{
	bind_hooks(binder);
	sg_hsa_follow_gate();
}

SG_LIBRARY(sg_libhsa) = {.name = "libhsa-runtime64",
                         .watches_unknown_exports = true,
                         .bind = bind,
                         .import = sg_view_amd_import};

/* Before ROCm 6.3 this is a library of its own, and it opens the render nodes. */
SG_LIBRARY(sg_libhsakmt) = {.name = "libhsakmt", .import = sg_view_amd_import};

static atomic_int users;

struct sg_card *sg_hsa_card(hsa_agent_t agent)
{
	uint32_t type = 0, location = 0, domain = 0;
	char pci[SG_PCI_SIZE];

	real_hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
	if (type != HSA_DEVICE_TYPE_GPU || real_hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_BDFID,
	                                                           &location) != HSA_STATUS_SUCCESS)
		return NULL;
	real_hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_DOMAIN, &domain);
	sg_pci_format(domain, location, pci);
	return sg_card_at(SG_AMD, pci, "");
}

static hsa_status_t stop_at_foreign_gpu(hsa_agent_t agent, void *unused)
{
	const struct sg_card *card = sg_hsa_card(agent);

	(void)unused;
	if (!card || card->is_in_slot)
		return HSA_STATUS_SUCCESS;
	sg_view_report_leak("ROCr", card->gpu.pci);
	return HSA_STATUS_INFO_BREAK;
}

hsa_status_t on_hsa_init(void)
{
	sg_recorder_open();

	hsa_status_t status = real_hsa_init();

	if (status != HSA_STATUS_SUCCESS)
		return status;

	/* Check that ROCr lists only the slot, since nothing else would show a missed hook. */
	if (sg_job_enforces() &&
	    real_hsa_iterate_agents(stop_at_foreign_gpu, NULL) == HSA_STATUS_INFO_BREAK) {
		real_hsa_shut_down();
		return HSA_STATUS_ERROR_OUT_OF_RESOURCES; /* as when it finds no driver */
	}
	if (users++ == 0)
		sg_hsa_find_pools();
	return status;
}

hsa_status_t on_hsa_shut_down(void)
{
	if (users && --users == 0) {
		sg_hsa_forget_queues();
		sg_hsa_forget_memory();
	}
	return real_hsa_shut_down();
}
