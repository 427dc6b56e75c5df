"""amd-smi, rocm-smi and their libraries show the slot, in HIP's order and with its cap."""
import re
import shutil
import subprocess

import pytest
from mi300a import Mi300a
from simnode import CACHE, MIB, TESTS, python

pytestmark = pytest.mark.needs("hip5", "hip7", "smi")

LIBRARIES = CACHE / "smi/usr/lib/x86_64-linux-gnu"
CARD_MIB = 16384
BOTH = "show(rsmi_cards(rsmi()), amdsmi_cards(amdsmi()))"


def program(source):
    return [TESTS / "sim/with-smi", *python("from gpuapi import *; from smiapi import *\n" + python(source)[-1])]


def idle(addresses, mib=CARD_MIB):
    return [[address, mib, 0] for address in addresses]


def test_the_commands_show_the_slot_in_order_with_its_cap(amd):
    def rocm_smi(result):
        return [(card["PCI Bus"].lower(), int(card["VRAM Total Memory (B)"]) // MIB) for card in result.json.values()]

    def amd_smi(result):
        return [(card["bus"]["bdf"], card["vram"]["size"]["value"]) for card in result.json["gpu_data"]]

    for read, command in ((rocm_smi, "rocm-smi --showbus --showmeminfo vram"), (amd_smi, "amd-smi static -b -v")):
        assert read(amd.run(*command.split(), "--json")) == [(pci, CARD_MIB) for pci in amd.pci(0, 1, 2, 3)]
        result = amd.job("3,1 --memory 4G", *command.split(), "--json")
        assert (read(result), result.messages) == ([(pci, 4096) for pci in amd.pci(3, 1)], [])


def test_all_that_rocm_smi_says_of_a_card_is_as_bare(amd):
    command = ["rocm-smi", "--showallinfo", "--showtoponuma", "--json"]
    bare, result = amd.run(*command).json, amd.job("2,3,0", *command)
    assert len({str(card) for card in bare.values()}) == 5
    assert result.json == {"card0": bare["card2"], "card1": bare["card3"], "card2": bare["card0"],
                           "system": bare["system"]}
    assert result.messages == []


def test_an_index_is_hips_whatever_the_jobs_variables_say(amd):
    assert amd.job("2,3,0", "hip-client", "list").listed == amd.pci(2, 3, 0)
    assert amd.job("2,3,0", "env", "HIP_VISIBLE_DEVICES=1", *program("""
        module = amdsmi()
        show(rsmi_cards(rsmi()), amdsmi_cards(module),
             [module.amdsmi_get_gpu_enumeration_info(gpu)["hip_id"] for gpu in module.amdsmi_get_processor_handles()])
    """)).json == [idle(amd.pci(2, 3, 0))] * 2 + [[0, 1, 2]]


def test_answers_that_hold_indices_have_the_jobs(amd):
    weights, identifiers, event = amd.job("2,3,0", *program("""
        library, identifiers, event = rsmi(), (c_uint * 32)(), (c_uint * 512)()
        ok(library.rsmi_dev_device_identifiers_get(1, identifiers))
        ok(library.rsmi_event_notification_init(2))
        ok(library.rsmi_event_notification_get(1000, byref(c_uint(4)), event))
        show([ask(library.rsmi_topo_get_link_weight, 0, i) for i in (1, 2)], [identifiers[1], identifiers[7]], event[0])
    """)).json
    assert weights == [40, 60]  # only the first two share a NUMA node
    assert (identifiers, event) == ([int(amd.gpus[3]["minor"]), 1], 2)


def test_an_index_past_the_slot_is_refused_and_explained(amd):
    result = amd.job("3,1", *program("show(rsmi().rsmi_dev_id_get(2, byref(c_int())))"))
    assert result.json == amd.run(*program("show(rsmi().rsmi_dev_id_get(4, byref(c_int())))")).json != 0
    assert result.messages[0].startswith("rsmi_dev_id_get(2): this job has 2 GPUs")


def test_a_slot_with_no_amd_card_lists_none(make_node):
    assert make_node(amd=2, nvidia=1).job("nvidia:0", *program(BOTH)).json == [[], []]


def test_the_memory_in_use_is_the_jobs_own_under_a_cap(amd):
    neighbour = amd.start_job("3", "hip-client", "alloc", "9000", "--hold", "60", env={"RIG_JOB": "neighbour"})
    assert neighbour.stdout.readline() == "ok\n"
    assert amd.job("3", *program(BOTH)).json == [[[*amd.pci(3), CARD_MIB, amd.truth("neighbour", 3)["mem_mib"]]]] * 2

    command = program("""
        module = amdsmi()
        show(rsmi_cards(rsmi()), amdsmi_cards(module),
             module.amdsmi_get_gpu_vram_usage(module.amdsmi_get_processor_handles()[0]))
    """)
    through_rsmi, through_amdsmi, usage = amd.job("3,1 --memory 25%", "bash", "-c", """
        coproc { exec hip-client alloc 1000 --hold 60; }; read <&${COPROC[0]}; "$@"; kill $COPROC_PID
    """, "-", *command).json
    assert through_rsmi == through_amdsmi == [[*amd.pci(3), 4096, pytest.approx(1008, abs=8)],
                                              [*amd.pci(1), 4096, pytest.approx(8, abs=8)]]
    assert usage == {"vram_total": 4096, "vram_used": through_rsmi[0][2]}


def test_observing_changes_nothing(amd):
    amd.policy("mode = observe")
    assert amd.job("3,1 --memory 4G", *program(BOTH)).json == [idle(amd.pci(0, 1, 2, 3))] * 2


def test_each_copy_of_a_library_shows_the_slot(amd):
    """A wheel brings its own, and the wheel amdsmi gives it another name."""
    for name in ("librocm_smi64.so", "libamd_smi.so"):
        shutil.copy(LIBRARIES / name, amd.directory)
    code = (LIBRARIES / "libamd_smi.so").read_bytes()
    soname, name = re.search(rb"libamd_smi\.so\.\d+\0", code).start(), b"libamd_smi_python.so\0"
    (amd.directory / "libamd_smi_python.so").write_bytes(code[:soname] + name + code[soname + len(name):])
    assert amd.job("3,1 --memory 4G", *program("""
        import os, sys
        found = [rsmi_cards(rsmi(path)) for path in ("librocm_smi64.so", "./librocm_smi64.so")]
        for path in ("libamd_smi.so", "./libamd_smi.so", "./libamd_smi_python.so"):
            os.environ["AMDSMI_LIB_OVERRIDE"] = path
            found.append(amdsmi_cards(amdsmi()))
            for name in [name for name in sys.modules if name.startswith("amdsmi")]:
                del sys.modules[name]
        show(found)
    """)).json == [idle(amd.pci(3, 1), 4096)] * 5
    assert not amd.record()["degraded"]


def test_an_older_libamd_smi_keeps_its_own_indices_in_librocm_smi64(amd):
    """Before ROCm 7 it has the other's functions too, and gets those that PyTorch has loaded first."""
    source = """int rsmi_dev_pci_id_get(int index, long *address);
                int own_first(long *address) { return rsmi_dev_pci_id_get(0, address); }"""
    subprocess.run(["gcc", "-shared", "-fPIC", "-Wl,-soname,libamd_smi.so.24", "-o", amd.directory / "old.so",
                    "-x", "c", "-"], input=source, text=True, check=True)
    assert amd.job("3,1", *program("""
        show(rsmi_cards(rsmi(mode=ctypes.RTLD_GLOBAL))[0][0], address(ask(ctypes.CDLL("./old.so").own_first)))
    """)).json == amd.pci(3, 1)


@pytest.mark.needs("sim")
def test_partitions_keep_the_slots_order_across_cards(tmp_path):
    node, slot = Mi300a(tmp_path / "node"), (5, 3, 1, 4, 2)
    for render in node.fs.glob("sys/class/drm/renderD*"):
        (render / f"device/drm/card{int(render.name[7:]) - 127}").mkdir(exist_ok=True)
    for card in node.fs.glob("sys/bus/pci/devices/*"):
        (card / "mem_info_vram_total").write_text(f"{3 * CARD_MIB * MIB}\n")  # of all its partitions
    through_rsmi, through_amdsmi, sockets = node.job(f"{','.join(map(str, slot))} --memory 25%", *program("""
        library, module = rsmi(), amdsmi()
        show([[address(ask(library.rsmi_dev_pci_id_get, i)), ask(library.rsmi_dev_memory_total_get, i, VRAM) >> 20]
              for i in range(5)],
             [[address(module.amdsmi_get_gpu_bdf_id(gpu)),
               module.amdsmi_get_gpu_memory_total(gpu, module.AmdSmiMemoryType.VRAM) >> 20]
              for gpu in module.amdsmi_get_processor_handles()],
             [module.amdsmi_get_socket_info(socket) for socket in module.amdsmi_get_socket_handles()])
    """)).json
    assert through_rsmi == through_amdsmi == [[pci, 4096] for pci in node.pci(*slot)]
    assert sockets == [pci.partition(".")[0] for pci in node.pci(3, 1, 4, 2)]
