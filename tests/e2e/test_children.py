"""The preload follows the job into its children, and does no harm to those that cannot load it."""
import os
import random
import re
import shutil
import signal

import pytest
from assignments import htcondor, slurm
from binaries import library, program
from marks import as_root, if_exhaustive, on
from platforms import HOST, on_platforms
from simnode import CACHE, PROGRAMS, PYTHON, SHIM, TESTS, TOOL, python

SIMULATOR = PROGRAMS / "lib/libgpusim.so"
WAYS = re.findall(r"WAY\((\w+)\)[,}]", (TESTS / "bystanders/starter.c").read_text())

# Tells whether the process has the shim, and whether it is in the job named "kept".
LOOK = 'echo $(grep -c -m1 libslotgpu /proc/$$/maps) $(echo $SLOTGPU_MARKER | grep -c +job=kept+) $LD_PRELOAD; exit 3'


def starter():
    return HOST.programs / "starter"


def variables(result):
    return dict(line.split("=", 1) for line in result.lines if "=" in line)


# ---- Following ----

@on_platforms("aarch64", "glibc2.17", "glibc2.28", "glibc-newest")
@pytest.mark.parametrize("changes", [
    "A=1", "clear", "LD_PRELOAD= SLOTGPU_MARKER=junk", "+LD_PRELOAD=/dev/null/libslotgpu.so +SLOTGPU_MARKER="])
def test_every_way_to_start_a_child_keeps_the_job(host, platform, changes):
    look = host.directory / "look"
    look.write_text(f"#!/bin/sh\n{LOOK}")
    look.chmod(0o755)
    script = "".join(f"echo {way} $({platform.programs}/starter {changes} {way} {look}; echo $?);" for way in WAYS)
    result = host.job("none --job kept", "sh", "-c", script)
    assert len(WAYS) == 16
    assert result.lines == [f"{way} 1 1 {SHIM} 3" for way in WAYS]


@on_platforms("aarch64", "host", "musl")
def test_old_and_new_glibcs_follow_too(host, platform):
    """A child of the machine's own glibc must not find the other one."""
    for way in "execvp", "execveat", "posix_spawn", "system", "popen":
        result = platform.run(host, "starter", "clear", way, "/usr/bin/printenv", "LD_PRELOAD", preloads=[SHIM])
        assert result.lines == [str(SHIM)], way


@pytest.mark.parametrize("command", [
    ["bash", "-c", 'export LD_PRELOAD=libm.so.6; "$@"', "-"],
    ["sh", "-c", 'unset SLOTGPU_MARKER; LD_PRELOAD=libm.so.6 exec "$@"', "-"],
    ["env", "-i", "LD_PRELOAD=libm.so.6"],
    ["perl", "-e", '%ENV = (LD_PRELOAD => "libm.so.6"); exit system(@ARGV) >> 8'],
    python("import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], env={'LD_PRELOAD': 'libm.so.6'}))")],
    ids=["bash", "dash", "env", "perl", "python"])
def test_the_jobs_own_preloads_are_kept(host, command):
    assert host.job("none --job kept", *command, "/bin/sh", "-c", LOOK, status=3).lines == [f"1 1 {SHIM}:libm.so.6"]


@pytest.mark.needs("bystanders")
@on("cudart", "hip6")
def test_a_script_that_preloads_an_allocator_keeps_its_view_cap_and_record(node, stack):
    script = f"""export LD_PRELOAD=libjemalloc.so.2:{SIMULATOR}
                 {stack.client} list; {stack.client} alloc 3000 3000 3000 >&2; true"""
    result = node.job("3,1 --memory 4G", "bash", "-c", script)
    assert result.listed == node.pci(3, 1)
    assert 3000 <= node.truth(number=3)["peak_mib"] < 4096
    assert (node.record()["refused_allocations"], node.record()["degraded"]) == (2, False)


