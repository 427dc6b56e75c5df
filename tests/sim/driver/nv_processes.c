/* The driver's control commands that tell NVML of a card's processes. Accounting is always on. */
#include "ledger.h"
#include "nv.h"

enum {
	ACCOUNT = 0xb03,
	ACCOUNT_LIST = 0xb04,
	PROCESS_LIST = 0x2080018d,
	PROCESS_MEMORY = 0x2080018e,
};

struct process_list {
	uint32_t unused[2], count, pids[950];
};

static void process_list(const struct gpu *gpu, struct process_list *p)
{
	p->count = 0;
	for (unsigned i = 0; i < ledger_account_count() && p->count < COUNT(p->pids); i++)
		if (memory_of_account(i, gpu))
			p->pids[p->count++] = ledger()->accounts[i].pid;
}

#define PROCESS_MEMORY_SLOTS 200

struct process_memory {
	uint32_t count;
	struct process_memory_slot {
		int32_t pid;
		uint32_t unused, status;
		uint64_t bytes;
	} first; /* slots are longer than this, by an amount that depends on the release */
};

static void process_memory(const struct gpu *gpu, struct process_memory *p, uint32_t size)
{
	size_t stride = (size - offsetof(struct process_memory, first)) / PROCESS_MEMORY_SLOTS;

	for (uint32_t n = 0; n < p->count; n++) {
		struct process_memory_slot *slot = (void *)((char *)&p->first + n * stride);

		slot->status = NV_SUCCESS;
		slot->bytes = memory_of_process(slot->pid, gpu);
	}
}

struct account_list {
	uint32_t id, unused, pids[4000], count;
};

static void account_list(struct account_list *p)
{
	const struct gpu *gpu = gpu_by_driver_id(NVIDIA, p->id);

	p->count = 0;
	for (unsigned i = 0; gpu && i < ledger_account_count() && p->count < COUNT(p->pids); i++)
		if (ledger()->accounts[i].on[gpu->row].job_peak_bytes)
			p->pids[p->count++] = ledger()->accounts[i].pid;
}

struct account_times {
	uint32_t id;
	int32_t pid;
	uint32_t unused[6];
	uint64_t start_us, end_us;
};

/* The ledger does not know when a process ended, only that it has. */
static void account_times(struct account_times *p)
{
	const struct gpu *gpu = gpu_by_driver_id(NVIDIA, p->id);

	for (unsigned i = 0; gpu && i < ledger_account_count(); i++) {
		if (ledger()->accounts[i].pid == p->pid) {
			p->start_us = ledger()->accounts[i].start_us;
			p->end_us = memory_of_account(i, gpu) ? 0 : p->start_us + 1;
		}
	}
}

bool nv_control_processes(const struct gpu *gpu, uint32_t command, void *params, uint32_t size)
{
	if (command == ACCOUNT)
		account_times(params);
	else if (command == ACCOUNT_LIST)
		account_list(params);
	else if (command == PROCESS_LIST && gpu)
		process_list(gpu, params);
	else if (command == PROCESS_MEMORY && gpu)
		process_memory(gpu, params, size);
	else
		return false;
	return true;
}
