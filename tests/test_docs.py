"""The manual's code runs, a page at a time, against a scripted model, and its links hold."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from glmstream.testing import Call, FakeGLM, Reply, serve

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ARGUMENTS = {"get_weather": {"city": "Paris"}, "refund": {"order_id": "A17", "cents": 2500}}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def respond(request):
    offered = [tool["function"]["name"] for tool in request.get("tools", ()) if "function" in tool]
    known = [name for name in offered if name in ARGUMENTS]
    if known and request["messages"][-1]["role"] == "user":
        return Reply("One moment.", calls=[Call(known[0], ARGUMENTS[known[0]])])
    return "Done."


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run(page, tmp_path):
    (script := tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    with serve(FakeGLM(respond=respond)) as url:
        environment = os.environ | {"ZAI_BASE_URL": url, "ZAI_API_KEY": "key", "PYTHONUTF8": "1"}
        ran = subprocess.run(
            [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            words = [re.sub(r"[^\w -]", "", heading.lower()) for heading in headings]
            assert anchor in [each.replace(" ", "-") for each in words], link