def test_a_library_that_was_named_by_a_relative_path_follows_to_another_directory(host):
    shutil.copy(SHIM, host.directory)
    result = host.run("env", "LD_PRELOAD=./libslotgpu.so", "sh", "-c", f"cd /; sh -c '{LOOK}'",
                      env={"SLOTGPU_GPUS": "none", "SLOTGPU_JOB": "kept"}, status=3)
    assert (result.out[:4], result.err) == ("1 1 ", "")


def test_nothing_follows_outside_a_job_or_when_the_mode_is_off(host):
    assert host.run("env", "-i", "env", bare=True).out == ""
    host.policy("mode = off")
    assert host.run("env", "-i", "env", bare=True, env={"SLOTGPU_GPUS": "none"}).out == ""


def test_a_huge_environment_needs_no_stack_and_leaks_nothing(host):
    result = host.job("none", *python("""
        import subprocess, threading
        def pages():
            return int(open("/proc/self/statm").read().split()[0])
        def start():
            env = {f"V{number}": "" for number in range(20000)}
            for _ in range(2):
                before = pages()
                lines = [len(subprocess.check_output(["/usr/bin/env"], env=env).split()) for _ in range(16)]
            print(set(lines), pages() - before < 300)
        threading.stack_size(64 << 10)
        threading.Thread(target=start).start()
    """))
    assert result.lines == ["{20002} True"]


# ---- The property ----

def random_changes(chance, node):
    everything = ",".join(node.uuid(number) for number in range(4))
    outer = node.job("0,1,2,3 --job other", "printenv", "SLOTGPU_MARKER").out.strip()
    choices = [
        "clear", "-LD_PRELOAD", "LD_PRELOAD=", "LD_PRELOAD=libm.so.6", "+LD_PRELOAD=libm.so.6", "-SLOTGPU_MARKER",
        "SLOTGPU_MARKER=", "SLOTGPU_MARKER=1+end=", f"SLOTGPU_MARKER={outer}", f"+SLOTGPU_MARKER={outer}",
        "SLOTGPU_GPUS=0,1,2,3", "SLOTGPU_GPUS=0", "SLOTGPU_SLOT=all", "SLOTGPU_MEMORY=16G", "SLOTGPU_JOB=new",
        "SLOTGPU_GUARD=fold", "SLOTGPU_EXPORT=uuids", "SLOTGPU_CONFIG=/etc/slotgpu/off.conf",
        "SLOTGPU_STATE_DIR=/run/x", "SLOTGPU_UUIDS=1", "SLOTGPU_INSIDE=1", "-SLOTGPU_INSIDE",
        "-CUDA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES=0,1,2,3",
        f"CUDA_VISIBLE_DEVICES={everything}", "CUDA_VISIBLE_DEVICES=1", "SLURM_JOB_ID=9", "SLURM_JOB_GPUS=0,1,2,3",
        "SLURM_STEP_ID=1", "SLURM_STEP_GPUS=0,1,2,3", "-SLURM_JOB_ID", "_CONDOR_SLOT=all", "_CONDOR_AssignedGPUs=CUDA0",
        f"_CONDOR_AssignedGPUs={everything}", "_CONDOR_SCRATCH_DIR=/dir_2"]
    while True:
        yield chance.sample(choices, chance.randint(0, 3))


