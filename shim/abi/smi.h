/*
 * What we need of AMD's two management libraries, librocm_smi64 and libamd_smi.
 * tests/e2e/test_abi.py checks it against their headers.
 */
#pragma once

#include <stdint.h>

#define RSMI_STATUS_SUCCESS 0
#define RSMI_STATUS_INSUFFICIENT_SIZE 11
#define AMDSMI_STATUS_SUCCESS 0
#define AMDSMI_PROCESSOR_TYPE_AMD_GPU 1
#define AMDSMI_MAX_DEVICES 32

/* Both libraries number the kinds of memory alike. */
#define RSMI_MEM_TYPE_VRAM 0
#define RSMI_MEM_TYPE_VIS_VRAM 1
#define AMDSMI_MEM_TYPE_VRAM 0
#define AMDSMI_MEM_TYPE_VIS_VRAM 1

/* The start of rsmi_device_identifiers_t. */
struct sg_rsmi_identifiers {
	uint32_t unused[7], index;
};

/* The start of rsmi_evt_notification_data_t, whose size differs between releases. */
struct sg_rsmi_event {
	uint32_t index;
};

/* amdsmi_version_t. Before ROCm 7 it starts with the year, which is what the SONAME has. */
struct sg_amdsmi_version {
	uint32_t major, unused[3];
	const char *build;
};

/* The start of amdsmi_enumeration_info_t. */
struct sg_amdsmi_enumeration {
	uint32_t unused[3], hip_index;
};

/* The start of amdsmi_vram_usage_t. */
struct sg_amdsmi_usage {
	uint32_t total_mib, used_mib;
};

/* The start of amdsmi_vram_info_t. */
struct sg_amdsmi_vram {
	int type;
	char vendor[256];
	uint64_t total_mib;
};

/* The same before ROCm 7. */
#define SG_AMDSMI_FIRST_WITH_VENDOR_TEXT 26
struct sg_amdsmi_old_vram {
	int type, vendor;
	uint64_t total_mib;
};

/* amdsmi_proc_gpu_entry_t */
struct sg_amdsmi_process_gpu {
	uint32_t index;
	uint64_t unused[23];
};

/* amdsmi_proc_info_by_pid_t */
struct sg_amdsmi_process {
	uint32_t pid;
	char names[512];
	uint32_t gpu_count;
	struct sg_amdsmi_process_gpu gpus[AMDSMI_MAX_DEVICES];
};
