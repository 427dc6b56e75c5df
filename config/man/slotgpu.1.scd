slotgpu(1) "slotgpu"

# NAME

slotgpu - confine and account the GPUs of batch jobs

# SYNOPSIS

*slotgpu* _command_ [_option_]...++
*slotgpu help* [_command_]++
*slotgpu --version*

# DESCRIPTION

*slotgpu* starts jobs under *libslotgpu*(7), sets up HTCondor and Slurm to do so, and reports on GPUs and jobs.
A _slot_ is the set of GPUs that one job may use, with its limits on each.

Results go to standard output, and messages to standard error. Two different values for one option are an error, unless
it may be repeated.

# COMMANDS

## list

*slotgpu list* [*--json*]

Show this node's GPUs, or inside a job the job's, with every name that each goes by. An API's column gives a GPU's
index there, or "-" if that API does not show it.

*--json*
	Print one JSON object.

## map

*slotgpu map* [_option_]...

Print a *slots.map*(5) for this node. With no option, each GPU is a slot: slot1, slot2 and so on.

*--slots* _n_
	Make _n_ slots, with neighbouring GPUs in the same one.

*--numa*
	Make a slot for each NUMA node. With *--slots*, keep each slot inside one.

*--divide* _n_, *--repeat* _n_
	Make _n_ slots on each GPU. With *--divide*, each is capped at an equal part of its memory.

*--slot* _name_=_gpus_
	Make a slot with these GPUs, in this order. It may be repeated.

*--from* _file_
	Take the GPUs and their shares from the output of *condor_gpu_discovery* or *nvidia-smi -L*, or from a
	_gres.conf_. The file "-" is standard input.

*--node* _name_
	Read that node's lines of the _gres.conf_.

*-o*, *--output* _file_
	Replace _file_ in one step.

*--check* _file_
	Check a map against this node, and check the policy too.

## run

*slotgpu run* [*--slot* _name_ | *--gpus* _list_] [_option_]... *--* _command_...

Run _command_ as a job. Without *--slot* or *--gpus*, the scheduler gives the slot. Inside a job, the options can narrow
the slot but never widen it. Signals, the terminal and descriptors behave as they do without *slotgpu*.

*--slot* _name_
	Use this slot of the map.

*--gpus* _list_
	Use these GPUs, in this order. *slots.map*(5) gives the ways to name one.

*--memory* _size_, *--weight* _n_, *--limit* _percent_
	Set these limits, which *slots.map*(5) describes. The smallest of the map's, an outer job's and this one holds.

*--class* *backfill*
	Run only while the card's owners are idle.

*--guard* _what_, *--export* _how_
	Override these keys of *slotgpu.conf*(5).

*--job* _id_
	Name the job. It joins a running job of that name, if there is one.

*--report* _file_
	Write the job's record to _file_ when the command ends.

*--trace*[=_file_]
	Log how the job finds its GPUs, even with no slot. The log goes to standard error, or to the end of _file_.

## job

*slotgpu job* [_id_] [*--json*] [_history_]...

Show what a running or ended job was given and used, what held it up, and what to request next time. The _id_ is as
*condor_q* or *squeue* prints it; with none, show the job that this runs in. Each _history_ is read as by *usage*.

*--json*
	Print one JSON object for each of the job's nodes.

## set

*slotgpu set* _id_ _option_...

Change a job that is running on this node, for all of its processes. The _id_ is as *condor_q* or *squeue* prints it.
Root can change any job, and a user can lower their own.

*--weight* _n_, *--limit* _percent_, *--memory* _size_, *--class* _class_
	Set these, which *slots.map*(5) describes. A limit of 100% lifts the limit. A job keeps the memory that it holds.

## pause

*slotgpu pause* _id_ [*--wait*]

Make the job's launches wait.

*--wait*
	Return only once the work that it has queued has ended.

## park

*slotgpu park* _id_

Pause the job, and return once its GPU memory is in the host's RAM. It needs CUDA, and *park_after* in *slotgpu.conf*(5).
If a process cannot be parked, the status is 1 and the job stays paused.

## resume

*slotgpu resume* _id_

Let a paused or parked job go on. Only root can end a pause that root began.

## top

*slotgpu top* [*--user* _name_] [*--sort* _key_] [*--interval* _seconds_]

Show each card, and under it each running job of any user. It needs no root. Where the output is not a terminal, print
one snapshot. The key *q* quits, *s* sorts by the next column, *r* reverses, and the arrows scroll.

*--user* _name_
	List only this user's jobs. It may be repeated.

*--sort* _key_
	Sort by *use* (the default), *memory*, *held*, *time*, *user*, *slot* or *job*.

*--interval* _seconds_
	Set the time between samples. The default is 1.

## usage

*slotgpu usage* [_option_]... [_history_]...

Show a row for each job and GPU on this node: all jobs for root, else your own. Each _history_ is a file, plain or
gzipped, or a directory, and is read in place of the node's jobs. Exports of several periods may be read together. A
file, directory or link that cannot be read makes the status 1.