@pytest.mark.parametrize("origin", ["run", "slurm", "htcondor"])
@pytest.mark.parametrize("seed", [1, *if_exhaustive(*range(2, 12))])
def test_no_changes_and_no_ways_to_start_a_child_widen_the_slot_or_lift_the_cap(nvidia, origin, seed):
    """While the job's first process holds 1 GiB of its 2 on each card, no descendant gets 1.5 more."""
    nvidia.map("[slot all]\ngpus = 0,1,2,3")
    (nvidia.etc / "off.conf").write_text("mode = off")
    chance = random.Random(f"{origin}{seed}")
    changes, chains = random_changes(chance, nvidia), []
    simulated = [f"RIG_STATE={nvidia.directory}", f"LD_LIBRARY_PATH={CACHE}/cuda/cuda-compat"]
    for _ in range(12):
        ways = [chance.choice(WAYS) for _ in range(chance.randint(1, 4))]
        chains.append([[str(starter()), *next(changes), way] for way in ways])
    env = {"run": {"SLOTGPU_GPUS": "3,1"}, "slurm": slurm(nvidia, 3, 1), "htcondor": htcondor(nvidia, 3, 1)}[origin]
    result = nvidia.run(*python(f"""
        import shlex, subprocess
        from gpuapi import *
        library = cuda()
        for device in 0, 1:
            cuda_context(library, device)
            ok(library.cuMemAlloc_v2(byref(c_uint64()), c_uint64(1 << 30)))
        last = 'export LD_PRELOAD=$LD_PRELOAD:{SIMULATOR} {" ".join(simulated)}; for verb in list "alloc 1536"; do '
        last += '{PROGRAMS}/bin/cu-client $verb; done'
        outputs = []
        for chain in {chains!r}:
            for depth, words in enumerate(chain[::-1]):
                with open(f"{nvidia.directory}/{{depth}}", "w") as script:
                    script.write("#!/bin/sh\\n" + (last if not depth else shlex.join(command)))
                subprocess.run(["chmod", "+x", script.name])
                command = [*words, script.name]
            outputs.append(subprocess.run(command, capture_output=True, text=True).stdout)
        show(outputs)
    """), bare=True, env={**env, "SLOTGPU_MEMORY": "2G"})
    seen = [set(re.findall(r"^\d+ (\S+) \d+$", output, re.M)) for output in result.json]
    for chain, output, cards in zip(chains, result.json, seen):
        assert "count " in output and cards <= set(nvidia.pci(3, 1)) and "ok" not in output.split(), (chain, output)
    assert sum(map(bool, seen)) >= 4, "too few descendants got a GPU to show anything"


# ---- Leaving, and children that cannot load the library ----

def test_a_child_can_leave_and_the_record_says_so(nvidia):
    found = variables(nvidia.job("3,1", "env", "CUDA_VISIBLE_DEVICES=1", "SLOTGPU_LEAVE=1", "env"))
    assert (found["LD_PRELOAD"], found["CUDA_VISIBLE_DEVICES"]) == (str(SIMULATOR), nvidia.uuid(1))
    assert not {"SLOTGPU_MARKER", "SLOTGPU_LEAVE"} & set(found)
    assert nvidia.record()["degraded"] and "env left the job" in nvidia.record()["first_message"]


@pytest.mark.parametrize("parent", [[], ["env"]], ids=["first", "later"])
def test_a_static_child_gets_uuids_and_its_own_children_get_numbers_again(nvidia, amd, parent):
    for node, variable, after in (nvidia, "CUDA_VISIBLE_DEVICES", "0,1"), (amd, "ROCR_VISIBLE_DEVICES", ""):
        result = node.job("3,1", *parent, "busybox", "sh", "-c", f"echo ${variable}; /bin/sh -c 'echo ${variable}'")
        assert (result.lines, result.err) == ([f"{node.uuid(3)},{node.uuid(1)}", after], "")
        assert not node.record()["degraded"]


def test_a_static_child_keeps_the_jobs_own_choice(nvidia):
    show = "echo $CUDA_VISIBLE_DEVICES"
    for value, bare, after in ("1", nvidia.uuid(1), "1"), ("2", "-1", "-1"):
        result = nvidia.job("3,1", "env", f"CUDA_VISIBLE_DEVICES={value}", "busybox", "sh", "-c",
                            f"{show}; /bin/sh -c '{show}'")
        assert result.lines == [bare, after]


