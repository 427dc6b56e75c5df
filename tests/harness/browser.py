"""Opens a page in headless Chromium, in a network namespace with no network."""
import html
import json
import re
from pathlib import Path

from simnode import Host


def chromium(host: Host, page: Path, *options: str) -> str:
    return host.run("unshare", "--map-root-user", "--net", "chromium", "--headless", "--no-sandbox", "--disable-gpu",
                    "--disable-dev-shm-usage", f"--user-data-dir={host.directory / 'browser'}", *options, page.as_uri(),
                    env={"HOME": host.directory, "TMPDIR": "/tmp"}).out


def evaluate(host: Host, page: Path, script: str, *options: str) -> object:
    """Runs a function's body once the page has loaded, and gives what it returns."""
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text() + f"""<script>addEventListener('load', () => {{
        const answer = JSON.stringify((() => {{ {script} }})());
        document.body.innerHTML = '<pre id=answer></pre>';
        document.getElementById('answer').textContent = answer;
    }})</script>""")
    return json.loads(html.unescape(re.search(r'<pre id="answer">(.*?)</pre>',
                                              chromium(host, probed, "--dump-dom", *options), re.S)[1]))


def tiles(page: Path) -> dict[str, float]:
    """A report's totals, which need no browser."""
    return {name: float(value) for name, value in re.findall(r"<dd id='(\w+)' data-v='([^']*)'", page.read_text())}
