"""`streamlit run streamlit_app.py`"""

import streamlit as st
from shop import agent

import glmstream as glm

chat = st.session_state.setdefault("chat", {"rows": {}, "transcript": glm.Transcript()})
rows, slots = chat["rows"], {}


def draw(key, kind, label, text):
    rows[key] = kind, label, text
    slot = slots[key] = slots.get(key) or page.empty()
    if kind == "message":
        slot.chat_message(label).markdown(text)
    elif kind == "thought":
        slot.expander(label, expanded=True).text(text)
    else:
        slot.status(label, state=kind).text(text)


def save(transcript):
    chat["transcript"] = transcript


def answer(transcript, decisions=None):
    # A click on any widget starts this script again, even in mid-run. So the approval is spent
    # at once, and `save` keeps the record of what has been paid.
    chat.pop("pending", None)
    try:
        with agent.stream_sync(transcript, decisions, save=save) as run:
            for event in run:
                match event:
                    case glm.TurnStarted():
                        at, thought, said = len(rows), "", ""
                    case glm.ReasoningDelta(text):
                        draw((at, 0), "thought", "Thinking", thought := thought + text)
                    case glm.ContentDelta(text):
                        draw((at, 1), "message", "assistant", said := said + text)
                    case glm.ToolCallStarted(id, name):
                        draw(id, "running", f"Calling {name}", "")
                    case glm.ToolResult(id, name, text) | glm.ToolCallFailed(id, name, text):
                        draw(id, "complete" if getattr(event, "ok", False) else "error", name, text)
                    case glm.TurnRetrying():
                        while len(rows) > at:
                            slots.pop(rows.popitem()[0]).empty()
        chat["pending"] = run.result.pending
    except glm.GLMStreamError:
        draw(len(rows), "error", "The answer broke off.", "")
    st.rerun()


page = st.container()
for key, row in list(rows.items()):
    draw(key, *row)
if message := st.chat_input():
    draw(len(rows), "message", "user", message)
    answer(chat["transcript"].add(message))
for call in chat.get("pending", ())[:1]:
    st.write(f"Run `{call.name}`?", call.arguments)
    for label, decision in (("Deny", glm.Deny()), ("Approve", glm.Approve())):
        if st.button(label, key=label + call.id):
            answer(chat["transcript"], {call.id: decision})