@pytest.mark.parametrize("mode", [0o4755, 0o2755], ids=["setuid", "setgid"])
def test_a_privileged_child_gets_uuids(nvidia, mode):
    """The simulated node ignores these bits, so this looks at what the child was started with."""
    copy = shutil.copy("/bin/cat", nvidia.directory)
    os.chmod(copy, mode)
    result = nvidia.job("3", "env", copy, "/proc/self/environ")
    assert f"CUDA_VISIBLE_DEVICES={nvidia.uuid(3)}" in result.out.split("\0") and result.err == ""


def test_a_child_for_another_processor_gets_no_preload(nvidia):
    """Its loader is a static program that prints its environment, so no 32-bit libc is needed."""
    flags = "-m32", "-nostdlib", "-fno-pie", "-no-pie", "-fno-stack-protector"
    loader = program(nvidia.directory / "loader", *flags, "-static", source=r"""
        void show(char **words)
        {
            for (words += (long)*words + 2; *words; words++)
                for (char *letter = *words;; letter++) {
                    __asm__ volatile("int $0x80" : "=a"((int){0})
                                     : "a"(4), "b"(1), "c"(*letter ? letter : "\n"), "d"(1));
                    if (!*letter)
                        break;
                }
            __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
        }
        __asm__(".globl _start; _start: push %esp; call show");
    """)
    other = program(nvidia.directory / "other", "-m32", "-nostdlib", "-pie", f"-Wl,--dynamic-linker={loader}",
                    source="void _start(void) {}")
    if nvidia.run("env", other, status=None).status:
        pytest.skip("this kernel runs no 32-bit program")
    found = variables(nvidia.job("3", "env", other))
    assert (found["LD_PRELOAD"], found["CUDA_VISIBLE_DEVICES"]) == (str(SIMULATOR), nvidia.uuid(3))
    assert nvidia.record()["degraded"]


@as_root
def test_a_child_in_another_root_gets_uuids_no_message_and_a_degraded_record(nvidia):
    root = nvidia.directory / "root"
    needed = nvidia.run("env", "-u", "LD_PRELOAD", "ldd", "/usr/bin/env").out
    for path in "/usr/bin/env", *re.findall(r"/\S+", needed):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    result = nvidia.job("3", "env", "LD_PRELOAD=", "/usr/sbin/chroot", root, "/usr/bin/env")
    assert (result.err, variables(result)["CUDA_VISIBLE_DEVICES"]) == ("", nvidia.uuid(3))
    assert "LD_PRELOAD" not in variables(result)
    assert nvidia.record()["degraded"] and "cannot be read" in nvidia.record()["first_message"]


# ---- Bystanders ----

@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
def test_another_wrapper_of_exec_sees_each_call_once(host, order):
    other = library(host.directory / "other.so", "-D_GNU_SOURCE", source=r"""
        #include <dlfcn.h>
        long write(int, const void *, unsigned long);
        #define WRAP(name) long name(long a, long b, long c, long d, long e, long f) { \
            write(1, "seen\n", 5); return ((long (*)())dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); }
        WRAP(execve) WRAP(posix_spawn) WRAP(popen)
    """)
    for way in "execve", "vfork", "posix_spawn", "popen":
        result = HOST.run(host, "starter", "clear", way, "/usr/bin/printenv", "LD_PRELOAD",
                          preloads=[SHIM, other][::order])
        assert (result.lines, result.err) == (["seen", str(SHIM)], "")


def test_a_child_that_cannot_start_fails_as_it_does_bare(host):
    (host.directory / "plain").write_text("echo no interpreter")
    shutil.copy(host.directory / "plain", host.directory / "closed")
    (host.directory / "plain").chmod(0o755)
    (host.directory / "loop").write_text(f"#!{host.directory}/loop")
    (host.directory / "loop").chmod(0o755)
    os.mkfifo(host.directory / "pipe", 0o755)
    script = "".join(f"{starter()} clear {way} {host.directory}/{name}; echo $?;"
                     for way in WAYS for name in ("missing", "plain", "closed", "loop", "pipe") if "fexec" not in way)
    assert host.job("none", "sh", "-c", script) == host.run("sh", "-c", script)


