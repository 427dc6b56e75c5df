/* librocm_smi64, which rocm-smi and RCCL use. Its functions name a GPU by its index. */
#include "api/smi/view.h"
#include "hook/thread.h"
#include "job/view/guard.h"

#define SG_HOOKS "api/smi/rsmi.def"

struct rsmi {
#include "api/smi/declare_copy.h"

	/* Asking for an address takes a lock that all of the node's processes share, so they are
	 * kept. */
	uint32_t own_count;
	uint64_t addresses[SG_MAX_GPUS];
	struct sg_smi_order order;
};

static struct sg_mutex lock = SG_MUTEX(NULL);

/* Empty while the library is not started. */
static struct sg_smi_order order_of(struct rsmi *rsmi)
{
	SG_LOCKED(&lock);
	uint32_t count = 0;

	rsmi->rsmi_num_monitor_devices(&count);
	count = count < SG_MAX_GPUS ? count : SG_MAX_GPUS;
	if (count == rsmi->own_count)
		return rsmi->order;

	bool is_whole = true;

	for (uint32_t i = 0; i < count; i++) {
		rsmi->addresses[i] = UINT64_MAX;
		is_whole &=
			rsmi->rsmi_dev_pci_id_get(i, &rsmi->addresses[i]) == RSMI_STATUS_SUCCESS;
	}
	sg_smi_order_make(&rsmi->order, rsmi->addresses, count);
	rsmi->own_count = is_whole ? count : UINT32_MAX;
	return rsmi->order;
}

/* An index that the job lacks becomes one that the library refuses in its own way. */
static uint32_t own_index(struct rsmi *rsmi, const char *name, uint32_t index)
{
	struct sg_smi_order order = order_of(rsmi);

	if (index < order.count)
		return order.own_index[index];
	if (order.count)
		sg_guard_out_of_range_index(name, SG_AMD, index, (int)order.count);
	return SG_MAX_GPUS;
}

static __attribute__((noinline)) int call_indexed(struct rsmi *rsmi, const void *caller,
                                                  const char *name, int (*function)(SG_SMI_WORDS),
                                                  int index_count, uintptr_t *words)
{
	if (sg_smi_is_programs_call(caller))
		for (int i = 0; i < index_count; i++)
			words[i] = own_index(rsmi, name, (uint32_t)words[i]);
	return SG_STAY_ON_STACK(function(words[0], words[1], words[2], words[3]));
}

/* ---- GPUs ---- */

static int on_rsmi_num_monitor_devices(struct rsmi *rsmi, uint32_t *count)
{
	int result = rsmi->rsmi_num_monitor_devices(count);

	if (result == RSMI_STATUS_SUCCESS)
		*count = order_of(rsmi).count;
	return result;
}

static int on_rsmi_dev_pci_id_get(struct rsmi *rsmi, uint32_t index, uint64_t *address)
{
	return rsmi->rsmi_dev_pci_id_get(own_index(rsmi, "rsmi_dev_pci_id_get", index), address);
}

static int on_rsmi_dev_device_identifiers_get(struct rsmi *rsmi, uint32_t index,
                                              struct sg_rsmi_identifiers *identifiers)
{
	int result = rsmi->rsmi_dev_device_identifiers_get(
		own_index(rsmi, "rsmi_dev_device_identifiers_get", index), identifiers);

	if (result == RSMI_STATUS_SUCCESS && identifiers)
		identifiers->index = index;
	return result;
}

/* ---- Memory. With no place for the answer, a call asks whether it is supported. ---- */

static int on_rsmi_dev_memory_total_get(struct rsmi *rsmi, uint32_t index, int kind,
                                        uint64_t *bytes)
{
	uint32_t own = own_index(rsmi, "rsmi_dev_memory_total_get", index);
	int result = rsmi->rsmi_dev_memory_total_get(own, kind, bytes);

	if (result == RSMI_STATUS_SUCCESS && bytes && own < SG_MAX_GPUS)
		sg_smi_report_total(rsmi->addresses[own], kind, bytes);
	return result;
}

static int on_rsmi_dev_memory_usage_get(struct rsmi *rsmi, uint32_t index, int kind,
                                        uint64_t *bytes)
{
	uint32_t own = own_index(rsmi, "rsmi_dev_memory_usage_get", index);
	int result = rsmi->rsmi_dev_memory_usage_get(own, kind, bytes);

	if (result == RSMI_STATUS_SUCCESS && bytes && own < SG_MAX_GPUS)
		sg_smi_report_used(rsmi->addresses[own], kind, bytes);
	return result;
}

/* ---- Processes and events ---- */

static int on_rsmi_compute_process_gpus_get(struct rsmi *rsmi, uint32_t pid, uint32_t *indices,
                                            uint32_t *count)
{
	uint32_t room = count ? *count : 0;
	int result = rsmi->rsmi_compute_process_gpus_get(pid, indices, count);
	struct sg_smi_order order = order_of(rsmi);

	/* A list that is too short is filled too. */
	if (indices && count && *count <= room &&
	    (result == RSMI_STATUS_SUCCESS || result == RSMI_STATUS_INSUFFICIENT_SIZE))
		sg_smi_order_translate(&order, indices, count);
	return result;
}

static int on_rsmi_compute_process_info_by_device_get(struct rsmi *rsmi, uint32_t pid,
                                                      uint32_t index, void *process)
{
	return rsmi->rsmi_compute_process_info_by_device_get(
		pid, own_index(rsmi, "rsmi_compute_process_info_by_device_get", index), process);
}

/* Only the first event's place is known, so each call gives one. The others wait for the next. */
static int on_rsmi_event_notification_get(struct rsmi *rsmi, int timeout_ms, uint32_t *count,
                                          struct sg_rsmi_event *events)
{
	struct sg_smi_order order = order_of(rsmi);
	bool is_reordered = false;

	for (uint32_t i = 0; i < order.count; i++)
		is_reordered |= order.own_index[i] != i;
	if (!is_reordered || !count || !*count || !events)
		return rsmi->rsmi_event_notification_get(timeout_ms, count, events);
	*count = 1;

	int result = rsmi->rsmi_event_notification_get(timeout_ms, count, events);

	if (*count)
		events->index = sg_smi_order_find(&order, events->index);
	return result;
}

#define SG_COPY_TYPE struct rsmi
#define SG_COPY_OF "librocm_smi64"

#define SG_COPY_NAME first_rsmi
#include "api/smi/define_copy.h"

#define SG_COPY_NAME second_rsmi
#include "api/smi/define_copy.h"
