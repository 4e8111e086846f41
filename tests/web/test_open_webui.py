"""The real Open WebUI in Chromium, set up as the manual says. `make open-webui` runs this.

Set GLMSTREAM_SCREENSHOTS to a folder to keep the manual's picture.
"""

import asyncio
import os
import re
import shlex
import subprocess
import threading
import time

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from conftest import program
from glmstream import Agent, Source, ToolContext, ToolReturn, tool
from glmstream.testing import Call, FakeGLM, Reply, serve
from glmstream.web import SQLiteStore, chat_app
from tests.test_docs import ROOT, blocks
from tests.web.conftest import free_port

pytestmark = [
    pytest.mark.skipif(
        "GLMSTREAM_OPEN_WEBUI" not in os.environ, reason="`make open-webui` runs it"
    ),
    pytest.mark.timeout(300),
]
MANUAL = ROOT / "docs/frontends.md"
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]
OTHER_SERVICES = ["RAG", "IMAGES", "IMAGES_EDIT", "AUDIO_STT", "AUDIO_TTS", "AUDIO_REALTIME"]
TURNED_OFF = ["OLLAMA_API", "COMMUNITY_SHARING", "VERSION_UPDATE_CHECK", "EVALUATION_ARENA_MODELS"]
LOOK_UP = Reply(
    "Let me look at the order.",
    reasoning="I need the amount first.",
    calls=[Call("find_order", ['{"order_id":', '"A17"}'])],
    delay=0.5,
)
REFUND = Reply("It arrived broken.", calls=[Call("refund", {"order_id": "A17", "cents": 2500})])
WATCH_FOR_PREPARING = """void new MutationObserver(() => {
  window.wasPreparing ||= /Preparing.*find_order/.test(document.body.textContent);
}).observe(document.body, { subtree: true, childList: true, characterData: true })"""
expect.set_options(timeout=30_000)


class Shop:
    def __init__(self):
        self.refunds, self.tasks, self.script, self.found = [], [], [], threading.Event()

        @tool(read_only=True)
        async def find_order(order_id: str, context: ToolContext):
            context.progress("Asking the warehouse")
            await asyncio.to_thread(self.found.wait, 60)
            return ToolReturn({"cents": 2500}, sources=[Source("/orders/A17", "Order A17")])

        @tool(needs_approval=True)
        def refund(order_id: str, cents: int):
            self.refunds.append(cents)
            return "Refunded."

        client = FakeGLM(respond=self.respond).async_client()
        self.agent = Agent("glm-5.3", [find_order, refund], client=client)

    def respond(self, request):
        if "tools" in request:
            return self.script.pop(0)
        self.tasks.append(request["messages"][-1]["content"])
        return '{"title": "A broken order", "tags": [], "follow_ups": []}'


@pytest.fixture(scope="module")
def shop():
    return Shop()


@pytest.fixture(scope="module")
def open_webui(shop, tmp_path_factory):
    folder, port, manual = tmp_path_factory.mktemp("open-webui"), free_port(), {}
    exec(blocks(MANUAL, "python")[0].rpartition("app = ")[0], manual)
    app = chat_app(shop.agent, identify=manual["identify"], store=SQLiteStore(folder / "chats.db"))
    with serve(app) as url:
        settings = blocks(MANUAL, "sh")[0].replace("$CONNECTION_KEY", manual["KEY"])
        settings = settings.replace("http://127.0.0.1:8000", url)
        environment = dict(line.split("=", 1) for line in shlex.split(settings))
        environment |= {f"{name}_OPENAI_API_BASE_URL": f"{url}/none" for name in OTHER_SERVICES}
        environment |= {f"ENABLE_{name}": "false" for name in TURNED_OFF}
        environment |= dict.fromkeys(["OFFLINE_MODE", "USE_SLIM_DOCKER"], "true")
        environment |= {"WEBUI_AUTH": "false", "WEBUI_SECRET_KEY": "test", "DATA_DIR": str(folder)}
        environment |= {"RAG_EMBEDDING_ENGINE": "openai", "HOME": str(folder), "PATH": os.defpath}
        command = [
            os.environ["GLMSTREAM_OPEN_WEBUI"],
            "serve",
            "--host=127.0.0.1",
            f"--port={port}",
        ]
        with subprocess.Popen(command, cwd=folder, env=environment) as server:
            try:
                while not is_up(f"http://127.0.0.1:{port}/health"):
                    assert server.poll() is None
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()


def is_up(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
async def page(open_webui, shop):
    shop.refunds.clear()
    shop.found.set()
    chromium = program("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = await browser.new_page(viewport={"width": 900, "height": 720})
        news = page.get_by_role("button", name=re.compile("Okay, Let"))
        await page.add_locator_handler(news, lambda button: button.click())
        await page.goto(f"{open_webui}/?model=glm-5.3")
        yield page
        await browser.close()


async def ask(page, text):
    await page.locator("#chat-input").fill(text)
    await page.locator("#send-message-button").click()


async def test_a_refund_from_first_card_to_regenerate(page, shop):
    shop.found.clear()
    void = Reply("Void words", calls=[Call("void_tool", {})], fault="reset", delay=0.1)
    shop.script[:] = [void, LOOK_UP, REFUND, "I have refunded $25.00.", REFUND, "That is done."]
    await page.evaluate(WATCH_FOR_PREPARING)
    await ask(page, "My order A17 arrived broken. Please refund it.")
    await expect(page.get_by_text(re.compile("Executing.*find_order"))).to_be_visible()
    await expect(page.get_by_text("Asking the warehouse")).to_be_visible()
    assert await page.evaluate("window.wasPreparing")
    shop.found.set()
    approve = page.get_by_role("button", name=re.compile("^Approve"))
    await expect(approve).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text(re.compile("Void words|void_tool"))

    await page.reload()
    await expect(page.get_by_role("button", name=re.compile("^Deny"))).to_contain_text(
        "Recommended"
    )
    await expect(page.get_by_text("Thought").first).to_be_visible()
    await expect(page.locator("body")).to_contain_text('"cents": 2500')
    if folder := os.environ.get("GLMSTREAM_SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/open-webui.png")
    assert shop.refunds == []
    await approve.click()
    await expect(page.get_by_text("I have refunded $25.00.")).to_be_visible()
    await expect(approve).to_be_hidden()

    await page.get_by_role("button", name="Regenerate").last.click()
    await page.get_by_text("Try Again").click()
    await expect(page.get_by_text("That is done.")).to_be_visible()
    assert (shop.refunds, shop.script) == ([2500], [])
    assert any("title" in task for task in shop.tasks)


async def test_two_approvals_are_asked_in_turn_and_a_failure_shows_as_an_error(page, shop):
    other = Call("refund", {"order_id": "B2", "cents": 5})
    failed = Reply("Half", calls=REFUND.calls, finish="model_context_window_exceeded")
    shop.script[:] = [Reply(calls=[*REFUND.calls, other]), "I have left it.", *[failed] * 9]
    await ask(page, "Refund A17")
    await page.get_by_role("button", name=re.compile("^Approve")).click()
    await expect(page.get_by_text(re.compile("Run refund.*B2"))).to_be_visible()
    await page.get_by_role("button", name=re.compile("^Deny")).click()
    await expect(page.get_by_text("I have left it.")).to_be_visible()
    await ask(page, "Go on")
    error = page.locator("#messages-container").get_by_text("has become too long")
    await expect(error).to_be_visible()
    await page.reload()
    await expect(error).to_be_visible()
    assert shop.refunds == [2500]
