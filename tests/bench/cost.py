"""What the shim adds to programs, each beside the same program without it. docs/benchmarks.md has the methods."""
import itertools
import re
import shutil
import statistics
from pathlib import Path

from assignments import htcondor
from binaries import library, program
from hooks import table
from report import Report, as_later_process
from simnode import POCL, PROGRAMS, SHIM, STACKS, STANDIN_OPENCL, TESTS, TOOL, finish, python

SIMULATOR = PROGRAMS / "lib/libgpusim.so"

CALLGRIND_SLOWNESS = 5

# /run is a tmpfs on real nodes. On the simulated one, only /dev is.
IN_MEMORY = {"SLOTGPU_STATE_DIR": "/dev/slotgpu"}

# What a starter gives a job. The shim looks at every variable of every process.
CONDOR_JOB = {"_CONDOR_SLOT": "slot1_1", "_CONDOR_AssignedGPUs": "", "_CONDOR_SCRATCH_DIR": "/tmp/dir_1",
              **{f"_CONDOR_{name}": "/tmp/dir_1/file" for name in ("JOB_AD", "MACHINE_AD", "JOB_IWD", "JOB_PIDS",
                                                                   "CHIRP_CONFIG", "WRAPPER_ERROR_FILE", "BIN")},
              **{f"VARIABLE_{number}": "value" for number in range(50)}}

LOADER = """
    #include <dlfcn.h>
    int main(int count, char **paths)
    {
        while (--count)
            if (!dlsym(dlopen(paths[count], RTLD_NOW), "unused"))
                return 1;
    }
"""


def helper(host, name, *flags):
    return program(host.directory / name, "-O2", "-D_GNU_SOURCE", *flags,
                   source=(TESTS / f"bench/{name}.c").read_text())


def in_job(host, preload, *command, env=None):
    return host.job("none", *as_later_process(preload), *command, env=env)


def instructions(host, preload, *command):
    report = in_job(host, preload, "valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", *command,
                    env={"PYTHONHASHSEED": 0, "OPENBLAS_NUM_THREADS": 1}).err
    return int(re.search(r"Collected : (\d+)", report)[1])


def time_row(report, label, result, target_ms, together=1):
    """From the output of alternate.c. Other load only adds to the wall time, so its least counts."""
    wall, cpu, our_wall, our_cpu = zip(*([float(word) / 1000 / together for word in line.split()]
                                         for line in result.lines))
    wall, our_wall, cpu, our_cpu = min(wall), min(our_wall), statistics.median(cpu), statistics.median(our_cpu)
    report.row(label, f"{our_cpu - cpu:+.2f} on {cpu:.2f} ms of CPU, {our_wall - wall:+.2f} on {wall:.2f} ms in all",
               target_ms and max(our_cpu - cpu, our_wall - wall) <= target_ms)


def instant_libcuda(node):
    """It has every function that the shim binds, and each returns at once. A launch ends the process."""
    bodies = {name: "" for _, name, _ in table("cuda/hooks.def")}
    bodies.update(dict.fromkeys(("cuModuleLoadData", "cuModuleGetFunction", "cuCtxSetCurrent", "cuCtxSynchronize"), ""),
                  cuDeviceGetCount="*(int *)out = 1;", cuDeviceGet="*(int *)out = 0;", cuCtxGetCurrent="*out = 8;",
                  cuDevicePrimaryCtxRetain="*out = 8;", cuDeviceTotalMem_v2="*out = 1L << 34;",
                  cuDeviceGetPCIBusId=f'__builtin_strcpy((char *)out, "{node.pci(0)[0]}");',
                  cuLaunchKernel="__builtin__exit(0);", cuDeviceGetUuid="return 1;", cuDeviceGetUuid_v2="return 1;")
    return library(node.directory / "instant/libcuda.so.1", source="".join(
        f"int {name}(long *out) {{ {body} return 0; }}" for name, body in bodies.items()))


def measure_start(report):
    report.heading("Added to a process that uses no GPU (target: 25k instructions, no file, no thread, 64 KiB)")
    host = report.host()
    stepper, empty = helper(host, "count_steps"), library(host.directory / "libempty.so")
    for label, preload, env in (("an empty preload", empty, {}), ("the shim", SHIM, {}),
                                ("the shim, 60 more variables, under HTCondor", SHIM, CONDOR_JOB)):
        bare, total = (int(in_job(host, each, stepper, "/bin/true", env=env).out) for each in ("", preload))
        report.row(label, f"{total - bare:+6} on {bare} instructions",
                   total - bare <= 25000 if preload == SHIM else None)

    node = report.node("driver")
    env = {**CONDOR_JOB, **htcondor(node, 0)}
    bare, total = (int(node.tool("run", "--", *as_later_process(each), stepper, "/bin/true", env=env).out)
                   for each in ("", SHIM))
    report.row("the same in a slot with a GPU", f"{total - bare:+6} on {bare} instructions", total - bare <= 25000)

    (one, two), (our_one, our_two) = ([int(in_job(host, each, stepper, *parent, "/bin/true", env=CONDOR_JOB).out)
                                       for parent in ([], ["/usr/bin/env"])] for each in ("", SHIM))
    report.row("a parent's exec under HTCondor", f"{our_two - two - 2 * (our_one - one):+6} instructions")

    traces = [in_job(host, "", "strace", "-f", "-E", f"LD_PRELOAD={each}", "/bin/true").err for each in (empty, SHIM)]
    files, threads = (len(re.findall(call, traces[1], re.M)) - len(re.findall(call, traces[0], re.M))
                      for call in ("^open", "^clone"))
    report.row("beyond the library itself", f"{files} files, {threads} threads", files == threads == 0)

    look = ["setarch", "-R", "grep", "^Anonymous:", "/proc/self/smaps_rollup"]
    bare, total = (int(in_job(host, each, *look).out.split()[1]) for each in ("", SHIM))
    report.row("private memory", f"{total - bare:+6} on {bare} KiB", total - bare < 64)


