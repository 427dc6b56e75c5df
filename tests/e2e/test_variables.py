"""A job's own visibility variables pick within its slot, and never reach outside."""
import pytest
from assignments import htcondor, slurm, slurm_cards
from marks import each_pair_once, each_value_once, on, on_each_vendor, on_hip
from simnode import TESTS, TOOL, python

AMD_VARIABLES = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]


def listed(node, stack, setting, slot="3,1"):
    return node.job(slot, "env", *setting.split(), stack.client, "list", status=None).listed


@each_pair_once
@on_each_vendor
@pytest.mark.parametrize("export", ["uuids", "indices"])
@pytest.mark.parametrize("value, seen", [("0", [3]), ("1,0", [1, 3]), ("0,1,2,3", [3, 1]), ("2", []), ("-1", [])])
def test_numbers_count_within_the_slot(node, stack, export, value, seen):
    assert listed(node, stack, f"CUDA_VISIBLE_DEVICES={value}", f"3,1 --export {export}") == node.pci(*seen)


@on_hip
@pytest.mark.parametrize("variable", AMD_VARIABLES)
def test_each_variable_orders_hips_view(node, stack, variable):
    assert listed(node, stack, f"{variable}=1,0") == node.pci(1, 3)


@on_hip
def test_hips_variable_stacks_on_rocrs(node, stack):
    assert listed(node, stack, "ROCR_VISIBLE_DEVICES=2,0 HIP_VISIBLE_DEVICES=0", "3,1,0") == node.pci(0)


@on_each_vendor
def test_a_uuid_picks_only_inside_the_slot(node, stack):
    variable = "CUDA_VISIBLE_DEVICES" if stack.vendor == "nvidia" else "ROCR_VISIBLE_DEVICES"
    assert listed(node, stack, f"{variable}={node.uuid(1)}") == node.pci(1)
    assert listed(node, stack, f"{variable}={node.uuid(0)}") == []


@on_each_vendor
def test_unsetting_every_variable_leaves_the_slot(node, stack):
    assert listed(node, stack, " ".join(f"-u {name}" for name in AMD_VARIABLES)) == node.pci(3, 1)


@on("hip6", "driver")
def test_a_value_set_after_the_library_loaded_counts(node, stack):
    load, ask = ("hip()", "hip_addresses(hip())") if stack.vendor == "amd" else \
        ("ctypes.CDLL('libcuda.so.1')", "cuda_addresses(cuda())")
    assert node.job("3,1", *python(f"""
        import os
        from gpuapi import *
        {load}
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        show({ask})
    """)).json == node.pci(1)


@on("driver")
def test_libcuda_still_refuses_a_duplicate(node, stack):
    result = node.job("3,1", "env", "CUDA_VISIBLE_DEVICES=0,0", stack.client, "list", status=1)
    assert result.lines[-1] == "error 101"


def variables(result):
    return dict(line.split("=", 1) for line in result.lines if line.split("=")[0] in AMD_VARIABLES)


def exported(node, slot, **options):
    return variables(node.job(slot, "env", **options))


def test_a_job_gets_numbers_on_every_card(nvidia, amd):
    for node in nvidia, amd:
        assert [exported(node, slot) for slot in ("0,1", "3,1", "2", "none")] == [
            {"CUDA_VISIBLE_DEVICES": value} for value in ("0,1", "0,1", "0", "-1")]


def test_uuids_can_be_asked_for(nvidia, amd):
    assert exported(nvidia, "3,1 --export uuids") == {"CUDA_VISIBLE_DEVICES": f"{nvidia.uuid(3)},{nvidia.uuid(1)}"}
    assert exported(amd, "3,1 --export uuids") == {"ROCR_VISIBLE_DEVICES": f"{amd.uuid(3)},{amd.uuid(1)}",
                                                   "CUDA_VISIBLE_DEVICES": "0,1"}


