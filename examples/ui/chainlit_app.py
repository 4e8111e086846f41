"""`chainlit run chainlit_app.py`"""

import json

import chainlit as cl
from chainlit.utils import utc_now
from shop import agent

import glmstream as glm


def step(name, id=None, output=None):
    # Without a parent, Chainlit puts every step below the answer. It spins until it has an end.
    made = cl.Step(name, "tool", id=id, parent_id=cl.context.current_step.id)
    made.start, made.output, made.end = utc_now(), output or "", output and utc_now()
    return made


async def show(run):
    async for event in run:
        match event:
            case glm.TurnStarted():
                shown = [thought := step("reasoning"), said := cl.Message("")]
            case glm.ReasoningDelta(text):
                await thought.stream_token(text)
            case glm.ContentDelta(text):
                await said.stream_token(text)
            case glm.ToolCallStarted(id, name):
                shown.append(await step(name, id).send())
            case glm.ToolResult(id, name, text) | glm.ToolCallFailed(id, name, text):
                await step(name, id, text or "Done.").send()
            case glm.ApprovalRequested(call):
                await step(call.name, call.id).remove()
            case glm.TurnFinished():
                thought.end = utc_now()
                for part in filter(lambda part: part.streaming, shown):
                    await part.update()
            case glm.TurnRetrying():
                for part in shown:
                    await part.remove()


async def ask(call):
    buttons = [cl.Action(name, {}, label=name) for name in ("Deny", "Approve")]
    question = f"Run {call.name}?\n\n    {json.dumps(call.arguments)}"
    pressed = await cl.AskActionMessage(question, buttons, timeout=3600).send()
    return glm.Approve() if pressed and pressed["name"] == "Approve" else glm.Deny()


async def answer(transcript, decisions=None):
    try:
        async with agent.stream(transcript, decisions) as run:
            await show(run)
    except glm.GLMStreamError:
        await cl.ErrorMessage("The answer broke off.").send()
    finally:  # After an error or Stop too, or the model would not know what has been paid.
        cl.user_session.set("chat", run.result.transcript)
    if pending := run.result.pending:
        await answer(run.result.transcript, {call.id: await ask(call) for call in pending})


@cl.on_message
async def on_message(message):
    await answer(cl.user_session.get("chat", glm.Transcript()).add(message.content))
