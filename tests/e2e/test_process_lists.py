"""On a shared card, the vendors' lists of processes have all of the job's own and none of its neighbours'."""
import os
import re

import pytest
from marks import as_root
from simnode import PROGRAMS, STANDIN_MIG, TESTS, TOOL, python

HOLD = "cu-client alloc 100 --hold 60"
WITHOUT_SHIM = f"LD_PRELOAD={PROGRAMS}/lib/libgpusim.so"
RUNNING = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"

# `hold COMMAND` starts it, waits until it has its memory, and prints its pid as the node knows it.
SCRIPT = """
    hold() { exec {out}< <(exec "$@"); read -u $out; echo "own $!"; held+=($!); }
    trap 'kill "${held[@]}"' EXIT
"""


def start_neighbour(node, client="cu-client", **where):
    """Returns the pid of another job's process on card 0."""
    process = node.start_job("0", "sh", "-c", f"echo $$; exec {client} alloc 1000 --hold 60", **where)
    pid = int(process.stdout.readline())
    assert process.stdout.readline() == "ok\n"
    return pid


def own_and_listed(result):
    return ([int(line.split()[1]) for line in result.lines if line.startswith("own ")],
            sorted(int(line) for line in result.lines if line.isdigit()))


def test_nvidia_smi_shows_only_the_jobs_processes(nvidia):
    neighbour = start_neighbour(nvidia)
    assert nvidia.run(*RUNNING.split()).lines == [str(neighbour)]
    assert "No running processes" in nvidia.job("0 --memory 4G", "nvidia-smi").out

    result = nvidia.job("0 --memory 4G", "bash", "-c", f"{SCRIPT} hold {HOLD}; nvidia-smi; nvidia-smi pmon -c 1")
    assert re.findall(r"(\d+) +\S*C\S* .*cu-client", result.out) == [result.lines[0].split()[1]] * 2

    nvidia.policy("mode = observe")
    assert nvidia.job("0", *RUNNING.split()).lines == [str(neighbour)]


def test_each_of_nvmls_lists_has_the_jobs_size(nvidia):
    """Each answer is the code and the count when asked for the size, and then the first pid."""
    program = python("""
        from gpuapi import *
        library, answers = nvml(), []
        device, entries = nvml_device(library, 0), (c_uint * 64)()
        for name in [f"{kind}RunningProcesses{version}" for kind in ("Compute", "Graphics", "MPSCompute")
                     for version in ("", "_v2", "_v3")] + ["AccountingPids"]:
            function, count = getattr(library, f"nvmlDeviceGet{name}"), c_uint()
            size = [function(device, byref(count), None), count.value]
            entries[0] = 0
            ok(function(device, byref(count), entries))
            answers.append([*size, entries[0]])
        details = (c_uint * 6)(24 | 1 << 24)
        size = [library.nvmlDeviceGetRunningProcessDetailList(device, details), details[2]]
        entries[0], ctypes.cast(details, ctypes.POINTER(c_void_p))[2] = 0, ctypes.addressof(entries)
        ok(library.nvmlDeviceGetRunningProcessDetailList(device, details))
        show(answers + [[*size, entries[0]]])
    """)
    on_idle_card, neighbour = nvidia.run(*program).json, start_neighbour(nvidia)
    assert nvidia.run(*program).json == [[7, 1, neighbour]] * 11
    assert nvidia.job("0", *program).json == on_idle_card
    own, answers = nvidia.job("0", "bash", "-c", f'{SCRIPT} hold {HOLD}; "$@"', "-", *program).lines
    assert answers == str([[7, 1, int(own.split()[1])]] * 11)


def test_accounting_keeps_the_jobs_ended_processes_and_not_earlier_ones(nvidia):
    script = "sh -c 'echo own $$; exec cu-client alloc 100'; nvidia-smi --query-accounted-apps=pid --format=csv"
    for _ in range(2):
        own, listed = own_and_listed(nvidia.job("0", "sh", "-c", script))
        assert listed == own


