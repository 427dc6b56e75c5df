"""Where Apptainer's own options end. A shell of that name stands in for it, and shows what it was given."""
import shutil

import pytest


@pytest.mark.parametrize("words, is_writable", [
    # An option without a value is followed by the next option, or by the image.
    ("--oom-kill-disable -w box", True), ("--compat32 --writable box", True), ("--intel-hpu -w box", True),
    ("--oom-kill-disable image -w", False), ("--compat32 image -w", False), ("--sif-fuse image -w", False),
    # A value is neither.
    ("--no-env A -w box", True), ("--overlay a.img -w box", True), ("--hostname -w box", False),
    ("-eB /a -w box", True), ("--pids-limit -1 -w box", True),
    # Options of later releases.
    ("--new -w box", True), ("--new 5 -w box", True), ("--no-new a -w box", True), ("--new a.sif -w", False),
    ("--new docker://a -w", False), ("--new box -w", False),
    # Other spellings.
    ("--writable=1 box", True), ("--writable=false box", False), ("-w=false box", False), ("-- box -w", False)])
def test_the_options_end_at_the_image(host, words, is_writable):
    shutil.copy("/bin/sh", host.directory / "apptainer")
    (host.directory / "exec").write_text('echo "$APPTAINER_BINDPATH"')
    (host.directory / "box/.singularity.d").mkdir(parents=True)
    result = host.run("./apptainer", "exec", *words.split(), bare=True, env={"SLOTGPU_GPUS": "none"})
    assert ("libslotgpu.so" not in result.out) == is_writable  # nothing can be bound into such a container
