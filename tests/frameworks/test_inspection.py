"""`slotgpu inspect` on the real PyTorch, JAX and CuPy."""
import pytest
from simnode import CACHE
from wheels import ask

pytestmark = pytest.mark.needs("frameworks")

VENV = CACHE / "frameworks"


def test_the_environment_gets_a_short_yes_on_the_nodes_card(make_node):
    result = make_node(nvidia=1).tool("inspect", VENV)
    assert "  Runs here    yes" in result.lines and len(result.lines) < 15
    assert result.lines[-1].strip().startswith("GPU 0 (sm_90): yes")


def test_pytorch_suits_the_cards_that_it_was_built_for(host):
    torch, = VENV.glob("lib/*/site-packages/torch")
    good, bad = "sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120".split(), ["sm_61", "sm_130", "gfx942"]
    report = ask(host, torch, *good, *bad)
    assert [report[name][0] for name in ("cpu", "libraries", *good)] == ["yes"] * 10
    assert all(report[card][0] == "no" and "torch/lib/libtorch_cuda.so" in report[card][1] for card in bad)
    assert ask(host, *torch.glob("_C.*.so"), "sm_90")["runs"] == "yes"