def test_system_treats_signals_as_libc_does(host):
    command = python("""
        import os, signal
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
        os.environ.clear()
        os.system("exec grep -E '^Sig(Blk|Ign)' /proc/self/status")
        print(os.system("kill -INT $PPID; kill -TERM $$"), flush=True)
        print([line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "SigCgt"))])
    """)
    result = host.job("none", *command)
    assert result == host.run(*command) and result.lines[2] == str(int(signal.SIGTERM))


def test_the_parent_keeps_its_own_environment(host):
    assert host.job("none", PYTHON, "-c", """if True:
        import ctypes
        libc = ctypes.CDLL(None)
        libc.clearenv()
        libc.popen.restype = libc.getenv.restype = ctypes.c_void_p
        libc.pclose(ctypes.c_void_p(libc.popen(b"true", b"r")))
        libc.system(b"true")
        print(libc.getenv(b"LD_PRELOAD"), libc.getenv(b"SLOTGPU_MARKER"))
    """).lines == ["None None"]


# ---- Another node ----

def sent_elsewhere(node, *options, **env):
    """A job's variables as they look on another machine."""
    found = variables(node.tool("run", *options, "env", env=env))
    found["SLOTGPU_MARKER"] = re.sub(r"\+(host|boot)=", r"+\1=other", found["SLOTGPU_MARKER"])
    return {name: value for name, value in found.items() if re.match("SLOTGPU_|SLURM_|CUDA_VISIBLE", name)}


def test_on_another_node_a_jobs_variables_give_no_slot(nvidia, make_node):
    other = make_node(nvidia=4)
    for env in sent_elsewhere(nvidia, "--gpus=3,1", "--export=uuids"), sent_elsewhere(nvidia, **slurm(nvidia, 3, 1)):
        expected = other.pci(0, 1, 2, 3) if "GPU-" in env["CUDA_VISIBLE_DEVICES"] else other.pci(0, 1)
        result = other.run("sh", "-c", "cu-client list; true", bare=True, env=env)
        assert (result.listed, result.err, other.records()) == (expected, "", [])


def test_on_another_node_a_job_gets_that_nodes_slot(nvidia, make_node):
    other, env = make_node(nvidia=4), sent_elsewhere(nvidia, "--gpus=3")
    assert other.job("2,0", "cu-client", "list", env=env).listed == other.pci(2, 0)
    assert other.run("cu-client", "list", bare=True, env={**env, **slurm(other, 2)}).listed == other.pci(2)
    assert [record["parent"] for record in other.records()] == [None, None]


@as_root
def test_a_container_with_another_name_is_no_other_node(nvidia):
    script = "hostname inner; cu-client list"
    assert nvidia.job("3,1", "unshare", "--uts", "sh", "-c", script).listed == nvidia.pci(3, 1)


# ---- Jobs inside jobs ----

def test_a_job_inside_a_job_can_open_its_outer_jobs_cards_but_sees_its_own(node, stack):
    result = node.job("3,1,0", TOOL, "run", "--gpus=1", "--trace", stack.client, "list")
    opened = re.findall(r"open /dev/(?:nvidia|dri/renderD)(\d+): (ok|denied)", result.err)
    assert result.listed == node.pci(1)
    assert {minor for minor, end in opened if end == "denied"} == {node.gpus[2]["minor"]}


def test_a_script_that_imitates_slurm_keeps_its_slot(nvidia):
    assert nvidia.job("3,1", "env", "SLURM_JOB_ID=1", "cu-client", "list").listed == nvidia.pci(3, 1)


def test_a_damaged_marker_can_be_unset(host):
    result = host.run("sh", "-c", "unset SLOTGPU_MARKER; printenv SLOTGPU_MARKER", bare=True, status=1,
                      env={"SLOTGPU_MARKER": "1+pid=1"})
    assert result.out == ""
