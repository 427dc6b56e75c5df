"""The README's commands, as they are written, on a node that runs HTCondor. test_packages.py covers the package."""
import re

import pytest
from installing import run
from pool import Pool, needs_sharing
from simnode import ROOT

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)


@pytest.mark.needs("packaging")
def test_apt_finds_what_the_build_needs():
    first = BLOCKS[1].splitlines()[0]
    run("sh", "-ec", first.replace("apt-get", "apt-get --simulate"), cwd=ROOT)


@needs_sharing
def test_setting_up_a_running_node_and_then_working_by_hand(make_machine):
    _, set_up, by_hand = BLOCKS
    pool = Pool(make_machine(nvidia=2)).start()
    pool.machine.run("sh", "-ec", set_up[set_up.index("slotgpu doctor"):])
    pool.wait_for_slots(1, "SlotgpuSharedGPUs =!= undefined && SlotgpuHealthy")
    script = f"{pool.machine.client} meminfo"
    assert "total 4096" in pool.submit("bob", script, "request_gpus = 1", "gpus_minimum_memory = 4GB").output()

    output = pool.machine.run("sh", "-ec", by_hand, user="ann").out
    assert "Hours held" in pool.machine.path("/home/ann/gpus.html").read_text()
    assert "4096MiB" in output and re.search(r"^ann +1 ", output, re.M) and "/bin/ls" in output


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                f"{page.name} links to {target}#{anchor}")
