"""A support desk for several shops: `uvicorn examples.support_desk:app`.

Customers chat under `/api`, pick a model, and have a quota. A refund above 20.00 waits for their
shop's supervisor, who may change the amount. The dicts stand for your own database.
"""

from collections import Counter
from typing import Annotated, Literal

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import PositiveInt

from glmstream import Agent, Approve, RunFinished, Source, ToolContext, ToolError, ToolReturn, tool
from glmstream.web import RequestError, chat_app

USERS = {"Bearer ann": "acme/ann", "Bearer sue": "acme/sue", "Bearer bob": "zenith/bob"}
SUPERVISORS = {"acme/sue"}
REFUNDABLE = Counter({("acme/ann", "A17"): 9000, ("zenith/bob", "Z3"): 4000})
QUOTA, spent = 200_000, Counter()


def shop(user: str) -> str:
    return user.partition("/")[0]


@tool(read_only=True)
def find_policy(topic: Literal["refunds", "shipping"], context: ToolContext[str]) -> ToolReturn:
    """Look up the shop's policy."""
    text = {"refunds": "Refunds within 30 days.", "shipping": "We ship in 2 days."}[topic]
    url = f"https://{shop(context.deps)}.example/help/{topic}"
    return ToolReturn(text, sources=[Source(url, topic.title())])


@tool(needs_approval=True)
async def refund(order: str, cents: PositiveInt, context: ToolContext[str]) -> ToolReturn:
    """Refund all or part of an order."""
    if cents > REFUNDABLE[context.deps, order]:
        raise ToolError("That is more than is left of this order.")
    REFUNDABLE[context.deps, order] -= cents
    return ToolReturn("Refunded.", ui={"order": order, "cents": cents})


agent = Agent("glm-5.3", [find_policy, refund], lambda user: f"You work for {shop(user)}.")
MODELS = {"quick": {"reasoning_effort": "low"}, "thorough": {"reasoning_effort": "high"}}


async def agent_for(request: Request, user: str) -> Agent:
    if spent[user] >= QUOTA:
        raise RequestError("You have used up your quota.", 402)
    if not (choice := MODELS.get(str((await request.json()).get("model", "quick")))):
        raise RequestError(f"The model must be one of: {', '.join(MODELS)}.")
    return agent.replace(**choice)


def bill(user, chat_id, run):
    run.on(RunFinished, lambda event: spent.update({user: event.result.usage.total_tokens}))


def supervises(user: str, owner: str) -> bool:
    return user in SUPERVISORS and shop(user) == shop(owner)


desk = chat_app(
    agent_for,
    identify=lambda request: USERS.get(request.headers.get("authorization")),
    on_run=bill,
    can_approve=lambda user, owner, call: (
        supervises(user, owner) or (user == owner and call.arguments["cents"] <= 2000)
    ),
)
app = FastAPI(lifespan=desk.lifespan)
app.mount("/api", desk)
app.exception_handler(RequestError)(lambda _, e: JSONResponse({"error": str(e)}, e.status))
User = Annotated[str, Depends(desk.user)]


@app.get("/refunds")
async def waiting_refunds(user: User):
    return [each for each in await desk.chats.pending() if supervises(user, each.user)]


@app.post("/refunds/{approval_id}")
async def approve_refund(user: User, approval_id: str, cents: Annotated[int, Body(embed=True)]):
    for each in await waiting_refunds(user):
        if each.approval_id == approval_id:
            decision = Approve(each.arguments | {"cents": cents})
            result = await desk.chats.decide(
                each.user, each.chat_id, approval_id, decision, by=user
            )
            return {"outcome": result.outcome}
    raise HTTPException(404)


@app.delete("/me")
async def erase_me(user: User):
    return {"erased": await desk.chats.delete_user(user)}
