slotgpu.conf(5) "slotgpu"

# NAME

slotgpu.conf - a node's policy for jobs under slotgpu

# SYNOPSIS

_/etc/slotgpu/slotgpu.conf_

# DESCRIPTION

The policy is optional, and no command rewrites it. Its syntax and its *version* key are those of *slots.map*(5).

Keys before the first heading apply to every job. A *[user* _name_, ...*]* section sets the same keys for those users. A
name is the scheduler's owner of the job, a Unix name or a uid.

A mistake stops new GPU jobs only under *mode = enforce*. Where the other lines say *observe* or *off*, that holds, and
*slotgpu doctor* shows the mistake. All users must be able to read the file.

# OPTIONS

The first value of each key is its default.

*mode* = enforce | observe | off
	*enforce* confines each job and records its use. *observe* changes nothing that the job sees and prints nothing,
	but records its use and what would have been refused. *off* does nothing.

*guard* = error | fold | abort
	What a GPU index outside the slot does: the call fails, the index wraps around to one of the slot's GPUs, or the
	process ends.

*export* = auto | uuids | indices
	What *CUDA_VISIBLE_DEVICES* and the other visibility variables hold. *auto* gives numbers from 0, or UUIDs where the
	scheduler gave those.

*turns* = auto | always | never
	When jobs on one card take turns, so that their weights hold.

*amd_share* = turns | cu_mask
	Whether slots share an AMD card by taking turns, or each get some of its compute units.

*amd_fence* = on | off
	Whether slotgpu may add a barrier to an AMD queue, to measure its work.

*shard_cap* = on | off
	Whether Slurm's shards cap a job's memory.

*local_cpus* = off | on
	Whether a job's threads stay on those of its CPUs that are local to its GPUs, if it has any.

*summary* = off | on
	Whether *slotgpu run*, HTCondor's wrapper and Slurm's *TaskEpilog* end a GPU job with one line on its use.

*when_full* = fail | wait
	What an allocation does when the job is under its cap and the card is full.

*full_wait* = 60 | _seconds_
	The longest that one allocation waits on a full card.

*park_after* = never | _time_
	Lets a CUDA process's GPU memory move to the host when another job needs the room, once the process has been idle for a
	time such as 90s, 10m, 2h or 7d.

*context_memory* = auto | _size_
	What each context counts against the cap for the runtime's own memory.

These limit the jobs of a *[user]* section. They also go in *[partition* _name_, ...*]* and *[qos* _name_, ...*]*, for
Slurm's jobs.

*memory*, *weight*, *limit*, *class*
	As in *slots.map*(5). They only ever lower what a job would get.

# EXAMPLES

Only watch jobs, but for those of two users:

```
mode = observe

[user ann, bob]
mode = enforce
```

# SEE ALSO

*slotgpu*(1), *slots.map*(5), *libslotgpu*(7)

The manual, in _share/doc/slotgpu_ under the prefix, explains each choice.
