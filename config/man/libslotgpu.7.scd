libslotgpu(7) "slotgpu"

# NAME

libslotgpu - preload that confines and accounts a job's GPUs

# SYNOPSIS

*LD_PRELOAD=*_prefix_*/lib/slotgpu/libslotgpu.so* [*SLOTGPU_SLOT=*_name_] _command_

# DESCRIPTION

The library shows each process of a job only its slot's GPUs, explains a bad GPU index, holds the job to its part of a
shared card, and records what it used. It works on HIP, CUDA, NVML and OpenCL. Programs do not link against it.
*slotgpu run*, HTCondor's wrapper or Slurm's prolog usually preloads it.

The job's slot is the first of these that applies:

. The one that *SLOTGPU_SLOT* or *SLOTGPU_GPUS* gives.
. Under HTCondor, the GPUs in *\_CONDOR_AssignedGPUs*, with the limits of their shares and of the map's section for
  *\_CONDOR_SLOT*. Without the first variable, that section gives the GPUs too.
. Under Slurm, the job's GPUs in *SLURM_JOB_GPUS*, or in a step those in *SLURM_STEP_GPUS*.

Under a scheduler, the job's record has all that it was given, and the variables below make a job inside it.

The job's children stay in the job, whatever it does to *LD_PRELOAD* and its other variables.

With no slot, the library leaves the program alone. If the slot is unknown, its card is gone or a file is wrong, the job
has no GPU, and one line says why when it first asks for one.

# ENVIRONMENT

*SLOTGPU_SLOT*, *SLOTGPU_GPUS*, *SLOTGPU_MEMORY*, *SLOTGPU_WEIGHT*, *SLOTGPU_LIMIT*, *SLOTGPU_CLASS*, *SLOTGPU_GUARD*, *SLOTGPU_EXPORT*, *SLOTGPU_JOB*
	The options of *slotgpu run* that have these names; see *slotgpu*(1).

*SLOTGPU_TRACE*
	1 logs to standard error how the job finds its GPUs, and an absolute path logs to that file.

*SLOTGPU_LEAVE*
	A program that the job starts with this set to 1 runs without the library, and so do its children. Its visibility
	variable names the slot's GPUs by UUID, and the job's record says *degraded*.

*SLOTGPU_MAP*, *SLOTGPU_CONFIG*, *SLOTGPU_STATE_DIR*
	Other places for the three files below.

*SLOTGPU_MARKER*, *SLOTGPU_GRES*, *SLOTGPU_COMPONENT*, *SLOTGPU_CONTAINER*, *SLOTGPU_INSIDE*, *SLOTGPU_UUIDS*, *SLOTGPU_FOLDED*
	Set by slotgpu, to carry the slot to the job's children.

# FILES

_/etc/slotgpu/slots.map_
	The map; see *slots.map*(5).

_/etc/slotgpu/slotgpu.conf_
	The policy; see *slotgpu.conf*(5).

_/run/slotgpu_
	The state of jobs, until *slotgpu collect* moves them to the history. A job in a container needs to see it. If it is
	full or missing, jobs use _/var/spool/slotgpu_. A user who can write in neither gets *$XDG_RUNTIME_DIR*/slotgpu,
	or else *$TMPDIR*/slotgpu-_uid_.

# CAVEATS

The library prevents accidents and is not a security boundary: a job can leave.

A running kernel is never cut short, so limits and weights hold as an average.

# SEE ALSO

*slotgpu*(1), *slotgpu.conf*(5), *slots.map*(5), *ld.so*(8)