*--job* _id_
	Show only that job.

*--user* _name_, *--group* _name_
	Show only the jobs of this user or group. Each may be repeated.

*--all*
	Put jobs with no GPU into the table too.

*--since* _time_, *--until* _time_
	Show only this period. A job that spans either end counts in proportion. A time is written as 2026-12,
	2026-12-25, "2026-12-25 10:30", today or 7d.

*--by* _key_
	Show sums for each *user*, *group*, *day*, *month*, *model*, *gpu*, *host*, *slot*, *uid* or *claimed_user*, or for
	two of these with a comma between.

*--sort* _key_
	Sort by *held*, *used*, *wasted*, *efficiency*, *memory*, *jobs* or *name*.

*--json*, *--csv*, *--classad*
	Print a JSON record on each line, comma-separated rows, or HTCondor ads.

*--prometheus*
	Print metrics of the node and its running jobs, or of the sums.

## report

*slotgpu report* [*--since* _time_] [*--until* _time_] *-o* _file_ [_history_]...

Write one HTML page that needs no network: the pool's capacity and its hours held and used, by day, group, user and
model, and the jobs that wasted most. It reads what *usage* reads.

*--since* _time_, *--until* _time_
	Report on this period, as *usage* does.

*-o*, *--output* _file_
	Replace _file_ in one step.

## collect

*slotgpu collect* [*--pause* _duration_]

Move ended jobs into the history, clear their state, and save the totals of running jobs. The unit
*slotgpu-collect.timer* runs it every five minutes.

*--pause* _duration_
	Where Slurm cannot be asked, wait this long for a job's next step. The default is 1h.

## doctor

*slotgpu doctor* [*--json*] [*--image* _directory_] [*--job* _id_]

Show which GPUs survive each layer, from the kernel's driver to each runtime, and give each finding with its evidence
and a fix. Run it where the trouble is: on the node, in the job or in the container. It changes nothing.

*--image* _directory_
	Check an unpacked container image against this node.

*--job* _id_
	Explain a job from its record. The job may have ended.

*--json*
	Print one JSON object.

## inspect

*slotgpu inspect* [*--gpu* _arch_]... [*--json*] _path_...++
*slotgpu inspect* *--requirements* _file_...

Read a program, a library, a Python wheel, a directory, or a venv or conda environment, and run none of it. Show its GPU
targets and what else it needs, and whether this CPU, these libraries and these GPUs can run it. A wheel is unpacked
under *TMPDIR* meanwhile, if it has at most 32 GiB.

*--gpu* _arch_
	Judge for a card such as *sm_90*, *gfx942* or *gfx90a:xnack+*, in place of those here. If it is repeated, each card
	must do.

*--json*
	Print one JSON object.

*--requirements*
	Print lines for an HTCondor submit file, whatever this node has.

## condor config

*slotgpu condor config* [_option_]...

Print a drop-in for HTCondor's _config.d_ that fits this node. With no option, jobs get whole GPUs in the slots that the
node already has. The drop-in has HTCondor run the other *condor* commands. A setting of the site's that it would
override is an error.

*--share* _gpus_
	Let these cards, or *all*, also serve slivers to jobs that ask for GPU memory. Other jobs get whole cards.

*--static*
	Make a static slot for each GPU, or for each share of one.

*--by-memory*
	Give a job the GPU memory that it asks for, on one card.

*--numa*
	For each NUMA node, make a slot for GPU jobs and one for CPU jobs.

*--cpus-per-gpu* _n_
	With *--numa*, set the CPUs of the slot for GPU jobs. By default it has half.

*--memory-per-gpu* _size_
	With *--numa*, set the RAM of the slot for GPU jobs. By default it follows the slot's CPUs.

*--divide* _n_, *--repeat* _n_
	Offer each card as _n_ shares, as *map* does. With *--share* or *--by-memory*, *--repeat* is the most jobs on a
	card, 8 by default.

*--packed*
	Fill one card's shares before the next card's.

*--backfill*
	Also make a slot on each card, for jobs with *+BackfillJob = true* that run while its owners are idle.

*--wrapper* _path_
	Name the site's own job wrapper. The default is the one that HTCondor has now.

*--pilot*
	Configure a startd that runs inside this job, without root.

*--submit*
	Print the lines for an access point.

*-o*, *--output* _file_
	Replace this file in one step, instead of printing.

## condor inventory

*slotgpu condor inventory* [_flag_]...

List the GPUs for HTCondor's startd, in the format and with the flags of *condor_gpu_discovery*.

*-properties*, *-extra*
	Add each card's properties, and more of them.

*-nested*, *-not-nested*, *-both*
	Give them as an ad for each card (the default), as prefixed names, or as the ads and the prefixed names that all
	cards share.

