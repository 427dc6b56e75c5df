"""The commands under `slotgpu condor` without a pool, beside HTCondor's own tools."""
import re
import shutil

import pytest
from simnode import CACHE, SHIM, TOOL

OURS = re.compile(r"(Vendor|Architecture|NumaNode)$")


def discovery(major):
    return CACHE / f"condor{major}/libexec/condor/condor_gpu_discovery"


def parse(output):
    """Each card's properties, with the common ones; and under None, the flat attributes."""
    cards, flat = {}, {}
    for name, value in re.findall(r"^(\w+)=(.*)$", output, re.M):
        if value.startswith("["):
            cards[name] = dict(re.findall(r"(\w+)=([^;]*);", value))
        else:
            flat[name] = value
    common = cards.pop("Common", {})
    return {None: flat, **{name: {**common, **own} for name, own in cards.items()}}


def inventory(node, flags, **how):
    return parse(node.tool("condor", "inventory", *flags.split(), **how).out)


@pytest.mark.needs("condor25")
@pytest.mark.parametrize("flags", [
    "", "-properties", "-extra", "-extra -by-index", "-prop -uuid", "-extra -not-nested", "-config -repeat",
    "-extra -divide 4 -packed", "-divide 3 -repeat -properties", "-properties -not-nested -prefix X -tag Cards"])
def test_the_inventory_says_what_the_stock_tool_says(nvidia, flags):
    def comparable(cards):
        # On the simulated node NVML is older than libcuda, and the two tools ask different ones.
        return {card: {name: value for name, value in properties.items()
                       if not OURS.search(name) and "NvidiaDriver" not in name} for card, properties in cards.items()}

    assert comparable(inventory(nvidia, flags)) == comparable(parse(nvidia.run(discovery(25), *flags.split()).out))


@pytest.mark.needs("condor25")
def test_amd_cards_have_stable_ids_and_the_stock_tools_properties(make_node):
    amd = make_node(amd=4, hip=6)
    ours, stock = inventory(amd, "-extra"), parse(amd.run(discovery(25), "-extra").out)
    assert ours[None]["DetectedGPUs"] == '"' + ", ".join(map(amd.uuid, range(4))) + '"'
    for gpu in amd.gpus:
        card, theirs = ours[gpu["uuid"].replace("-", "_")], stock[f"GPU{gpu['index']}"]
        assert (card["Vendor"], card["Architecture"], card["NumaNode"]) == ('"AMD"', '"gfx90a"', gpu["numa"])
        assert {name for name in theirs if card.get(name) != theirs[name]} == {"id", "DeviceName"}


def test_an_amd_card_without_a_uuid_is_named_by_its_address(amd):
    for file in amd.directory.glob("fs/sys/devices/virtual/kfd/kfd/topology/nodes/*/properties"):
        file.write_text(re.sub(r"unique_id \d+", "unique_id 0", file.read_text()))
    name = inventory(amd, "")[None]["DetectedGPUs"].strip('"').split(", ")[2]
    assert name == "PCI-0000-83-00-0"
    assert amd.run("hip-client", "list", bare=True, env={"_CONDOR_AssignedGPUs": name}).listed == amd.pci(2)


def test_a_node_without_gpus_and_a_wrong_flag(make_node):
    node = make_node()
    assert node.tool("condor", "inventory", "-extra").out == "DetectedGPUs=0\n"
    assert "-extar is not a flag" in node.tool("condor", "inventory", "-extar", status=2).err


@pytest.mark.needs("condor24")
@pytest.mark.parametrize("flags", ["-config -extra", "-properties", "-hip -extra"])
def test_the_stock_tool_no_longer_crashes_on_an_amd_node(make_node, flags):
    amd = make_node(amd=4, hip=6)
    assert amd.run(discovery(24), *flags.split(), status=None).status in (-11, 139, -6, 134)
    result = amd.run(discovery(24), *flags.split(), bare=True)
    assert parse(result.out)[None]["DetectedGPUs"].strip('"') == "GPU0, GPU1, GPU2, GPU3"
    assert re.search(r"GlobalMemoryMb=16384\b", result.out)


@pytest.mark.needs("condor24", "condor25")
@pytest.mark.parametrize("major, vendor, flags", [(24, "nvidia", "-extra"), (25, "amd", "-extra"),
                                                  (24, "amd", "-simulate -extra")])
def test_elsewhere_the_stock_tool_is_left_alone(make_node, major, vendor, flags):
    node = make_node(hip=6, **{vendor: 2})
    assert node.run(discovery(major), *flags.split(), bare=True) == node.run(discovery(major), *flags.split())


