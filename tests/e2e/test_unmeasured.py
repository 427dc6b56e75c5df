"""Time that could not be measured is null and degrades the record. It is never 0 and `unused`."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from marks import on, timed
from simnode import PROGRAMS, python


def check_is_unknown(node):
    record = node.record()
    assert node.truth()["busy_s"] > 0.1
    assert (record["gpus"][0]["gpu_seconds"], record["degraded"]) == (None, True)
    assert record["gpus"][0]["method"] != "unused"


def system_library(name):
    return Path(subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip())


@timed
@on("hip5")
@pytest.mark.parametrize("client, maker", [("hsa-client", PROGRAMS / "bin/hsa-client"),
                                           ("hip-client", Path("libamdhip64.so.5"))], ids=["hsa", "hip"])
def test_a_queue_that_was_made_in_an_unknown_way(node, stack, client, maker):
    changed = node.directory / "changed" / maker.name
    changed.parent.mkdir()
    shutil.copy(maker if maker.is_absolute() else system_library(maker), changed)
    changed.write_bytes(changed.read_bytes().replace(b"hsa_queue_create\0", b"hsa_queue_invent\0"))
    result = node.job("0", changed if maker.name == client else client, "burn", "--kernel-us", 20000, "--seconds", 0.4,
                      env={"LD_LIBRARY_PATH": f"{changed.parent}:{PROGRAMS}/rocr-unknown"})
    changed.unlink()
    assert result.messages
    check_is_unknown(node)


@on("driver")
def test_with_no_thread_left_the_job_is_told_that_its_limit_does_not_hold(node, stack):
    node.job("0", "true")  # whoever owns the node makes the state directory
    result = node.job("0 --limit 30% --job cramped", *python("""
        import resource
        from gpuapi import *
        driver = cuda()
        cuda_context(driver)
        module = out(driver.cuModuleLoadData, b".version 6.0\\n.target sm_70\\n.address_size 64\\n.entry k() { ret; }")
        kernel = out(driver.cuModuleGetFunction, module, b"k")
        resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
        for _ in range(10):
            ok(driver.cuLaunchKernel(kernel, 20000, 1, 1, 1, 1, 1, 0, None, None, None))
            ok(driver.cuCtxSynchronize())
    """), user=1234 if os.geteuid() == 0 else None)  # the limit does not apply to root
    message, = result.messages
    record = node.record("cramped")
    assert (record["gpus"][0]["gpu_seconds"], record["degraded"]) == (None, True)

    # The advice after the semicolon speaks of limits too, but of the system's.
    assert "thread" in message and "limit" in message.partition(";")[0]
