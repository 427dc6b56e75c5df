"""slotgpu inspect --gpu, and the note on a static CUDA runtime that the guard cannot reach."""
import re
import subprocess

import pytest
from binaries import bundle, fatbin, inspect, library
from simnode import CACHE, PROGRAMS
from wheels import ask, elf, write_all


def answers(host, code, *cards):
    report = ask(host, write_all(host.directory, {"liba.so": elf("liba.so", code=code)}) / "liba.so", *cards)
    return [report[card][0] for card in cards]


def test_named_nvidia_cards(host):
    cards = "sm_75 sm_80 sm_86 sm_90 sm_90a sm_100 sm_103f sm_120 gfx942".split()
    assert answers(host, fatbin("sm_80", "sm_90a", "sm_100f"), *cards) == "no yes yes yes yes yes yes no no".split()
    assert answers(host, fatbin("compute_80"), "sm_75", "sm_130") == ["no", "yes"]
    assert host.tool("inspect", "--gpu", "SM_90,sm_75", "--gpu=sm_90", "liba.so", status=1).lines[-5:] == [
        "  Runs here    no", "               CPU: yes", "               libraries: yes",
        "               GPU sm_90: yes, a driver for CUDA 12.4 or later compiles the PTX for compute_80 at the first "
        "start", "               GPU sm_75: no, liba.so has no code for sm_75; build it with nvcc -arch=sm_75"]


@pytest.mark.parametrize("targets, expected", [
    (["gfx90a"], "yes yes yes yes no"), (["gfx90a:xnack+"], "unclear yes no yes no"),
    (["gfx90a:xnack+", "gfx90a:xnack-"], "yes yes yes yes no"),
    (["gfx90a:sramecc+", "gfx9-4-generic"], "unclear unclear unclear no yes")])
def test_named_amd_cards_in_each_mode(host, targets, expected):
    cards = "gfx90a gfx90a:xnack+ gfx90a:xnack- gfx90a:sramecc-:xnack+ gfx942".split()
    assert answers(host, bundle(*targets), *cards) == expected.split()


def test_a_named_card_replaces_those_here_and_their_override(make_node):
    node = make_node(amd=1)
    path = write_all(node.directory, {"liba.so": elf("liba.so", code=bundle("gfx942"))}) / "liba.so"
    report = ask(node, path, "gfx942", env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})
    assert [(verdict["gpu"], verdict["architecture"], verdict["runs"]) for verdict in report["verdicts"][2:]] == [
        (None, "gfx942", "yes")]


@pytest.mark.parametrize("name", [
    "", "h100", "9.0", "sm90", "sm_", "sm_9", "sm_99", "sm_090", "sm_900", "sm_80a", "sm_90f", "sm_90:xnack+",
    "compute_90", "gfx", "gfx94", "gfx9999", "gfx11-generic", "gfx90a:", "gfx90a:xnack", "gfx90a:xnack+:xnack-",
    "gfx942" + "0" * 99])
def test_a_name_that_is_no_architecture(host, name):
    result = host.tool("inspect", "--gpu", name, "/bin/ls", status=2)
    assert not result.out and len(result.messages) == 1
    assert re.match(f"--gpu: '{re.escape(name[:60])}' (is no GPU architecture|cannot have the feature)",
                    result.messages[0])


def test_only_a_named_nvidia_card_excuses_the_driver(host):
    write_all(host.directory, {"liba.so": elf("liba.so", "libnvidia-absent.so.1", code=fatbin("sm_90"))})
    report = ask(host, "liba.so", "sm_90")
    assert (report["runs"], report["expected"]) == (
        "yes", [{"library": "libnvidia-absent.so.1", "from": "the card's driver", "sure": True}])
    for cards in [], ["gfx942"]:
        assert ask(host, "liba.so", *cards)["problems"] == ["liba.so needs libnvidia-absent.so.1, which is not found"]


def test_rocm_on_another_node_is_not_known(host):
    write_all(host.directory, {"liba.so": elf("liba.so", "libamdhip64.so.99", code=bundle("gfx942"))})
    assert ask(host, "liba.so", "gfx942")["libraries"] == (
        "unclear", "libamdhip64.so.99 is not here, and must come from the ROCm on the card's node")


@pytest.mark.needs("cudart")
def test_a_stripped_static_runtime_gets_a_note(host):
    """The library has no kernel, as CuPy's has none."""
    archive = CACHE / "cudart/13/nvidia/cu13/lib/libcudart_static.a"
    source = "int cudaSetDevice(int); int use(int i) { return cudaSetDevice(i); }"
    whole = library(host.directory / "libwhole.so", archive, "-lstdc++", source=source)
    subprocess.run(["strip", "-o", host.directory / "libbare.so", whole], check=True)
    subprocess.run(["strip", "-o", host.directory / "client", PROGRAMS / "bin/cuda-client"], check=True)
    for path, is_stripped in [(whole, False), ("libbare.so", True), ("client", True),
                              (PROGRAMS / "bin/cuda-client", False), (archive.with_name("libcudart.so.13"), False)]:
        assert ask(host, path, "sm_90")["parts"][0]["stripped_cuda_runtime"] == is_stripped, path
    assert host.tool("inspect", "--gpu", "sm_90", "client").lines[1] == (
        "  Note         the static CUDA runtime in client is stripped: there a bad device index would go "
        "unexplained, and the guard's `fold` and `abort` cannot act")
    assert "in client, libbare.so is stripped" in host.tool("inspect", "--gpu", "sm_90", ".", status=None).out
    assert inspect(host, whole)["parts"][0]["apis"]["cuda_runtime"] == "built_in"
