"""What the page can do."""

import base64
import re

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from glmstream import Agent, Source, ToolReturn, Usage, tool
from glmstream.cli import web_demo, workbench
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from glmstream.web import SQLiteStore, chat_app, chat_page
from tests.page.support import PHONE, answered, ask, button, picture, refunds

pytestmark = pytest.mark.asyncio(loop_scope="module")

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def demo(tmp_path):
    client = FakeGLM(respond=web_demo.script, delay=0.002).async_client()
    api = workbench.backend(web_demo.travel_agent("glm-5.3", client), tmp_path / "chats.db")
    return chat_page(api, suggestions=["Ask the guide"])


async def test_the_demo_by_keyboard_alone_with_a_reload_in_the_middle(visit, demo):
    page = await visit(demo)
    await expect(page.locator("#welcome")).to_be_visible()
    await page.keyboard.type("Plan a day\n")
    await expect(page.locator(".state").first).to_have_text(re.compile("station|sensors|done"))
    await page.reload()
    await expect(page.locator(".state")).to_have_text(["done", "done", "needs your approval"])
    await expect(page.locator(".gist").first).to_have_text("Paris → celsius: 18, sky: sunny")
    assert await page.locator(".block dd").text_content() == web_demo._PLAN
    await picture(page, "approval")
    while not await button(page, "Approve").evaluate("node => node === document.activeElement"):
        await page.keyboard.press("Shift+Tab")
    await page.keyboard.press("Enter")
    await answered(page, re.compile("^The plan is saved.*Sacré-Cœur", re.DOTALL))
    await expect(page.locator("#prompt")).to_be_focused()


async def test_a_sub_agent_works_inside_its_card_on_a_dark_phone(visit, demo):
    page = await visit(demo, **PHONE, color_scheme="dark")
    await button(page, "Ask the guide").tap()
    await answered(page, re.compile("^The guide says"))
    await page.locator("summary", has_text="ask_guide").tap()
    await expect(page.locator(".card .card summary")).to_contain_text("find_museums")
    await expect(page.locator(".card .text")).to_contain_text("The Orsay in the morning")
    await expect(page.locator(".card .sources a").last).to_contain_text("Musée Rodin")
    await picture(page, "phone")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(25, 26, 30)")
    assert await page.locator("#scroller").evaluate("box => box.scrollWidth <= box.clientWidth")
    await expect(page.locator("#sidebar")).to_be_hidden()
    await button(page, "Chats").tap()
    await page.get_by_role("link", name="New chat").tap()
    await expect(page.locator("#welcome")).to_be_visible()
    await expect(page.locator("#sidebar")).to_be_hidden()


async def test_chats_are_listed_opened_renamed_and_deleted_and_each_keeps_its_draft(chat):
    page, _ = await chat("One.", "Two.")
    await ask(page, "first")
    await answered(page, "One.")
    await page.locator("#prompt").fill("a draft")
    await page.get_by_role("link", name="New chat").click()
    await expect(page.locator("#prompt")).to_have_value("")
    await ask(page, "second")
    await expect(page.locator("#chats a")).to_have_text(["second", "first"])
    await page.get_by_role("link", name="first").click()
    await answered(page, "One.")
    await expect(page.locator("#prompt")).to_have_value("a draft")

    await button(page.locator("#chats li").last, "Rename").click()
    await page.keyboard.type("<b>Trip</b>\n")
    await expect(page.locator("h1")).to_have_text("<b>Trip</b>")
    await page.get_by_role("link", name="Trip").hover()
    await button(page.locator("#chats li", has_text="Trip"), "Delete").click()
    await button(page.get_by_role("dialog"), "Delete").click()
    await expect(page.locator("#chats a")).to_have_text(["second"])
    await expect(page.locator("#welcome")).to_be_visible()


async def test_regenerate_and_edit_leave_a_way_back(chat):
    page, fake = await chat("One.", "Two.", "Three.", "Four.")
    await ask(page, "first")
    await answered(page, "One.")
    await button(page, "Regenerate").click()
    await answered(page, "Two.")
    await button(page, "Edit message").click()
    await page.get_by_label("Your message").fill("changed")
    await page.keyboard.press("Enter")
    await answered(page, "Three.")
    await expect(page.locator(".branches")).to_have_text("3 / 3")
    await button(page, "Previous version").click()
    await answered(page, "Two.")
    await expect(page.locator(".bubble")).to_have_text("first")
    await ask(page, "more")
    await answered(page, "Four.")
    assert [message["content"] for message in fake.requests[-1]["messages"]] == [
        "first",
        "Two.",
        "more",
    ]


async def test_an_error_shows_its_cause_and_can_be_tried_again(chat):
    @tool(read_only=True)
    def look() -> str:
        raise KeyError("hunter2")

    script = Reply(calls=[Call("look")]), HTTPError(401, "1000", "Bad key"), "Back."
    page, fake = await chat(*script, tools=[look])
    await ask(page, "go")
    await expect(page.locator(".error")).to_contain_text("Bad key")
    await expect(page.locator(".card")).to_contain_text("KeyError: 'hunter2'")
    await picture(page, "failed")
    await button(page, "Try again").click()
    await answered(page, "Back.")
    await expect(page.locator(".error")).to_have_count(0)
    assert "hunter2" not in str(fake.requests)


MARKDOWN = "# Title\n\n| a | b |\n|---|--:|\n| 1 | 2 |\n\n```py\nx = 1\n\ny = 2\n```\n\n1. [one](https://a.example)\n\n2. two\n\nEnd\n==="  # noqa: E501