*-short-uuid*, *-uuid*, *-by-index*
	Name cards by short UUID (the default), by whole UUID, or as CUDA0 and so on, which changes when a card is lost.

*-repeat* [_n_], *-divide* [_n_]
	List each card _n_ times. *-divide* divides its memory.

*-packed*
	Keep each card's copies together.

*-backfill*
	List each card once more at the end, for its backfill slot.

*-cuda*, *-hip*, *-device* _n_, *-only* _list_
	List only NVIDIA's cards, AMD's, card _n_, or these cards.

*-keep* _list_
	List these ids even if their cards are gone.

*-share* _list_, *-cap* _mib_
	Repeat only these ids, and add the rules for slivers of them. *-cap* is the most that jobs may have of a card
	together.

*-layout* _text_
	Name the drop-in that the startd has started with.

*-config*
	Use the syntax of HTCondor's configuration.

*-tag* _name_, *-prefix* _name_
	Use this name in place of "GPUs", and in place of "CUDA" or "GPU".

## condor cron

*slotgpu condor cron* [*--expect* _ids_] [*--lost* _file_] [*--collect*]

Print the node's health as an ad, for HTCondor's *STARTD_CRON*.

*--expect* _ids_
	Name the cards that should be here. The default is those in the map.

*--lost* _file_
	Note the lost cards in this file, and reconfigure the startd when they change.

*--collect*
	Also do what *collect* does, for a startd that runs jobs as itself.

## condor lost

*slotgpu condor lost* _file_

Print the line of configuration that takes offline the cards that *condor cron* has noted in the file. The startd runs this
when it reads its configuration.

## condor evictions

*slotgpu condor evictions*

Print the backfill jobs that cannot be parked and hold memory that an owner is waiting for, as an ad for *STARTD_CRON*.

## condor prepare

*slotgpu condor prepare*

Print nothing if the job's slot can be given, and else an ad that sends the job back to the queue. HTCondor's starter
runs this before each job.

## slurm config

*slotgpu slurm config* [*--shards* _n_] [*--backfill*] [*--gres* | *--enroot*]

Print the lines for _slurm.conf_ that record every job and put its tasks under the preload. Where a line would replace
one of the site's, a comment says what to do instead.

*--shards* _n_
	Also offer each card as _n_ shards, each with an equal part of its memory.

*--backfill*
	Also offer each card as the resource *backfill*, for jobs that run while its owners are idle.

*--gres*
	Print this node's lines for _gres.conf_.

*--enroot*
	Print the hook for enroot's _hooks.d_ that containers under pyxis need.

## slurm prolog

*slotgpu slurm prolog* [_option_]...

Serve as Slurm's *Prolog*, *Epilog*, *TaskProlog* or *TaskEpilog*, as *SLURM_SCRIPT_CONTEXT* says. As the *TaskProlog*, and
without that variable, print the lines that put a task under the preload. It reads the order of this node's GPUs and their
shards from the _slurm.conf_ at *SLURM_CONF*, and from the _gres.conf_ beside it. _lib/slotgpu/slotgpu-prolog_ is the same
command as one word.

*--config* _file_, *--map* _file_, *--state-dir* _directory_
	Name the site's policy, map or state directory, if it is not in the usual place. A job's own variables do not count.

*--enroot*
	Serve as a hook of enroot's.

# EXIT STATUS

*0*
	Success. For *doctor*, all is well or the node has no GPU.

*1*
	A failure, a finding of *doctor*, or a program that *inspect* says cannot run here.

*2*
	A wrong call.

*run* exits as its command does. It exits with 125 if it fails itself, 126 if the command cannot be run, and 127 if the
command is not found.

# ENVIRONMENT

*libslotgpu*(7) lists the variables that the library reads too.

*SLOTGPU_HISTORY*
	The file of ended jobs.

*SLOTGPU_PROBE_TIMEOUT*
	The seconds to wait for a vendor's runtime. The default is 20.

*NO_COLOR*
	If set, headings on a terminal are not bold.

# FILES

_/var/lib/slotgpu/usage.jsonl_
	The history, with a JSON record on each line. Users other than root keep theirs under *XDG_STATE_HOME*.

_/var/lib/slotgpu/.messages.UID_
	The messages of that user's past jobs, which only they and root can read.

_lib/slotgpu/slotgpu-main_, under the prefix
	The program that *slotgpu* executes for every command but *run*.

# EXAMPLES

Make each card four shares for HTCondor's jobs:

```
slotgpu condor config --divide 4 >/etc/condor/config.d/90-slotgpu
```

Run a program on a quarter of one card, and keep its record:

```
slotgpu run --gpus 1 --memory 25% --report usage.json -- ./train
```

Find out why a slot's jobs see no GPU:

```
slotgpu run --slot slot1 -- slotgpu doctor
```

# SEE ALSO

*slotgpu.conf*(5), *slots.map*(5), *libslotgpu*(7)

The manual is in _share/doc/slotgpu_, under the prefix.