def test_utilisation_has_only_the_jobs_samples(nvidia):
    neighbour, gone = start_neighbour(nvidia), int(nvidia.run("sh", "-c", "echo $$").out)
    own, *answers = nvidia.job("0", *python(f"""
        import os
        from gpuapi import *
        library, answers = nvml(), []
        device, words = nvml_device(library, 0), (c_uint * 1000)()
        for pids in ("{neighbour} %d {gone}" % os.getpid(), "{neighbour}"):
            os.environ["STANDIN_SAMPLES"] = pids
            count, head = c_uint(), (c_uint64 * 3)(24 | 1 << 24 | 72 << 32, 0, ctypes.addressof(words))
            library.nvmlDeviceGetProcessUtilization(device, None, byref(count), c_uint64(0))
            answers.append([library.nvmlDeviceGetProcessUtilization(device, words, byref(count), c_uint64(0)),
                            words[0:8 * count.value:8]])
            answers.append([library.nvmlDeviceGetProcessesUtilizationInfo(device, head),
                            words[2:10 * (head[0] >> 32):10]])
        show(os.getpid(), *answers)
    """), env=STANDIN_MIG).json
    assert answers == [[0, [own, gone]]] * 2 + [[6, []]] * 2


# ---- Which processes are the job's ----

def holder(before, orphan=False):
    """Holds memory once `before` has run. An orphan has no ancestor in the job."""
    return python(f"""
        import os, sys, time
        from gpuapi import *
        if {orphan} and os.fork():
            sys.exit()
        {before}
        cuda_context(cuda())
        print(os.getpid(), flush=True)
        time.sleep(60)
    """)


# As setproctitle does in Ray's workers.
OVERWRITE_ENVIRONMENT = ("os.environ.update(os.environ); "
                         "start, end = map(int, open('/proc/self/stat').read().split()[49:51]); "
                         "ctypes.memset(start, 0, end - start)")

LIST_BESIDE = f'exec 3< <(exec "$@"); read -u 3 pid; echo $pid; {RUNNING}; kill $pid'

# Each of these leaves just one sign of its job.
HOLDERS = {
    "ledger": holder(OVERWRITE_ENVIRONMENT, orphan=True),
    "marker": ["env", WITHOUT_SHIM, *holder("", orphan=True)],
    "parent": ["env", WITHOUT_SHIM, *holder(OVERWRITE_ENVIRONMENT)],
}


@pytest.mark.parametrize("sign", HOLDERS)
def test_a_process_is_known_by_any_one_sign(nvidia, sign):
    start_neighbour(nvidia)
    own, *listed = nvidia.run("bash", "-c", LIST_BESIDE, "-", *HOLDERS[sign], bare=True, env={"SLOTGPU_GPUS": 0}).lines
    assert listed == [own]


def test_a_job_has_its_inner_jobs_processes_and_they_only_their_own(nvidia):
    start_neighbour(nvidia)
    outer, inner = f'{SCRIPT} hold {HOLD}; {TOOL} run -- bash -c "$0"', f"{SCRIPT} hold {HOLD}; {RUNNING}"
    own, listed = own_and_listed(nvidia.job("0", "bash", "-c", outer, inner))
    assert listed == own[1:]
    outer = f"{SCRIPT} hold {TOOL} run -- sh -c 'echo $$ >pid; exec {HOLD}'; {RUNNING}"
    assert own_and_listed(nvidia.job("0", "bash", "-c", outer))[1] == [int((nvidia.directory / "pid").read_text())]


def test_a_step_has_its_jobs_other_steps_but_not_a_job_that_it_submitted(nvidia):
    own, listed = own_and_listed(nvidia.run("bash", "-c", f"""{SCRIPT}
        hold env SLURM_STEP_ID=0 SLURM_STEP_GPUS=2 {HOLD}
        sent="LD_PRELOAD=$LD_PRELOAD SLOTGPU_MARKER=$SLOTGPU_MARKER"
        hold env SLOTGPU_LEAVE=1 env $sent SLURM_JOB_ID=8 sh -c 'exec {HOLD}'
        SLURM_STEP_ID=1 SLURM_STEP_GPUS=2 {RUNNING}
    """, bare=True, env={"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": 2}))
    assert listed == own[:1]