def cron(node, *options):
    return dict(line.split(" = ", 1) for line in node.tool("condor", "cron", *options).lines)


def test_cron_names_lost_cards_from_the_list_or_from_the_map(amd):
    amd.tool("map", "-o", "/etc/slotgpu/slots.map")
    assert [cron(amd)[name] for name in ("SlotgpuHealthy", "SlotgpuLostGPUs", "SlotgpuProblem")] == ["true", '""', '""']
    assert cron(amd, "--expect", f"{amd.uuid(0)},GPU-0123")["SlotgpuLostGPUs"] == '"GPU-0123"'
    (amd.directory / f"fs/dev/dri/renderD{amd.gpus[2]['minor']}").unlink()
    assert cron(amd)["SlotgpuLostGPUs"] == f'"{amd.uuid(2)}"'
    assert "device file is missing" in cron(amd)["SlotgpuProblem"]


def test_cron_can_collect(nvidia):
    nvidia.job("0 --job done", "true")
    nvidia.tool("condor", "cron", "--collect", env={"SLOTGPU_HISTORY": nvidia.directory / "history"})
    assert '"done"' in (nvidia.directory / "history").read_text()


@pytest.mark.parametrize("mode, healthy", [("enforce", "false"), ("observe", "true")])
def test_a_broken_map_closes_the_node_only_where_it_would_stop_jobs(nvidia, mode, healthy):
    nvidia.policy(f"mode = {mode}")
    nvidia.map('[slot "')
    assert cron(nvidia)["SlotgpuHealthy"] == healthy and "slots.map:1" in cron(nvidia)["SlotgpuProblem"]


def in_slot(node, gpus, machine_ad, job_ad="RequestGPUs = 1"):
    (node.directory / ".machine.ad").write_text(machine_ad)
    (node.directory / ".job.ad").write_text(job_ad)
    return {"_CONDOR_SLOT": "slot1_1", "_CONDOR_AssignedGPUs": gpus, "_CONDOR_JOB_AD": node.directory / ".job.ad",
            "_CONDOR_MACHINE_AD": node.directory / ".machine.ad", "_CONDOR_WRAPPER_ERROR_FILE": node.directory / "why"}


def wrapper(node, env, *command, **how):
    return node.run(SHIM.with_name("slotgpu-wrapper"), *command, env=env, **how)


def test_each_card_has_as_many_shares_as_it_is_named(nvidia):
    env = in_slot(nvidia, "CUDA1,CUDA0,CUDA1", 'SlotgpuShares = 4\nSlotgpuShareMemory = "25%"')
    result = wrapper(nvidia, env, "sh", "-c", "cu-client meminfo; cu-client meminfo --device 1")
    assert re.findall(r"total (\d+)", result.out) == ["8192", "4096"]
    assert [(gpu["share"], gpu["memory_limit_bytes"] >> 20) for gpu in nvidia.record()["gpus"]] == [
        (0.5, 8192), (0.25, 4096)]


def test_repeated_cards_have_a_share_and_no_cap(nvidia):
    wrapper(nvidia, in_slot(nvidia, "CUDA1,CUDA1,CUDA1", "SlotgpuShares = 4"), "true")
    assert [(gpu["share"], gpu["memory_limit_bytes"]) for gpu in nvidia.record()["gpus"]] == [(0.75, None)]


@pytest.mark.parametrize("site_names_policy", [False, True])
def test_a_job_with_no_wrapper_as_under_docker_cannot_choose_the_sites_files(nvidia, site_names_policy):
    (nvidia.directory / "off.conf").write_text("mode = off")
    (nvidia.directory / "site.conf").write_text("guard = fold")
    own = {"SLOTGPU_CONFIG": nvidia.directory / "off.conf", "SLOTGPU_MAP": nvidia.directory / "off.conf",
           "SLOTGPU_STATE_DIR": nvidia.directory / "own"}
    site = nvidia.directory / "site.conf" if site_names_policy else ""
    env = in_slot(nvidia, "CUDA1", f'SlotgpuShares = 4\nSlotgpuShareMemory = "25%"\nSlotgpuConfig = "{site}"',
                  'RequestGPUs = 1\nEnvironment = "' + " ".join(f"{name}={own[name]}" for name in own) + '"')
    result = nvidia.run("sh", "-c", "cu-client meminfo; echo $SLOTGPU_MARKER", bare=True, env={**env, **own})
    assert "total 4096" in result.out and ("guard=fold" in result.out) == site_names_policy
    assert nvidia.record()["slot"] == "slot1_1" and not (nvidia.directory / "own").exists()


