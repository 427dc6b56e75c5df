"""A job sees the GPUs of its slot, and no others."""
from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path

from findings import Cases, Finding, expect, judge, need
from gpu_node import GpuNode, program


def view(node: GpuNode) -> Cases:
    """The runtimes list the slot, in its order."""
    last = node.gpus[-1]

    def order(client: Path) -> Finding:
        need(len(node.gpus) > 1, "two cards")
        slot = node.gpus[::-1][:2]
        return expect(node.job(",".join(gpu["id"] for gpu in slot), client, "list").listed,
                      [gpu["pci"] for gpu in slot])

    def listed(slot: str, value: str, wanted: list[str], client: Path) -> Finding:
        return expect(node.job(slot, "env", f"CUDA_VISIBLE_DEVICES={value}", client, "list", status=None).listed,
                      wanted)

    def preloaded() -> Finding:
        preload = node.job("none", "printenv", "LD_PRELOAD").out.strip()
        return expect(node.run("sh", "-c", '"$0" list', node.client,
                               env={"LD_PRELOAD": preload, "SLOTGPU_GPUS": last["id"]}).listed, [last["pci"]])

    for client in node.clients:
        yield f"{client.name}: two cards in reverse", partial(order, client)
        yield f"{client.name}: an empty slot", partial(listed, "none", "0", [], client)
    for value, wanted in (("0", [last["pci"]]), ("1", []), ("0,1", [last["pci"]])):
        yield f"one card, and the job asks for {value}", partial(listed, last["id"], value, wanted, node.client)
    yield "a script under a bare preload", preloaded
    yield "a child that has left the job", lambda: expect(
        node.job(last["id"], "env", "SLOTGPU_LEAVE=1", node.client, "list").listed, [last["pci"]])


def other_views(node: GpuNode) -> Cases:
    """nvidia-smi and OpenCL list one card for a slot of one, and none for an empty slot."""
    def nvidia_smi() -> Finding:
        need(node.is_nvidia and shutil.which("nvidia-smi"), "nvidia-smi")
        one, none = (node.job(slot, "nvidia-smi", "-L", status=None).out for slot in (node.card, "none"))
        return expect([one.count("GPU "), node.gpus[0]["uuid"] in one, none.count("UUID")], [1, True, 0])

    def opencl() -> Finding:
        need(node.gpus[0]["index"]["opencl"] is not None, "an OpenCL driver for the card")
        count = program("from gpuapi import *; show(len(OpenCL().devices(CL_GPU)))")
        return expect([node.job(slot, *count).json for slot in (node.card, "none")], [1, 0])

    yield "nvidia-smi", nvidia_smi
    yield "OpenCL", opencl


def guard(node: GpuNode) -> Cases:
    """An index past the slot is explained, or folded into it."""
    def explained(client: Path) -> Finding:
        result = node.job(node.card, client, "set", 5, status=1)
        return judge(result.lines == ["101"] and "(5): this job has 1 GPU" in result.err, result.err.strip())

    def folded(client: Path) -> Finding:
        return expect(node.job(f"{node.card} --guard fold", client, "set", 5).lines, ["0"])

    for client in node.clients:
        yield f"{client.name}: explained", partial(explained, client)
        yield f"{client.name}: folded", partial(folded, client)