def test_a_job_gets_the_kind_of_value_that_its_scheduler_gave(nvidia, amd):
    def given(node, env, *command):
        return variables(node.run(*command, "env", bare=True, env=env))

    assert given(nvidia, slurm(nvidia, 3, 1)) == given(amd, slurm(amd, 3, 1)) == {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert given(nvidia, htcondor(nvidia, 3, 1)) == {"CUDA_VISIBLE_DEVICES": f"{nvidia.uuid(3)},{nvidia.uuid(1)}"}
    assert given(nvidia, htcondor(nvidia, 3, 1), TOOL, "run", "--gpus=1") == {"CUDA_VISIBLE_DEVICES": nvidia.uuid(1)}
    assert given(nvidia, htcondor(nvidia, 3, 1, by_uuid=False)) == {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert given(amd, htcondor(amd, 3, 1)) == {"CUDA_VISIBLE_DEVICES": "0,1"}


@each_value_once
@on_each_vendor
@pytest.mark.parametrize("cards", [(1,), (1, 2), (0, 3), (2, 3)], ids=str)
@pytest.mark.parametrize("scheduler, source", [(slurm, "SLURM_JOB_GPUS"), (htcondor, "_CONDOR_AssignedGPUs")])
def test_the_schedulers_own_list_means_the_slot(node, stack, cards, scheduler, source):
    env = scheduler(node, *cards)
    slot = node.run(stack.client, "list", bare=True, env=env).listed
    assert sorted(slot) == node.pci(*cards)
    for variable in AMD_VARIABLES if stack.vendor == "amd" else AMD_VARIABLES[:1]:
        script = f'export {variable}="${source}"; printenv {variable} >&2; {stack.client} list'
        result = node.run("sh", "-c", script, bare=True, env=env)
        assert (result.listed, result.err) == (slot, ",".join(map(str, range(len(cards)))) + "\n")


@on("hip6", "driver")
def test_that_list_means_the_slot_when_the_program_itself_copies_it(node, stack):
    ask = "hip_addresses(hip())" if stack.vendor == "amd" else "cuda_addresses(cuda())"
    result = node.run(*python(f"""
        import os
        from gpuapi import *
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["SLURM_JOB_GPUS"]
        show({ask})
    """), bare=True, env={"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "1,2"})
    assert (sorted(result.json), result.err) == (sorted(slurm_cards(node)[1:3]), "")


def test_in_a_step_the_whole_jobs_list_means_the_steps_cards(nvidia):
    env = {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "1,2,3", "SLURM_STEP_ID": 0, "SLURM_STEP_GPUS": "2,3"}
    result = nvidia.run("sh", "-c", "CUDA_VISIBLE_DEVICES=$SLURM_JOB_GPUS cu-client list", bare=True, env=env)
    assert (result.listed, result.err) == (slurm_cards(nvidia)[2:], "")


@pytest.mark.parametrize("option, cards", [("-i ", "1,2"), ("--id=", "1"), ("-i ", "3")])
def test_nvidia_smi_takes_the_schedulers_list(nvidia, option, cards):
    result = nvidia.run("sh", "-c", f"nvidia-smi {option}$SLURM_JOB_GPUS --query-gpu=pci.bus_id --format=csv,noheader",
                        bare=True, env={"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": cards})
    assert [line.lower()[4:] for line in result.lines] == [slurm_cards(nvidia)[int(i)] for i in cards.split(",")]


@each_value_once
@on_each_vendor
@pytest.mark.parametrize("value, folded", [("3", "1"), ("2,3,4", "0,1"), ("3,1", "1"), ("1,2", "1,0")])
def test_a_child_gets_a_folded_list_and_the_guard_still_says_so(node, stack, value, folded):
    result = node.job("3,1 --guard fold", "env", f"CUDA_VISIBLE_DEVICES={value}", "sh", "-c",
                      f"echo x $CUDA_VISIBLE_DEVICES; {stack.client} list")
    assert (result.lines[0], result.listed) == (f"x {folded}", node.pci(*([3, 1][int(i)] for i in folded.split(","))))
    assert [message.split(":")[0] for message in result.messages] == [f"CUDA_VISIBLE_DEVICES={value}"]
    assert node.record()["guarded_calls"] == 1


@pytest.mark.parametrize("value", ["", "-1", "7"])
def test_an_inherited_value_that_is_dropped_is_reported(nvidia, value):
    env = {"CUDA_VISIBLE_DEVICES": value, "HIP_VISIBLE_DEVICES": value}
    for result in (nvidia.job("3,1", "cu-client", "list", env=env),
                   nvidia.run("cu-client", "list", bare=True, env={**env, "SLOTGPU_GPUS": "3,1"})):
        assert result.listed == nvidia.pci(3, 1)
        assert [message.split(" was set before the job")[0] for message in result.messages] == [
            f"CUDA_VISIBLE_DEVICES={value}"]


def test_an_images_own_choice_survives_entry(amd):
    assert amd.job("3,2,1,0", "hip-client", "list", env={"HIP_VISIBLE_DEVICES": "0,1"}).listed == amd.pci(3, 2)


def test_inherited_host_numbers_are_replaced(nvidia):
    assert nvidia.job("2,3", "cu-client", "list", env={"CUDA_VISIBLE_DEVICES": "2,3"}).listed == nvidia.pci(2, 3)


@pytest.mark.needs("smi")
@pytest.mark.parametrize("guard, value, seen", [("fold", "3", [1]), ("fold", "2,3,4", [0, 1]), ("error", "1,2", [0, 1]),
                                                ("error", "3", []), ("fold", "1", [1])])
def test_a_framework_that_applies_the_programs_own_value_to_nvml_or_amdsmi_agrees(nvidia, amd, guard, value, seen):
    """PyTorch takes the numbers up to the first that the library does not list. 1,2 is the scheduler's own list."""
    for node, prefix, listing in (nvidia, [], "by_nvml"), (amd, [TESTS / "sim/with-smi"], "by_amdsmi"):
        result = node.run(*prefix, *python(f"""
            import itertools, os
            from gpuapi import *
            def by_nvml():
                library, address = nvml(), {{gpu["uuid"]: gpu["pci"] for gpu in {node.gpus}}}
                count = out(library.nvmlDeviceGetCount_v2, kind=c_int).value
                return [address[nvml_uuid(library, nvml_device(library, i))] for i in range(count)]
            def by_amdsmi():
                import amdsmi
                amdsmi.amdsmi_init()
                return [amdsmi.amdsmi_get_gpu_device_bdf(gpu) for gpu in amdsmi.amdsmi_get_processor_handles()]
            os.environ["CUDA_VISIBLE_DEVICES"] = "{value}"
            cards = {listing}()
            show([cards[i] for i in itertools.takewhile(lambda i: i < len(cards), [{value}])])
        """), bare=True, env={"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "1,2", "SLOTGPU_GUARD": guard})
        assert result.json == [slurm_cards(node)[1 + i] for i in seen]
