slots.map(5) "slotgpu"

# NAME

slots.map - the GPUs and limits of each slot, for slotgpu

# SYNOPSIS

_/etc/slotgpu/slots.map_

# DESCRIPTION

The map is optional. *slotgpu map* writes one for the node, you may edit it, and *slotgpu map --check* checks it. A job
reads it once, when it starts.

The file is UTF-8 text, with _key_ = _value_ lines under [_kind_ _name_] headings. A comment starts with "#". Letter
case in keys, quotes, tabs and line endings make no difference. One key may come before the first heading:

*version*
	The format's version, which is 1. A file of a later version is refused.

## Slots

A *[slot* _name_*]* section describes one slot.

*gpus*
	Its GPUs, separated by commas, in the order in which the job sees them. They are of one vendor, and at most 256.
	Leave the key out where HTCondor assigns them.

*memory*
	The cap on each GPU, for all of the job's processes together. It is a size such as 4G, 1.5GiB or 4096M, in powers
	of 1024, a bare number of MiB, or a percentage of the card.

*weight*
	Its share of a GPU's time while other slots compete, from 1 to 1000000.

*limit*
	The most of a GPU's time that it gets even when it is alone, as a percentage.

*class*
	*owner*, or *backfill* for a slot whose jobs run only while the card's owners are idle.

## The node's GPUs

A *[gpu* _address_*]* or *[gpu MIG-*_uuid_*]* section records a GPU as it was when the map was written. A scheduler's
index is looked up in these. So when a card is lost, the others keep their numbers, and only its own slots fail.

*device*, *uuid*, *model*, *memory*
	Its device file, UUID, model and size.

*index*, *opencl_index*
	Its index in CUDA or HIP, and in OpenCL.

*parent*
	The PCI address of a MIG instance's card.

## Naming a GPU

0, 2-5
	Its number in *slotgpu list*, which counts from 0 in PCI order.

nvidia:1, amd:1
	The same, among one vendor's GPUs.

0000:17:00.0, 17:00.0, PCI-0000-17-00-0
	Its PCI address. A slot that uses this needs no edit when the card is replaced.

GPU-_uuid_, MIG-_uuid_
	Its UUID, or a unique prefix of it.

/dev/nvidia3, /dev/dri/renderD130
	Its device file.

CUDA1, GPU1, OCL1
	HTCondor's id, which is the index in CUDA, HIP or OpenCL. In a container without a map, it counts the cards that were passed in.

opencl:_platform_:_n_
	Device _n_ of the OpenCL platform whose name contains _platform_, or which has that ICD suffix.

none
	No GPU.

# EXAMPLES

Two slots share a card, and the first gets three quarters of it:

```
[slot slot1]
gpus = 0000:83:00.0
memory = 75%
weight = 3

[slot slot2]
gpus = 0000:83:00.0
memory = 25%
weight = 1
```

# SEE ALSO

*slotgpu*(1), *slotgpu.conf*(5), *libslotgpu*(7)
