"""The metrics and the files in config/, with the programs that read them."""
import http.client
import json
import os
import re
import shlex
import subprocess

import pytest
from history import ALLOCATOR, WAITER, ask, keep_history, lines, record, started
from marks import as_root
from simnode import CACHE, ROOT, TIMEOUT, TOOL, clean_environment

pytestmark = pytest.mark.needs("monitoring")

CONFIG = ROOT / "config"
UNPACKED = CACHE / "monitoring"
LIBRARIES = [*UNPACKED.glob("usr/lib/*-gnu/systemd"), *UNPACKED.glob("usr/lib/*-gnu"), *UNPACKED.glob("lib/*-gnu")]
NAME = 'x"}\\n{\\'


def use(program, *arguments, text=None):
    """Runs one of the unpacked programs, which must succeed with no complaint."""
    done = subprocess.run([UNPACKED / program, *arguments], input=text, text=True, capture_output=True, timeout=TIMEOUT,
                          env=clean_environment({"LD_LIBRARY_PATH": ":".join(map(str, LIBRARIES))}))
    assert (done.returncode, done.stderr) == (0, ""), done


def scrape(host, directory):
    exporter = host.start(UNPACKED / "usr/bin/prometheus-node-exporter", "--web.listen-address=127.0.0.1:0",
                          "--collector.disable-defaults", "--collector.textfile",
                          f"--collector.textfile.directory={directory}")
    port = next(found[1] for line in exporter.stderr if (found := re.search(r"Listening.*127.0.0.1:([1-9]\d*)", line)))
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=TIMEOUT)
    connection.request("GET", "/metrics")
    return connection.getresponse().read().decode()


def test_the_units_metrics_pass_promtool_and_reach_the_node_exporter(nvidia, host):
    nvidia.job("0 --job over", "true")
    ask(started(nvidia.start_job(f"0,1 --memory 4G --job {NAME}", *ALLOCATOR)), 3000)
    started(nvidia.start(TOOL, "run", "--gpus", "2", "--job", "two\nlines é", *WAITER))
    command = re.search(r"ExecStart=(.*)", (CONFIG / "systemd/slotgpu-metrics.service").read_text())[1]
    nvidia.run(*shlex.split(command.replace("$$", "$").replace("/usr/bin/slotgpu", str(TOOL))),
               env={"DIRECTORY": nvidia.directory})
    use("usr/bin/promtool", "check", "metrics", text=(nvidia.directory / "slotgpu.prom").read_text())

    page = scrape(host, nvidia.directory)
    assert "\nnode_textfile_scrape_error 0\n" in page and "\nslotgpu_running_jobs 2\n" in page
    held = {(gpu, json.loads(job)): float(value) for gpu, job, value in re.findall(
        r'^slotgpu_job_gpu_memory_bytes\{gpu="([^"]*)".*job_id=("(?:\\.|[^"\\])*").* (\S+)$', page, re.M)}
    assert held == {(nvidia.pci(0)[0], NAME): nvidia.record(NAME)["gpus"][0]["memory_bytes"],
                    (nvidia.pci(1)[0], NAME): 0, (nvidia.pci(2)[0], "two?lines é"): 0}
    rules = (CONFIG / "prometheus/slotgpu.rules.yml").read_text()
    assert all(re.search(f"\n{metric}[{{ ]", page) for metric in re.findall(r"\b(?:slotgpu|node)_\w+", rules))


def test_sums_and_an_empty_node_pass_promtool(host):
    (host.directory / "past").write_text(lines(record(1, user=NAME), record(2, user=None)))
    sums = host.tool("usage", "--prometheus", "--by", "user", "past").out
    assert f"slotgpu_usage_held_seconds{{user={json.dumps(NAME)}}} 3600\n" in sums
    for text in (sums, host.tool("usage", "--prometheus").out):
        use("usr/bin/promtool", "check", "metrics", text=text)


def test_the_alerts_fire_for_the_right_jobs(tmp_path):
    series = [{"series": f'slotgpu_job_{metric}{{job_id="{job}"}}', "values": values} for job, metrics in {
        "idle": ("0+1x70", "1x70", "10x70", "0x70"), "full": ("0+50x70", "1x70", "99x70", "0+1x70"),
        "small": ("0+1x70", "0.1x70", "10x70", "3x70")}.items() for metric, values in zip(
            ("gpu_seconds_total", "gpu_share_ratio", "gpu_memory_bytes", "refused_allocations_total",
             "gpu_memory_limit_bytes"), (*metrics, "100x70"))]
    series.append({"series": 'node_textfile_mtime_seconds{file="/x/slotgpu.prom",job_id="-"}', "values": "0x70"})
    series += [{"series": f'slotgpu_{metric}{{job_id="{name}"}}', "values": values} for metric, name, values in [
        ("gpu_lost", "gone", "1x70"), ("gpu_lost", "here", "0x70"), ("node_healthy", "sick", "0x70"),
        ("node_healthy", "well", "1x70")]]
    firing = {"GpuLost": "gone", "NodeUnhealthy": "sick",
              "IdleGpu": "idle", "JobAtMemoryCap": "full", "AllocationsRefused": "full", "MetricsStale": "-"}
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(CONFIG / "prometheus/slotgpu.rules.yml")],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [{
            "expr": 'count by (alertname, job_id) (ALERTS{alertstate="firing"})', "eval_time": "65m",
            "exp_samples": [{"labels": f'{{alertname="Slotgpu{alert}",job_id="{job}"}}', "value": 1}
                            for alert, job in firing.items()]}]}]}))
    use("usr/bin/promtool", "test", "rules", tmp_path / "test.yml")


def test_jobs_survive_logrotate(host):
    history, rule = keep_history(host), host.directory / "rule"
    rule.write_text((CONFIG / "logrotate/slotgpu").read_text().replace("/var/lib/slotgpu/usage.jsonl", str(history)))
    rule.chmod(0o644)
    for name in "abc":
        host.job(f"none --job {name}", "true")
        host.tool("collect")
        use("usr/sbin/logrotate", "--force", "--state", host.directory / "status", rule)
    assert sorted(path.name for path in history.parent.glob("usage*")) == [
        "usage.jsonl", "usage.jsonl.1", "usage.jsonl.2.gz", "usage.jsonl.3.gz"]
    assert [each["job"] for each in host.records()] == ["a", "b", "c"]


def test_systemd_accepts_the_units(tmp_path):
    for unit in (CONFIG / "systemd").glob("slotgpu-*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/slotgpu", str(TOOL)))
        (tmp_path / unit.name).chmod(0o644)
    (tmp_path / "sysinit.target").write_text("[Unit]\nDescription=What every unit needs\n")
    use("usr/bin/systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.glob("slotgpu-*"))


@as_root
def test_tmpfiles_makes_the_directories(tmp_path):
    use("bin/systemd-tmpfiles", "--create", f"--root={tmp_path}", CONFIG / "systemd/tmpfiles.conf")
    assert [os.stat(tmp_path / path).st_mode & 0o7777 for path in ("run/slotgpu", "var/lib/slotgpu")] == [0o1777, 0o755]
