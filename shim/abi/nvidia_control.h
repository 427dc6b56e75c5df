/*
 * The calls by which NVML asks NVIDIA's kernel driver for a card's processes. From nvos.h,
 * ctrl2080gpu.h and ctrl0000gpuacct.h of the open kernel modules. A call states the size of its
 * parameters, so another layout is not mistaken for these.
 */
#pragma once

#include "abi/nvidia_kernel.h"

#define NV2080_CTRL_CMD_GPU_GET_PIDS 0x2080018d
#define NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO 0xb03
#define NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS 0xb04

/* NVOS54_PARAMETERS */
struct sg_nv_control {
	uint32_t client, handle, command, flags;
	void *parameters;
	uint32_t size, status;
};

/* NV2080_CTRL_GPU_GET_PIDS_PARAMS */
struct sg_nv_running {
	uint32_t unused[2], count, pids[950];
};

/* NV0000_CTRL_GPUACCT_GET_ACCOUNTING_PIDS_PARAMS */
struct sg_nv_accounted {
	uint32_t gpu, unused, pids[4000], count;
};

/* NV0000_CTRL_GPUACCT_GET_PROC_ACCOUNTING_INFO_PARAMS. A running process has no end. */
struct sg_nv_account {
	uint32_t gpu, pid, unused[6];
	uint64_t start_us, end_us;
};

#define SG_NV_CONTROL _IOWR('F', 0x2a, struct sg_nv_control)