def measure_loading(report):
    report.heading("Added to dlopen and dlsym (target: 1% on `import numpy`, and linear in the libraries)")
    host = report.host()
    bare, total = (instructions(host, each, *python("import numpy")) for each in ("", SHIM))
    report.row("import numpy", f"{total - bare:+} on {bare} instructions, {100 * (total / bare - 1):.3f}%",
               total <= 1.01 * bare)

    loader, first = program(host.directory / "loader", source=LOADER), library(host.directory / "lib0.so")
    paths = [shutil.copy(first, host.directory / f"copy{number}.so") for number in range(1000)]
    start = {each: instructions(host, each, loader) for each in ("", SHIM)}
    for count in (10, 100, 1000):
        bare, total = ((instructions(host, each, loader, *paths[:count]) - start[each]) // count for each in start)
        report.row(f"each of {count} libraries", f"{total - bare:+} on {bare} instructions")


def measure_gpu_start(report):
    report.heading("Added to a GPU process up to its first launch (target: 1 ms, also among 64)")
    node, once = report.node("driver"), ["abandon", "--kernel-us", 0]
    timer, env = helper(node, "alternate"), {"LD_LIBRARY_PATH": instant_libcuda(node).parent, **IN_MEMORY}
    for together, rounds in ((1, 300), (64, 10)):
        result = node.job("0", *as_later_process(SIMULATOR), timer, rounds, together, SIMULATOR, f"{SHIM} {SIMULATOR}",
                          "cu-client", *once, env=env)
        time_row(report, f"an instant libcuda, each of {together}", result, 1, together)


def measure_launch(report):
    report.heading("Added to a launch by a job that is alone, with no limit (target: 10 instructions)")
    for stack in ("driver", "hip6"):
        if report.wants(stack):
            report.cost(stack, 10, report.node(stack), "0 --weight 3", [STACKS[stack].client, "count-launch"])


def shims_instructions(profile: Path) -> int:
    """Its own, and those of its calls to libc. The profile is callgrind's, with no strings compressed."""
    total, caller, callee, is_call = 0, "", "", False
    for line in profile.read_text().splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            caller = value
        elif key == "cob":
            callee = value
        elif key == "calls":
            is_call = True
        elif re.match(r"[\d+*-]", line):
            if caller == str(SHIM) and (not is_call or "libc.so" in callee):
                total += int(line.split()[1])
            callee, is_call = "", False
    return total


def measure_mean_launch(report: Report) -> None:
    """A lone job with a full queue needs no timestamps. It tries them ever more rarely, so its run is the longest."""
    report.heading("Instructions of the shim, and of libc for it, in a launch: the mean for kernels of 0.2 ms")
    cases = [("alone", "", "--sync-every 500 --seconds 20", 10),
             ("below --limit 30%", "--limit 30%", "--sync-every 10 --duty 20 --seconds 3", 150),
             ("held to --limit 30%, with its waits", "--limit 30%", "--sync-every 500 --seconds 3", None)]
    for stack, (case, options, burn, target) in itertools.product(("driver", "hip6"), cases):
        if report.wants(label := f"{stack}, {case}" + (f" (target: {target})" if target else "")):
            node = report.node(stack, slow=CALLGRIND_SLOWNESS)
            job = node.start_job(f"0 {options}", "valgrind", "--tool=callgrind", "--fair-sched=yes", "-q",
                                 "--toggle-collect=spin_with", "--zero-before=getc*", "--compress-strings=no",
                                 f"--callgrind-out-file={node.directory}/profile", STACKS[stack].client, "burn",
                                 "--kernel-us", 200, "--pause", *burn.split())
            assert job.stdout.readline() == "ready\n"  # the first launches are a start's cost
            print(file=job.stdin, flush=True)
            job.wait()  # for longer than a test may take
            launches = finish(job).figures["kernels"]
            mean = shims_instructions(node.directory / "profile") / launches
            report.row(label, f"{mean:5.1f} over {launches:.0f} launches", target and mean <= target)


def measure_enqueue(report):
    report.heading("Added to an OpenCL enqueue (target: 300 ns)")
    for label, place, slot, env in (("a stand-in driver", report.node("driver"), "0", STANDIN_OPENCL),
                                    ("PoCL", report.host(), "opencl:pocl:0", POCL)):
        enqueue = helper(place, "enqueue", "-lOpenCL")
        both = ["sh", "-c", f"for i in 1 2 3 4 5; do SLOTGPU_LEAVE=1 {enqueue} && {enqueue} || exit; done"]
        runs = [list(map(int, line.split())) for line in place.job(slot, *both, env=env).lines]
        (call, finish), (our_call, our_finish) = (map(min, zip(*runs[side::2])) for side in (0, 1))
        report.row(label, f"{our_call - call:+} on {call} ns, and later {our_finish - finish:+} on {finish} ns in "
                   "clFinish", our_call - call <= 300)


def measure_run(report):
    report.heading("Added by `slotgpu run -- true` (target: 3 ms)")
    node = report.node("driver")
    timer = helper(node, "alternate")
    for label, options in (("with no slot", []), ("as a job on one GPU", ["--gpus", "0"])):
        result = node.run("env", "-u", "LD_LIBRARY_PATH", timer, 200, 1, "", "", "/bin/true",
                          "--or", TOOL, "run", *options, "--", "/bin/true", env=IN_MEMORY)
        time_row(report, label, result, 3)
