"""The agent that the three UIs beside this file serve. Put your own in its place."""

import asyncio

from glmstream import Agent, tool
from glmstream.testing import Call, FakeGLM, Reply


@tool(read_only=True)
async def find_order(order: str) -> str:
    """Look up an order."""
    await asyncio.sleep(1.5)
    return f"{order}: one teapot, 49.50"


@tool(needs_approval=True)
def refund(order: str, amount: float) -> str:
    """Pay money back for an order."""
    print(f"paying {amount:.2f} for {order}", flush=True)
    return "refunded"


def script(request):
    last = request["messages"][-1]
    if last["role"] == "user":
        look_up = Call("find_order", {"order": "A17"})
        if "fail" in last["content"]:
            return Reply("Half an answer", reasoning="This will break off.", fault="cut")
        return Reply("Let me look.", reasoning="I need the order's price first.", calls=[look_up])
    if "teapot" in last["content"]:
        pay = Call("refund", {"order": "A17", "amount": 49.5})
        return Reply(reasoning="It cost 49.50, so that is the refund.", calls=[pay])
    return "Your refund is on its way." if last["content"] == "refunded" else "Nothing was paid."


# A scripted model. Leave out `client` to use the real one, with ZAI_API_KEY.
model = FakeGLM(respond=script, delay=0.05)
agent = Agent("glm-5.3", tools=[find_order, refund], client=model.async_client())
