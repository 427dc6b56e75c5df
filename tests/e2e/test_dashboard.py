"""The Grafana dashboard's queries and the node's alerts, in a real Prometheus that scrapes a simulated node."""
import http.client
import json
import re
import shutil
import urllib.parse

import pytest
from history import ALLOCATOR, ask, eventually, started
from marks import timed
from simnode import CACHE, ROOT, TIMEOUT, TOOL

pytestmark = pytest.mark.needs("monitoring")

PROGRAMS = CACHE / "monitoring/usr/bin"
DASHBOARD = json.loads((ROOT / "config/grafana/slotgpu.json").read_text())


def serve(host, program, *options):
    """Returns the port that it has chosen."""
    server = host.start("sh", "-c", 'exec "$@" 2>"${0##*/}.log"', program, program,
                        "--web.listen-address=127.0.0.1:0", *options)
    log = host.directory / f"{program.name}.log"
    found = eventually(lambda: log.exists() and re.search(r"Listening on.*127.0.0.1:([1-9]\d*)", log.read_text()))
    assert server.poll() is None
    return int(found[1])


def start_prometheus(host, directory):
    exporter = serve(host, PROGRAMS / "prometheus-node-exporter", "--collector.disable-defaults",
                     "--collector.textfile", f"--collector.textfile.directory={directory}")
    (host.directory / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(ROOT / "config/prometheus/slotgpu.rules.yml")],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [f"127.0.0.1:{exporter}"]}]}]}))
    port = serve(host, PROGRAMS / "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data")

    def query(expression, **more):
        for name, value in {"$node": ".*", "$user": ".*", "$__rate_interval": "4s"}.items():
            expression = expression.replace(name, value)
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
        connection.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": expression, **more}))
        answer = connection.getresponse()
        assert answer.status in (200, 503), (expression, answer.read())
        return json.load(answer)["data"]["result"] if answer.status == 200 else []
    return query


@timed
def test_every_panel_shows_what_the_node_does(make_node, host):
    node = make_node(nvidia=4)
    node.tool("map", "-o", "/etc/slotgpu/slots.map")
    shutil.rmtree(node.directory / "fs/proc/driver/nvidia/gpus" / node.pci(3)[0])
    node.start_job("0 --job busy --limit 50%", "cu-client", "burn", "--seconds", 600, "--wait", "blocking-event",
                   "--kernel-us", 1000, "--sync-every", 20, "--duty", 100)
    capped = started(node.start_job("1 --job capped --memory 4G", *ALLOCATOR))
    assert (ask(capped, 3000), ask(capped, 3000)) == (0, 2)
    node.start("sh", "-c", f"while {TOOL} usage --prometheus >new; do mv new slotgpu.prom; sleep 0.3; done")
    query = start_prometheus(host, node.directory)
    now = eventually(lambda: query('count_over_time(slotgpu_node_healthy[1m]) > 8'))[0]["value"][0]

    # On a loaded machine the job does not reach its limit all the time, so the panels are held to its own counters.
    used, waited = (float(query(f'rate(slotgpu_job_gpu_{name}_total{{job_id="busy"}}[4s])', time=now)[0]["value"][1])
                    for name in ("seconds", "held_back_seconds"))
    assert 0 < used < 0.8 and 0 <= waited < 0.8

    def shown(target):
        series = query(target["expr"], time=now)
        assert series and all(set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(one["metric"])
                              for one in series), target
        return max(float(one["value"][1]) for one in series)
    panels = {panel["title"]: list(map(shown, panel["targets"])) for panel in DASHBOARD["panels"]}
    assert panels.pop("Longest idle")[0] > 3
    assert panels == {title: pytest.approx(values) for title, values in {
        "Cards": [4], "Cards held": [0.75], "Efficiency": [used / 0.75], "Running jobs": [2], "Lost cards": [1],
        "Unhealthy nodes": [0], "Cards working, held and used": [3, 0.75, used], "Cards used by each user": [used],
        "Use of each card": [used], "Memory of each card": [3040 / 16384], "Nearest their cap": [3040 / 4096],
        "Most held back": [waited], "Most allocations refused": [1]}.items()}
    for variable in DASHBOARD["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert query(metric)[0]["metric"][label]

    assert [alert["metric"]["gpu"] for alert in query('ALERTS{alertname="SlotgpuGpuLost"}')] == node.pci(3)
    assert not query('ALERTS{alertname="SlotgpuNodeUnhealthy"}')
    node.policy("mode = enfroce")
    eventually(lambda: query('ALERTS{alertname="SlotgpuNodeUnhealthy"}'))
