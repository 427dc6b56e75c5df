"""Files are UTF-8. One in another encoding gets the command that converts it."""
import re

import pytest
from history import lines, record
from simnode import TOOL

UUID = "GPU-5368a050-1111-2222-3333-444444444440"
LISTING = f"GPU 0: NVIDIA A100 (UUID: {UUID})\r\n"


def advice(result):
    return re.search(r"`(iconv .*)`", result.err)[1]


@pytest.mark.parametrize("codec, name", [
    ("utf-16", "UTF-16"), ("utf-16-le", "UTF-16LE"), ("utf-16-be", "UTF-16BE"), ("utf-32", "UTF-32"),
    ("cp1252", "WINDOWS-1252")])
def test_the_advised_line_makes_a_policy_readable(nvidia, codec, name):
    policy = nvidia.directory / "my policy"
    policy.write_bytes("[user jürgen]\r\nmode = enforce\r\n[user root]\r\nmode = “enforce”\r\n".encode(codec))
    policy.chmod(0o604)
    nvidia.env["SLOTGPU_CONFIG"] = policy.name
    refused = nvidia.job("0", "true", status=125)
    assert f"looks like {name}, and must be UTF-8" in refused.err
    nvidia.run("sh", "-c", advice(refused))
    assert nvidia.job("0", "true").err == ""
    assert "jürgen" in policy.read_text("utf-8") and policy.stat().st_mode & 0o777 == 0o604


def test_the_advised_line_makes_a_map_readable(nvidia):
    (nvidia.directory / "map").write_bytes("[slot a]\r\ngpus = 3, 1\r\n".encode("utf-16"))
    nvidia.env["SLOTGPU_MAP"] = "map"
    nvidia.run("sh", "-c", advice(nvidia.tool("run", "--slot", "a", "true", status=125)))
    assert nvidia.tool("run", "--slot", "a", "cu-client", "list").listed == nvidia.pci(3, 1)


def test_the_advised_line_makes_an_import_readable(host):
    (host.directory / "input").write_bytes(LISTING.encode("utf-16"))
    converter = advice(host.run("sh", "-c", f"{TOOL} map --from - <input", status=1))
    assert UUID in host.run("sh", "-c", f"{converter} <input | {TOOL} map --from -").out
    host.run("sh", "-c", advice(host.tool("map", "--from", "input", status=1)))
    assert UUID in host.tool("map", "--from", "input").out


def test_the_advised_line_makes_a_history_readable(host):
    (host.directory / "input").write_bytes(lines(record(1)).encode("utf-16"))
    converter = advice(host.tool("usage", "input", status=1))
    assert host.run("sh", "-c", f"{converter} <input | {TOOL} usage --json -").json == record(1)


def test_an_included_gres_conf_is_not_taken_for_an_empty_one(host):
    (host.directory / "more.conf").write_bytes("Name=gpu File=/dev/nvidia1\n".encode("utf-16"))
    (host.directory / "gres.conf").write_text("Name=gpu File=/dev/nvidia0\nInclude more.conf\n")
    assert "more.conf: this looks like UTF-16" in host.tool("map", "--from", "gres.conf", status=1).err
