/* The structs that hold a device's index. They are alike in CUDA's driver, its runtime and HIP. */
#pragma once

/* CUmemLocation */
struct sg_location {
	int type, id;
};

#define CU_MEM_LOCATION_TYPE_DEVICE 1
#define CU_MEM_LOCATION_TYPE_HOST_NUMA 3

/* The first fields of CUmemAllocationProp and CUmemPoolProps. */
struct sg_allocation_properties {
	int type, handle_types;
	struct sg_location location;
};

/* CUmemAccessDesc */
struct sg_access {
	struct sg_location location;
	int flags;
};

/* The first fields of cudaMemcpy3DPeerParms: the source, then the destination. */
struct sg_peer_copy {
	struct {
		void *array_position_and_pointer[8];
		int device;
	} ends[2];
};
