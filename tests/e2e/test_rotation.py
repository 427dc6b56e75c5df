"""The real logrotate runs in the middle of `usage` and of `collect`."""
import gzip
import json
import shutil

import pytest
from diagnosis import library
from history import keep_history, lines, record
from simnode import CACHE, ROOT

pytestmark = pytest.mark.needs("monitoring")

# Runs $ROTATE just before the Nth call that opens a history file or syncs one.
INTERRUPTER = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
static void count(void)
{
    static int calls;
    if (++calls == atoi(getenv("ROTATE_AT")) && (unsetenv("LD_PRELOAD") || system(getenv("ROTATE")))) abort();
}
int fsync(int fd) { count(); return syscall(SYS_fsync, fd); }
int opener(const char *path, int flags, int mode) __asm__("open");
int opener(const char *path, int flags, int mode)
{
    if (strstr(path, "/usage.jsonl")) count();
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
"""


@pytest.fixture(scope="module")
def interrupter(tmp_path_factory):
    return library(tmp_path_factory.mktemp("interrupter") / "i.so", INTERRUPTER) / "i.so"


@pytest.fixture
def history(host):
    """Four files with a record each, as three rotations leave them."""
    path = keep_history(host)
    path.parent.mkdir()
    for number, suffix in enumerate((".3.gz", ".2.gz", ".1", "")):
        text = lines(record(number, job=f"old{number}")).encode()
        path.with_name(path.name + suffix).write_bytes(gzip.compress(text) if "gz" in suffix else text)
    rule = host.directory / "rule"
    rule.write_text((ROOT / "config/logrotate/slotgpu").read_text().replace("/var/lib/slotgpu/usage.jsonl", str(path)))
    rule.chmod(0o644)
    libraries = ":".join(map(str, (CACHE / "monitoring").glob("**/lib/*-gnu")))
    host.env["ROTATE"] = f"LD_LIBRARY_PATH={libraries} {CACHE}/monitoring/usr/sbin/logrotate -f -s status {rule}"
    return path


def interruptions(host, interrupter):
    """The variables for each moment in turn, with the files put back, until the command no longer reaches it."""
    shutil.copytree(host.state.parent, host.directory / "before")
    for step in range(1, 50):
        yield {"LD_PRELOAD": interrupter, "ROTATE_AT": step}
        if not (host.directory / "status").exists():
            assert step > 4
            return
        (host.directory / "status").unlink()
        shutil.rmtree(host.state.parent)
        shutil.copytree(host.directory / "before", host.state.parent)


def stored(history):
    return sorted(json.loads(line)["job"] for path in history.parent.glob("usage*")
                  for line in (gzip.open if path.suffix == ".gz" else open)(path, "rt"))


@pytest.mark.parametrize("names_directory", [False, True])
def test_usage_gives_every_record_once(host, history, interrupter, names_directory):
    for env in interruptions(host, interrupter):
        result = host.tool("usage", "--json", *[history.parent] * names_directory, env=env)
        assert (sorted(json.loads(line)["job"] for line in result.lines), result.err) == (
            ["old0", "old1", "old2", "old3"], ""), env


@pytest.mark.parametrize("compresses_at_once", [False, True])
def test_collect_writes_each_job_once_after_one_that_was_killed(host, history, interrupter, compresses_at_once):
    if compresses_at_once:
        host.run("sed", "-i", "/^ *delaycompress/d", "rule")
        host.run("gzip", f"{history}.1")
    host.job("none --job written", "true")
    ledger, = host.state.iterdir()
    (host.directory / "second-name").hardlink_to(ledger)
    host.tool("collect")
    (host.directory / "second-name").rename(ledger)
    host.run("sh", "-c", "eval $ROTATE; rm status")
    host.job("none --job new", "true")
    for env in interruptions(host, interrupter):
        host.tool("collect", env=env)
        host.tool("collect")
        assert stored(history) == ["new", "old0", "old1", "old2", "old3", "written"], env
        assert not list(host.state.iterdir())


@pytest.mark.parametrize("length", [0, 5, 100])
def test_a_file_that_is_still_being_compressed_is_no_failure(host, history, length):
    rotated = history.with_name("usage.jsonl.1")
    rotated.with_name("usage.jsonl.1.gz").write_bytes(gzip.compress(rotated.read_bytes())[:length])
    result = host.tool("usage", "--json")
    assert (len(result.lines), result.err) == (4, "")
    rotated.unlink()
    assert not length or "cut short" in host.tool("usage", status=1).err