def test_a_job_with_no_state_knows_its_processes(nvidia):
    start_neighbour(nvidia)
    own, listed = own_and_listed(nvidia.job("0", "bash", "-c", f"{SCRIPT} hold {HOLD}; {RUNNING}",
                                            env={"SLOTGPU_STATE_DIR": "/proc/none", "TMPDIR": "/proc/none"}))
    assert listed == own


@as_root
@pytest.mark.skipif(os.readlink("/proc/self/ns/pid") != "pid:[4026531836]", reason="needs the host's pid namespace")
def test_of_processes_that_cannot_be_read_only_another_users_is_hidden(nvidia):
    start_neighbour(nvidia)
    untraceable = python("""
        import ctypes, os, sys, time
        if os.fork():
            sys.exit()
        library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert not library.cuInit(0) and not library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        print(os.getpid(), flush=True)
        time.sleep(60)
    """)
    own, *listed = nvidia.job("0", "bash", "-c", LIST_BESIDE, "-", *untraceable, user=1234).lines
    assert listed == [own]


@as_root
def test_a_pid_namespace_loses_none_of_the_jobs_processes(nvidia):
    """The driver gives the host's pids, which mean nothing there."""
    program = python("""
        from gpuapi import *
        library, entries = nvml(), (c_uint * 64)()
        ok(library.nvmlDeviceGetComputeRunningProcesses_v3(nvml_device(library, 0), byref(c_uint(8)), entries))
        show(entries[0])
    """)
    own, listed = own_and_listed(nvidia.job(
        "0", "bash", "-c", f'{SCRIPT} hold {HOLD}; unshare --pid --fork --mount-proc "$@"', "-", *program))
    assert listed == own


# ---- AMD ----

@pytest.mark.needs("hip7", "smi")
def test_amds_lists_have_only_the_jobs_processes(amd):
    neighbour = start_neighbour(amd, "hip-client")
    program = [TESTS / "sim/with-smi", *python("""
        from gpuapi import *
        from smiapi import *
        library, module, count, entries = rsmi(), amdsmi(), c_uint(), (c_uint * 64)()
        gpus = module.amdsmi_get_processor_handles()
        ok(library.rsmi_compute_process_info_get(None, byref(count)))
        ok(library.rsmi_compute_process_info_get(entries, byref(count)))
        pids = entries[0:8 * count.value:8]
        def indices(function):
            count = c_uint(8)
            return ok(function(pids[0], entries, byref(count))) or entries[:count.value]
        show(pids, [process["process_id"] for process in module.amdsmi_get_gpu_compute_process_info()],
             [[process["pid"] for process in module.amdsmi_get_gpu_process_list(gpu)] for gpu in gpus],
             {process["pid"]: [gpu["gpu_index"] for gpu in process["gpus"]]
              for process in module.amdsmi_get_gpu_process_list_by_pid(gpus)},
             indices(library.rsmi_compute_process_gpus_get),
             indices(ctypes.CDLL("libamd_smi.so").amdsmi_get_gpu_compute_process_gpus))
    """)]

    def expected(pid, index, count):
        return [[pid], [pid], [[pid] * (i == index) for i in range(count)], {str(pid): [index]}, [index], [index]]

    assert amd.run(*program).json == expected(neighbour, 0, 4)

    # The inner job uses only the outer's second card.
    result = amd.job("3,0", "bash", "-c", f"""{SCRIPT} hold {TOOL} run --gpus 1 -- sh -c '
        echo $$ >pid; exec hip-client alloc 100 --hold 60' >/dev/null; "$@" """, "-", *program)
    assert result.json == expected(int((amd.directory / "pid").read_text()), 1, 2)
