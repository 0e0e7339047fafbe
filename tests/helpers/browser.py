"""Opens a page in headless Chromium, and reports what a reader would see."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on the PATH")

_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
_FLAGS += " --disable-component-update --disable-sync --enable-logging=stderr --virtual-time-budget=9000 --dump-dom"
_PROBE = """<script>setTimeout(() => {
  const all = selector => [...document.querySelectorAll(selector)];
  const order = () => all("table")[0].tBodies[0].rows[0].cells[0].textContent;
  const seen = {
    marks: all(".figure").map(one => one.querySelectorAll(".js-line, .point, .hm image").length),
    legends: all(".legendtext").map(one => one.textContent),
    requests: performance.getEntriesByType("resource").map(one => one.name),
    injected: all("img, marquee").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
  };
  all("thead th")[1].click();
  seen.best = order();
  all("thead th")[1].click();
  seen.worst = order();
  all("fieldset input").forEach(box => box.checked || box.click());
  setTimeout(() => {
    seen.lines = all(".figure")[0].querySelectorAll(".legendtext").length;
    document.body.textContent = JSON.stringify(seen);
  }, 500);
}, 1000)</script>"""


def look_at(page, folder):
    """A request of any kind breaks the page's content policy, which the console reports."""
    (folder / "probed.html").write_text(page + _PROBE, "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    line = [CHROMIUM, *_FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", "--window-size=500,900"]
    done = subprocess.run(
        [*line, (folder / "probed.html").as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
    assert not [line for line in done.stderr.splitlines() if "CONSOLE" in line]
    assert (seen["requests"], seen["injected"], seen["overflows"]) == ([], 0, False)
    assert min(seen["marks"]) > 0
    return seen
