"""A job that starts real Apptainer, in an image with glibc 2.17."""
import pytest
from containers import IMAGE, apptainer, needs_image
from marks import timed
from simnode import SHIM, TOOL, listed

pytestmark = needs_image


@pytest.fixture(scope="module")
def amd(make_machine):
    return make_machine(amd=4)


@pytest.fixture(scope="module")
def nvidia(make_machine):
    return make_machine(nvidia=4)


def test_without_slotgpu_a_contained_job_sees_no_gpu(amd):
    assert len(amd.run(*apptainer("", "hip-client", "list"), user="ann").listed) == 4
    assert amd.run(*apptainer("--contain", "hip-client", "list"), user="ann", status=1).listed == []


@timed
@pytest.mark.parametrize("options", ["", "--contain", "--cleanenv", "--pid", "-C", "--compat", "-C --rocm", "-C --nv"])
def test_the_view_the_cap_and_the_accounting_go_in(amd, options):
    name = f"job{options.replace(' ', '')}"
    script = "hip-client list; hip-client alloc 3000 3000; hip-client burn --seconds 0.2"
    result = amd.job(f"3,1 --memory 4G --job {name}", *apptainer(options, "sh", "-c", script), user="ann")
    assert listed(result.out) == amd.pci(3, 1)
    assert "\nok\n2\n" in result.out
    assert result.err.count("\n") == len(result.messages) == 1
    record = amd.record(name)
    assert (record["refused_allocations"], record["degraded"]) == (1, False)
    assert record["gpus"][0]["gpu_seconds"] > 0


def test_a_contained_job_has_only_its_slots_device_files(amd):
    result = amd.job("2", *apptainer("--contain", "sh", "-c", "echo /dev/kfd* /dev/dri/*"), user="ann")
    assert result.out.split() == ["/dev/kfd", f"/dev/dri/renderD{amd.gpus[2]['minor']}"]
    assert amd.job("none", *apptainer("-c", "sh", "-c", "echo /dev/kf*"), user="ann").out == "/dev/kf*\n"


@pytest.mark.parametrize("options", ["-C", "-C --nv"])
def test_nvidia_under_a_bare_preload(nvidia, options):
    result = nvidia.run(*apptainer(options, "cu-client", "list"), user="ann", bare=True, env={"SLOTGPU_GPUS": "2,0"})
    assert (result.listed, result.err) == (nvidia.pci(2, 0), "")


def test_the_jobs_own_binds_and_preloads_stay(amd):
    script = 'export APPTAINER_BINDPATH=/etc/condor APPTAINERENV_LD_PRELOAD=libm.so.6; exec "$@"'
    inside = "ls /etc/condor/condor_config; echo $LD_PRELOAD"
    result = amd.job("0", "sh", "-c", script, "-", *apptainer("-C", "sh", "-c", inside), user="ann")
    assert (result.lines, result.err) == (["/etc/condor/condor_config", f"{SHIM}:libm.so.6"], "")


@pytest.mark.parametrize("script, options", [
    ("unset LD_PRELOAD SLOTGPU_MARKER", "-C"), ("true", "--env A=1,LD_PRELOAD=libm.so.6"),
    ("true", "-e --env=LD_PRELOAD=")],
    ids=["unset, as glideinWMS does", "replaced", "emptied"])
def test_the_job_goes_in_whatever_is_done_to_the_preload(amd, script, options):
    command = apptainer(options, "sh", "-c", "hip-client list; hip-client alloc 3000 3000; true")
    result = amd.job("3,1 --memory 4G", "sh", "-c", f'{script}; exec "$@"', "-", *command, user="ann")
    assert listed(result.out) == amd.pci(3, 1) and result.out.endswith("\nok\n2\n")


@pytest.mark.parametrize("call", [
    "apptainer {} --env-file own.env", "apptainer {} -C --env-file=other.env,own.env",
    "apptainer {} --env-file <(cat own.env)", "APPTAINER_ENV_FILE=own.env apptainer {}"])
def test_the_job_goes_in_beside_the_preload_of_an_environment_file(amd, call):
    words = " ".join(map(str, apptainer("")[1:-1]))
    inside = "echo $LD_PRELOAD $NAME; hip-client list; hip-client alloc 3000 3000; true"
    script = f"""printf 'NAME=libm\\nexport LD_PRELOAD="$NAME.so.6"' >own.env; echo A=1 >other.env
        {call.format(words)} {IMAGE} sh -c '{inside}'"""
    result = amd.job("3,1 --memory 4G", "bash", "-c", script, user="ann")
    assert result.lines[0] == f"{SHIM}:libm.so.6 libm"
    assert listed(result.out) == amd.pci(3, 1) and result.out.endswith("\nok\n2\n")


def test_other_environment_files_and_the_commands_own_options_stay(amd):
    words = " ".join(map(str, apptainer("--env-file <(echo A=1)")))
    script = f"""echo LD_PRELOAD= >own.env
        {words} sh -c 'echo $A $LD_PRELOAD "$@"' - --env LD_PRELOAD= --env-file own.env"""
    assert amd.job("1", "bash", "-c", script, user="ann").lines == [f"1 {SHIM} --env LD_PRELOAD= --env-file own.env"]


def test_a_containers_program_has_numbers_if_it_loads_the_library_and_otherwise_uuids(nvidia):
    def shown(*program, **options):
        result = nvidia.job("3,1", *apptainer("-B /usr:/host", *program), user="ann", **options)
        return dict(line.split("=", 1) for line in result.lines if "=" in line)["CUDA_VISIBLE_DEVICES"]

    libraries = "/host/lib/x86_64-linux-gnu"
    dynamic = f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries, "/host/bin/env"
    uuids = f"{nvidia.uuid(3)},{nvidia.uuid(1)}"
    assert (shown(*dynamic), shown("env")) == ("0,1", uuids)  # the image's own programs are static
    nvidia.path("/home/ann/no-binds.conf").write_text("user bind control = no\nbind path = /usr:/host\n")
    assert shown(*dynamic, env={"APPTAINER_CONFIG_FILE": "no-binds.conf"}) == uuids


def test_a_job_inside_a_job_takes_its_own_slot_in(amd):
    inner = [TOOL, "run", "--gpus", "1", "--"]
    assert amd.job("3,2", *inner, *apptainer("-C", "hip-client", "list"), user="ann").listed == amd.pci(2)


def test_the_commands_own_flags_are_not_taken_for_apptainers(amd):
    result = amd.job("1", *apptainer("-c", "sh", "-c", "hip-client list", "-w", "--writable"), user="ann")
    assert (result.listed, result.err) == (amd.pci(1), "")


def test_a_writable_container_still_starts_and_the_job_is_told(amd):
    amd.run("cp", "-r", IMAGE, "box", user="ann")
    show = "sh", "-c", "echo $ROCR_VISIBLE_DEVICES"
    result = amd.job("1", "apptainer", "-s", "exec", "--no-home", "-w", "box", *show, user="ann")
    assert result.lines == [amd.uuid(1)] and "--writable" in result.messages[0]


def test_outside_a_job_apptainer_is_left_alone(amd):
    assert "SLOTGPU" not in amd.run(*apptainer("", "env"), user="ann", bare=True).out