def test_a_cpu_job_in_a_leftover_gpu_slot_sees_no_gpu(nvidia):
    env = in_slot(nvidia, "CUDA1", 'SlotgpuShares = 1\nSlotType = "Dynamic"', job_ad="RequestCpus = 1")
    assert wrapper(nvidia, env, "cu-client", "list", status=1).listed == []


def test_only_a_fault_of_the_node_asks_for_a_requeue(nvidia):
    why = nvidia.directory / "why"
    wrapper(nvidia, {**in_slot(nvidia, "CUDA1", ""), "SLOTGPU_MEMORY": "lots"}, "true", status=125)
    assert not why.exists()
    wrapper(nvidia, in_slot(nvidia, "GPU-0badcafe", ""), "true", status=125)
    assert "no GPU GPU-0badcafe on this node" in why.read_text()


def test_without_its_library_the_wrapper_still_runs_cpu_jobs(nvidia):
    alone = shutil.copy(SHIM.with_name("slotgpu-wrapper"), nvidia.directory)
    assert nvidia.run(alone, "echo", "ran", env=in_slot(nvidia, "10000", "")).out == "ran\n"
    assert "cannot find libslotgpu.so" in nvidia.run(alone, "true", env=in_slot(nvidia, "CUDA0", ""), status=125).err


def pilot_settings(node, *prefix, env=None):
    text = node.run(*prefix, TOOL, "condor", "config", "--pilot", "--divide", 2, env=env).out
    return dict(re.findall(r"^(\w+) = (.*)$", text, re.M))


@pytest.mark.parametrize("env", [{"SLURM_JOB_ID": 1, "SLURM_JOB_GPUS": "1,0", "CUDA_VISIBLE_DEVICES": "0,1"},
                                 {"_CONDOR_AssignedGPUs": "CUDA3,CUDA1"}, {"CUDA_VISIBLE_DEVICES": "3,1"}])
def test_a_pilot_advertises_only_its_own_cards_and_a_payload_cannot_leave_them(nvidia, env):
    nvidia.policy("guard = fold")
    settings = pilot_settings(nvidia, env=env)
    assert "+guard=fold+" in settings["SlotgpuPilot"]
    assert settings["SLOTGPU_CARDS"] == f"{nvidia.uuid(1)[:12]},{nvidia.uuid(3)[:12]}"
    assert inventory(nvidia, f"-only {settings['SLOTGPU_CARDS']}")[None]["DetectedGPUs"].count("GPU-") == 2

    ad = f"SlotgpuShares = 1\nSlotgpuPilot = {settings['SlotgpuPilot']}"
    assert wrapper(nvidia, in_slot(nvidia, nvidia.uuid(3)[:12], ad), "cu-client", "list").listed == nvidia.pci(3)
    assert wrapper(nvidia, in_slot(nvidia, "10000", ad), "cu-client", "list", status=1).listed == []
    assert "in this job" in wrapper(nvidia, in_slot(nvidia, nvidia.uuid(0)[:12], ad), "true", status=125).err


@pytest.mark.parametrize("cap, share", [("6G", '"3G"'), ("50%", '"25%"')])
def test_a_pilots_shares_are_parts_of_its_own_cap(nvidia, cap, share):
    assert pilot_settings(nvidia, TOOL, "run", "--gpus", 0, "--memory", cap, "--")["SlotgpuShareMemory"] == share


@pytest.mark.parametrize("options, status, words", [
    ("--static --numa", 2, "only one of"), ("--by-memory --divide 2", 2, "--repeat N"), ("--divide 0", 2, "from 1"),
    ("--wrapper nowhere", 2, "absolute path"), ("--numa --cpus-per-gpu 1000", 1, "lower --cpus-per-gpu"),
    ("--share all --divide 2", 2, "--repeat N"), ("--share all --static", 2, "neither"),
    ("--share none", 1, "names no GPU"), ("--memory-per-gpu 1G", 2, "goes with --numa"),
    ("--numa --memory-per-gpu lots", 2, "--memory-per-gpu"), ("-o /nowhere/90-slotgpu", 1, "/nowhere"),
    ("--submit --static", 2, "no other option")])
def test_a_wrong_request_prints_no_configuration(nvidia, options, status, words):
    result = nvidia.tool("condor", "config", *options.split(), status=status)
    assert result.out == "" and words in result.messages[-1]
