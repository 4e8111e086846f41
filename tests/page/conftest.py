"""The chat page in a real browser. Set GLMSTREAM_SCREENSHOTS to a folder to keep pictures."""

from contextlib import ExitStack

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from conftest import program
from glmstream import Agent
from glmstream.cli import workbench
from glmstream.testing import FakeGLM, serve
from glmstream.web import LocalOnly, chat_page

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
SCREEN = {"viewport": {"width": 1100, "height": 800}, "reduced_motion": "reduce"}
expect.set_options(timeout=30_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        await browser.close()


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, servers):
    """Opens a URL, or an app. A script error or a breach of the page's policy fails the test."""
    contexts, errors = [], []

    async def visit(app, path="", **device):
        context = await browser.new_context(**SCREEN | device)
        contexts.append(context)
        context.on("weberror", lambda failure: errors.append(failure.error))
        context.on("console", lambda said: "Security Policy" in said.text and errors.append(said))
        page = await context.new_page()
        await page.goto((app if isinstance(app, str) else servers.enter_context(serve(app))) + path)
        return page

    yield visit
    for context in contexts:
        await context.close()
    assert not errors


@pytest.fixture
def chat(visit, tmp_path, monkeypatch):
    """Opens the page, as `serve` makes it, on a scripted model. Gives the page and the model."""
    monkeypatch.setattr(workbench, "DRAIN_SECONDS", 0)

    async def chat(*script, tools=(), fake=None, device=None, **options):
        fake = fake or FakeGLM(*script)
        agent = Agent("glm-5.3", tools, client=fake.async_client(), **options)
        app = LocalOnly(chat_page(workbench.backend(agent, tmp_path / "chats.db")))
        page = await visit(app, **device or {})
        await expect(page.locator("#welcome")).to_be_visible()
        return page, fake

    return chat
