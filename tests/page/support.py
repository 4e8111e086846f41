import os

from playwright.async_api import expect

from glmstream import tool
from glmstream.testing import Call, Reply

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
STALLED = Reply("Half an ans", fault="stall")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def ask(page, text):
    await expect(button(page.locator("#composer"), "Send")).to_be_visible()
    await page.locator("#prompt").fill(text)
    await page.locator("#prompt").press("Enter")


async def answered(page, text):
    await expect(page.locator(".round > .steps > .text").last).to_have_text(text)
    await expect(button(page.locator(".round").last, "Regenerate")).to_be_enabled()
    await expect(page.locator("#status")).to_be_empty()


async def picture(page, name):
    if folder := os.environ.get("GLMSTREAM_SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png", animations="disabled")


def refunds():
    """A tool that needs approval, and the list of what it has paid."""
    paid = []

    @tool(needs_approval=True)
    def refund(order: str, cents: int = 100) -> str:
        """Pay an order back."""
        paid.append((order, cents))
        return "paid"

    return refund, paid


def asks_for(*orders):
    return Reply(calls=[Call("refund", {"order": order, "cents": 100}) for order in orders])
