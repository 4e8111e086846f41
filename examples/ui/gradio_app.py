"""`python gradio_app.py`"""

import json

import gradio as gr
from shop import agent

import glmstream as glm

CHOICES = {"Deny": glm.Deny(), "Approve": glm.Approve()}


def card(title, content="", **more):
    return gr.ChatMessage(content, metadata={"title": title, **more})


async def show(run):
    shown = {}
    async for event in run:
        match event:
            case glm.TurnStarted(step):
                before = dict(shown)
            case glm.TurnRetrying():
                shown = before
            case glm.ReasoningDelta(text):
                shown.setdefault((step, "thought"), card("Thinking")).content += text
            case glm.ContentDelta(text):
                shown.setdefault((step, "text"), gr.ChatMessage("")).content += text
            case glm.ToolCallStarted(id, name):
                shown[id] = card(f"Calling {name}", status="pending")
            case glm.ToolResult(id, name, text) | glm.ToolCallFailed(id, name, text):
                shown[id] = card(name, text, status="done")
            case glm.ApprovalRequested(call):
                question = f"Run {call.name}?\n```\n{json.dumps(call.arguments)}\n```"
                shown[call.id] = gr.ChatMessage(question, options=[{"value": c} for c in CHOICES])
            case glm.RunFinished(result) if result.error:
                shown["error"] = card("⚠️ The answer broke off.")
        yield list(shown.values())


async def answer(message, history, session):
    if not history:
        session.update(transcript=glm.Transcript())
    asked_at, pending = session.pop("pending", (0, ()))  # Spent at once, to work only once.
    # Retry sends the last "Approve" again, and that was about another call.
    is_choice = message in CHOICES and len(history) > asked_at
    decisions = {call.id: CHOICES[message] for call in pending if is_choice}
    transcript = session["transcript"] if decisions else session["transcript"].add(message)
    try:
        async with agent.stream(transcript, decisions) as run:
            async for messages in show(run):
                yield messages
    except glm.GLMStreamError:
        pass  # It has been shown.
    finally:  # After an error or Stop too, or the model would not know what has been paid.
        session.update(transcript=run.result.transcript, pending=(len(history), run.result.pending))


with gr.Blocks(fill_height=True) as page:
    # Without `concurrency_limit`, Gradio answers one chat at a time.
    gr.ChatInterface(answer, additional_inputs=[gr.State({})], concurrency_limit=None)
page.launch()
