/*
 * The call by which NVIDIA's kernel driver lists its cards. From nv-ioctl.h of the open kernel
 * modules. The driver takes the number of entries from the size in the request's number.
 */
#pragma once

#include <linux/ioctl.h>
#include <stdint.h>

#define SG_NV_MOST_CARDS 32
#define SG_NV_PCI_VENDOR 0x10de

/* nv_ioctl_card_info_t. The driver fills an entry that it does not need with zeros. */
struct sg_nv_card {
	uint32_t unused, domain;
	uint8_t bus, device, function;
	uint16_t pci_vendor;
	uint64_t unused_2[5];
	uint32_t minor, unused_3[3];
};
_Static_assert(sizeof(struct sg_nv_card) == 72, "the driver's layout");

#define SG_NV_LIST_CARDS _IOWR('F', 200, struct sg_nv_card[SG_NV_MOST_CARDS])
