/* What we need of HIP. tests/e2e/test_abi.py checks it against hip_runtime_api.h. */
#pragma once

#include <stdint.h>

typedef int hipError_t;

#define hipSuccess 0
#define hipErrorOutOfMemory 2
#define hipErrorNoDevice 100

#define hipDeviceAttributeTotalGlobalMem 84
#define hipMemPoolAttrReservedMemCurrent 5
#define hipMemPoolAttrUsedMemCurrent 7

/* Where totalGlobalMem is in the two versions of hipDeviceProp_t. */
#define SG_HIP_R0000_TOTAL_OFFSET 256
#define SG_HIP_R0600_TOTAL_OFFSET 288
