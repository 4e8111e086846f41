"""The page under strain: long streams, outages, stray clicks and other tabs."""

import asyncio
import re
import threading

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route

from glmstream import tool
from glmstream.testing import Call, FakeGLM, Reply
from tests.cli.support import interrupt, served
from tests.page.support import PHONE, STALLED, answered, ask, asks_for, button, refunds

pytestmark = pytest.mark.asyncio(loop_scope="module")

AWAY = re.compile("^The server cannot be reached")
NO_POLLING = "{ const set = setTimeout; setTimeout = (f, ms) => ms < 2000 && set(f, ms) }"
AGENT = """
from glmstream import Agent
from glmstream.testing import FakeGLM, Reply

def respond(request):
    return Reply("Half", fault="stall") if "slow" in str(request["messages"][-1]) else "**Hello.**"

agent = Agent("glm-5.3", client=FakeGLM(respond=respond).async_client())
"""


@tool
def save(content: str) -> str:
    return "saved"


async def test_a_chat_outlasts_ctrl_c_in_mid_answer_and_a_restart(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(AGENT)
    with served("serve", "mine:agent", "--port", 0) as (server, url):
        page = await visit(url)
        await ask(page, "hi")
        await answered(page, "Hello.")
        await ask(page, "slow")
        await expect(page.locator(".text").last).to_have_text("Half")
        status, said = await asyncio.to_thread(interrupt, server)
        assert status == 130 and "Traceback" not in said
    await expect(page.locator("#trouble")).to_have_text(AWAY)
    with served("serve", "mine.py:agent", "--port", url.rpartition(":")[2]):
        await expect(page.locator(".error")).to_be_visible()
        await expect(page.locator("#trouble")).to_be_empty()
        await expect(page.locator(".text")).to_have_text(["Hello.", "Half"])
        await ask(page, "again")
        await answered(page, "Hello.")


async def test_a_huge_argument_is_laid_out_once_a_frame_in_a_box_of_limited_height(chat):
    content = "x" * 200_000 + "\n😀" * 3000 + "END"
    reply = Reply(calls=[Call("save", {"content": content})], fault="stall")
    page, _ = await chat(fake=FakeGLM(reply, fragment_size=64), tools=[save])
    tools = await page.context.new_cdp_session(page)
    await tools.send("Performance.enable")
    await page.evaluate(
        "(function count() { window.drawn = -~window.drawn; requestAnimationFrame(count) })()"
    )
    await ask(page, "go")
    await expect(page.locator("dd span").last).to_contain_text("END")
    metrics = {
        each["name"]: each["value"]
        for each in (await tools.send("Performance.getMetrics"))["metrics"]
    }
    assert metrics["LayoutCount"] < 5 * await page.evaluate("drawn")
    assert (await page.locator(".card").bounding_box())["height"] < 400
    assert await page.locator("dd").text_content() == content
    assert await page.locator("dd .piece").count() > 40  # Those out of view are not laid out.
    await button(page, "Stop").click()
    await expect(page.locator(".note")).to_have_text("Stopped.")


async def test_the_view_follows_an_answer_unless_the_reader_is_above_and_sending_brings_it_down(
    chat,
):
    go_on = threading.Event()

    @tool(read_only=True)
    def wait() -> bool:
        return go_on.wait(60)

    lines = "line\n\n" * 60
    page, _ = await chat(
        Reply(lines, calls=[Call("wait")]), f"{lines}Last.", "Short.", tools=[wait]
    )
    await ask(page, "go")
    await expect(page.locator(".text p")).to_have_count(60)
    await expect(page.locator(".card")).to_be_in_viewport()
    await page.locator("#scroller").evaluate("box => box.scrollTop = 100")
    await expect(button(page, "Go to the latest")).to_be_visible()
    go_on.set()
    await answered(page, re.compile("Last"))
    assert await page.locator("#scroller").evaluate("box => box.scrollTop") == 100
    await ask(page, "more")
    await expect(page.get_by_text("Short.")).to_be_in_viewport()


@pytest.mark.parametrize("fault", ["stall", "reset"])
async def test_a_stopped_or_failed_answer_looks_the_same_after_a_reload(chat, fault):
    calls = [Call("save", {"content": "whole"}), Call("save", '{"content":"hal')]
    reply = Reply("Saving.", reasoning="Hm.", calls=calls, fault=fault)
    page, _ = await chat(reply, Reply("Anew", fault="stall"), tools=[save], turn_retries=0)
    await ask(page, "go")
    await expect(page.locator("dd").last).to_contain_text("hal")
    if fault == "stall":
        await page.keyboard.press("Escape")
    for _ in ("live", "stored"):
        await expect(page.locator(".note" if fault == "stall" else ".error")).to_be_visible()
        await expect(page.locator(".text")).to_have_text("Saving.")
        await expect(page.locator(".state")).to_have_text(["not run", "not run"])
        await expect(page.locator(".gist")).to_have_text(["whole", "hal"])
        await expect(page.locator(".thinking")).to_contain_text("Hm.")
        await expect(page.locator(".steps")).not_to_contain_text("interrupted")
        await page.reload()
    await button(page, "Regenerate" if fault == "stall" else "Try again").click()
    await expect(page.locator(".text, .card, .note, .error")).to_have_text(["Anew"])


async def test_a_retried_or_moderated_attempt_is_taken_back(chat):
    broken = Reply("Void.", calls=[Call("save", '{"c')], fault="reset")
    page, _ = await chat(broken, "Good.", Reply("Rude.", finish="sensitive"), tools=[save])
    await ask(page, "go")
    await answered(page, "Good.")
    await ask(page, "more")
    await expect(page.locator(".error")).to_be_visible()
    await expect(page.locator(".text, .card")).to_have_text(["Good."])


async def test_each_decision_is_sent_at_once_and_a_denial_withdraws_later_questions(chat):
    refund, paid = refunds()
    page, _ = await chat(asks_for("A", "B", "C", "D"), "Done.", tools=[refund])
    await ask(page, "go")
    cards, asking = page.locator(".card"), "needs your approval"
    await button(cards.nth(1), "Approve").click()
    await expect(cards.nth(1)).to_contain_text("approved, waits its turn")
    await page.reload()
    await expect(page.locator(".state")).to_have_text(
        [asking, "approved, waits its turn", asking, asking]
    )
    await button(cards.nth(0), "Approve").click()
    await expect(page.locator(".state")).to_have_text(["done", "done", asking, asking])
    await button(cards.nth(2), "Deny").click()
    await answered(page, "Done.")
    await expect(page.locator(".state")).to_have_text(["done", "done", "denied", "not run"])
    assert [order for order, _ in paid] == ["A", "B"]


async def test_with_the_server_away_there_is_one_message_and_everything_can_be_tried_again(chat):
    refund, paid = refunds()
    page, _ = await chat(asks_for("A"), STALLED, tools=[refund])

    async def try_twice(control, check):
        await expect(control).to_be_visible()
        await page.route("**/api/**", lambda route: route.abort())
        await control.click()
        await expect(page.locator("[role=alert]:visible")).to_have_text([AWAY])
        await check()
        await page.unroute("**/api/**")
        await expect(page.locator("#trouble")).to_be_empty()
        await control.click()

    async def message_is_unsent():
        await expect(page.locator("#prompt")).to_have_value("go")
        await expect(page.locator(".bubble")).to_have_count(0)

    await page.locator("#prompt").fill("go")
    await try_twice(button(page, "Send"), message_is_unsent)
    await try_twice(button(page, "Approve"), expect(button(page, "Deny")).to_be_visible)
    await expect(page.locator(".text")).to_have_text("Half an ans")
    await try_twice(button(page, "Stop"), expect(page.locator(".note")).to_be_hidden)
    await expect(page.locator(".note")).to_have_text("Stopped.")
    assert len(paid) == 1


async def test_a_message_whose_answer_was_lost_is_not_sent_twice(chat):
    page, fake = await chat("Once.", "Twice.")

    async def lose(route):
        if route.request.method == "POST":
            await route.fetch()
        await route.abort()

    await page.route("**/api/**", lose)
    await ask(page, "go")
    await expect(page.locator("#trouble")).to_have_text(AWAY)
    await page.unroute("**/api/**")
    await ask(page, "go")
    await answered(page, "Once.")
    await expect(page.locator("#prompt")).to_have_value("")
    assert len(fake.requests) == 1


async def test_stray_clicks_and_keys_do_no_harm(chat):
    page, fake = await chat(STALLED)
    posted = []
    page.on("request", lambda request: posted.append(request.url.rpartition("/")[2]))

    async def second_click(name):
        box = await button(page, name).bounding_box()
        await page.mouse.move(box["x"] + 9, box["y"] + 9)
        await page.mouse.down(click_count=2)
        await page.mouse.up(click_count=2)

    await page.locator("#prompt").fill("你")
    await page.locator("#prompt").dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await expect(page.locator("#prompt")).to_have_value("你")
    await button(page, "Send").click()
    await expect(page.locator(".text")).to_have_text("Half an ans")
    await expect(page.locator("#status")).to_have_text("Answering…")
    await second_click("Stop")
    await page.locator("#prompt").dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    await page.locator("#prompt").fill("a draft")
    assert "stop" not in posted
    await button(page, "Stop").click()
    await answered(page, "Half an ans")
    await second_click("Send")
    await expect(page.locator("#prompt")).to_have_value("a draft")
    assert len(fake.requests) == 1


async def test_an_approval_leaves_the_focus_with_the_message(chat):
    page, _ = await chat(asks_for("A"), "Skipped.", tools=[refunds()[0]])
    await ask(page, "go")
    await expect(button(page, "Approve")).to_be_visible()
    await page.keyboard.type("never mind\n")
    await answered(page, "Skipped.")
    await expect(page.locator(".bubble").last).to_have_text("never mind")
    await expect(page.locator(".state")).to_have_text("not run")


@pytest.mark.parametrize("elsewhere", ["tab", "device"])
async def test_a_second_page_keeps_up(chat, visit, elsewhere):
    refund, _ = refunds()
    page, _ = await chat(asks_for("A"), STALLED, tools=[refund])
    if elsewhere == "tab":  # Tabs tell each other, so they need no timer.
        await page.context.add_init_script(NO_POLLING)
        await page.reload()
    await ask(page, "go")
    await expect(button(page, "Approve")).to_be_visible()
    other = await (page.context.new_page() if elsewhere == "tab" else visit(page.url, **PHONE))
    await other.goto(page.url)
    await button(other, "Approve").click()
    await expect(page.locator(".text")).to_have_text("Half an ans")
    await expect(button(page, "Approve")).to_have_count(0)
    await button(page, "Stop").click()
    await expect(other.locator(".note")).to_have_text("Stopped.")


async def test_another_sites_page_can_link_here_but_not_stop_an_answer(chat, visit):
    page, _ = await chat(STALLED)
    await ask(page, "go")
    await expect(page.locator(".text")).to_have_text("Half an ans")
    other = await visit(
        Starlette(routes=[Route("/", HTMLResponse(f'<a href="{page.url}">chat</a>'))])
    )
    stop = f"{page.url.replace('#', 'api/chats/')}/stop"
    await other.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors'})", stop)
    await other.get_by_role("link").click()
    await expect(other.locator("#status")).to_have_text("Answering…")


async def test_text_is_plain_while_it_cannot_be_rendered(chat):
    page, _ = await chat("**Bold.**")
    await page.route("**/markdown", lambda route: route.abort())
    await ask(page, "go")
    await expect(page.locator(".text")).to_have_text("**Bold.**")
    await page.unroute("**/markdown")
    await expect(page.locator(".text strong")).to_have_text("Bold.")