async def test_markdown_is_the_same_streamed_and_stored_and_can_be_copied(chat):
    reply = Reply(MARKDOWN, usage=Usage(1200, 34, 1234), delay=0.02)
    page, _ = await chat(reply, device={"permissions": ["clipboard-read", "clipboard-write"]})
    await ask(page, "go")
    await expect(page.locator(".usage")).to_have_text("1,200 tokens in, 34 out")
    await expect(page.get_by_role("link", name="one")).to_have_attribute("target", "_blank")
    await expect(page.get_by_role("cell", name="2")).to_have_css("text-align", "right")
    streamed = await page.locator(".text").inner_html()
    await page.reload()
    await expect(page.locator(".text h1")).to_have_text(["Title", "End"])
    assert await page.locator(".text").inner_html() == streamed
    for name, copied in [("Copy code", "x = 1\n\ny = 2"), ("Copy", MARKDOWN)]:
        await button(page, name).last.click()
        await expect(button(page, name).last.locator("use")).to_have_attribute(
            "href", re.compile("check")
        )
        assert await page.evaluate("navigator.clipboard.readText()") == copied


async def test_text_from_the_model_a_tool_or_the_user_never_runs_or_fetches(chat):
    text = "<img src=x onerror=alert(1)><b>b</b> [j](javascript:alert(1)) ![i](/leak)"

    @tool(read_only=True)
    def echo(text: str) -> ToolReturn:
        sources = [Source("some-program:run", text), Source("https://a.example/x", "A")]
        return ToolReturn(text, ui=text, sources=sources)

    turn = Reply(text, reasoning=text, calls=[Call("echo", {"text": text})])
    page, _ = await chat(turn, f"{text} ![pixel](https://a.example/leak)", tools=[echo])
    await ask(page, text)
    for _ in ("live", "stored"):
        await answered(page, f"{text} pixel")
        await expect(page.locator("dd")).to_have_text(text)
        await expect(page.locator("#thread :is(img, b, script)")).to_have_count(0)
        await expect(page.locator("#thread a")).to_have_text(["pixel", "Aa.example"])
        policy = (await page.reload()).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_attachments_reach_the_model_and_stay_through_an_edit(chat):
    page, fake = await chat("Seen.", "Again.")
    await page.locator("#picker").set_input_files(
        [
            {"name": "dot.png", "mimeType": "image/png", "buffer": PNG},
            {"name": "main.ts", "mimeType": "video/mp2t", "buffer": "let é;".encode()},
            {"name": "oops.txt", "mimeType": "text/plain", "buffer": b"private"},
        ]
    )
    await button(page, "Remove oops.txt").click()
    await ask(page, "look")
    await answered(page, "Seen.")
    await page.reload()
    await button(page, "Regenerate").click()
    await answered(page, "Again.")
    await expect(page.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)
    await expect(page.locator(".user .files")).to_have_text("main.ts")
    for request in fake.requests:
        _, image, code = request["messages"][-1]["content"]
        assert image["image_url"]["url"].startswith("data:image/png;base64,")
        assert code["text"].endswith("let é;")


async def test_arguments_are_edited_before_approval_and_keep_their_digits(chat):
    refund, paid = refunds()
    huge = 2**63 - 1
    page, _ = await chat(
        Reply(calls=[Call("refund", {"order": "A\u202e", "cents": huge})]), "Done.", tools=[refund]
    )
    await ask(page, "go")
    await expect(page.locator("dd")).to_have_text([r"A\u202e", str(huge)])
    await button(page, "Edit").click()
    for wrong, said in [("ten", "must be JSON"), ("1.5", "integer")]:
        await page.get_by_label("cents").fill(wrong)
        await button(page, "Approve").click()
        await expect(page.locator(".problem")).to_contain_text(said)
    await page.get_by_label("cents").fill(str(huge))
    await page.get_by_label("order").fill("B")
    await picture(page, "editing")
    await button(page, "Approve").click()
    await answered(page, "Done.")
    await expect(page.locator("dd")).to_have_text(["B", str(huge)])
    assert paid == [("B", huge)]


async def test_a_tool_without_a_handler_gets_its_result_from_the_user(chat):
    locate = {"type": "function", "function": {"name": "locate", "parameters": {"type": "object"}}}
    page, fake = await chat(Reply(calls=[Call("locate")]), "Nice.", tools=[locate])
    await ask(page, "go")
    await page.get_by_label("result").fill("Oslo")
    await button(page, "Send result").click()
    await answered(page, "Nice.")
    assert fake.requests[-1]["messages"][-1]["content"] == "Oslo"


async def test_mounted_in_an_app_with_a_long_chat(visit, tmp_path):
    agent = Agent("glm-5.3", client=FakeGLM(respond=lambda _: "Yes.").async_client())
    store = SQLiteStore(tmp_path / "chats.db")
    api = chat_app(agent, identify=lambda request: request.cookies.get("user"), store=store)
    page = await visit(
        Starlette(routes=[Mount("/help", chat_page(api))], lifespan=api.lifespan), "/help#long"
    )
    await expect(page.locator("#trouble")).to_have_text("Sign in first.")
    base = page.url.partition("#")[0]
    assert (await page.request.post(f"{base}markdown", data=["*a*"])).status == 401
    await page.context.add_cookies([{"name": "user", "value": "u", "url": base}])
    for number in range(22):
        await page.request.post(f"{base}api/chats/long/messages", data={"text": str(number)})
    await page.reload()
    await expect(page.locator(".text")).to_have_text(["Yes."] * 20)
    await button(page, "Show earlier messages").click()
    await ask(page, "22")
    await expect(page.locator(".bubble")).to_have_text([str(number) for number in range(23)])
