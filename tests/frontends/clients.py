"""What each client makes of a stream, and the rules by which it would refuse one.

`tests/web/clients` holds these against the real ones.
"""

import copy
import json

from glmstream.frontends.ag_ui.thread import WITHHELD

FINAL = {"output-available", "output-error", "output-denied"}


def chunks(body):
    assert b"\r" not in body
    return [json.loads(line[6:]) for line in body.split(b"\n") if line.startswith(b"data: {")]


class UseChat:
    """One assistant message. `released` has the calls that the page was told are complete."""

    def __init__(self):
        self.parts, self.metadata, self.released, self.voided = [], {}, [], []
        self.open, self.stepping = {}, False

    def take(self, chunk):
        family, _, action = chunk["type"].partition("-")
        self.metadata |= chunk.get("messageMetadata", {})
        if action == "step":
            assert not self.open
            assert self.stepping == (family != "start")
            self.stepping = family != "finish"
            while family == "reset" and self.parts[-1]["type"] != "step-start":
                self.parts.pop()
            self.parts += [{"type": "step-start"}] * (family == "start")
        elif family in ("text", "reasoning"):
            assert self.stepping
            assert (chunk["id"] in self.open) == (action != "start")
            if action == "start":
                self.parts.append(self.open.setdefault(chunk["id"], {"type": family, "text": ""}))
            self.open[chunk["id"]]["text"] += chunk.get("delta", "")
            if action == "end":
                del self.open[chunk["id"]]
        elif family in ("data", "source"):
            (self.voided if chunk.get("transient") else self.parts).append(chunk)
        elif "toolCallId" in chunk:
            self._update(action, chunk)
        elif family in ("finish", "error"):
            assert (self.open, self.stepping) == ({}, False)

    def _update(self, action, chunk):
        if not (part := self.calls.get(chunk["toolCallId"])):
            assert action in ("input-start", "input-error")
            self.parts.append(part := {"type": f"tool-{chunk['toolName']}", "state": ""})
        assert action != "input-delta" or part["state"] in ("input-start", "input-delta")
        assert action != "output-available" or chunk["toolCallId"] in self.released
        if action == "input-available":
            self.released.append(chunk["toolCallId"])
        state = "progress" if chunk.get("preliminary") else action
        part |= {key: chunk.get(key) for key in ("toolCallId", "output", "errorText")}
        part |= {"state": "output-error" if action == "input-error" else state}
        part["input"] = chunk.get("input", part.get("input"))

    @property
    def calls(self):
        return {part["toolCallId"]: part for part in self.parts if "toolCallId" in part}


def visible_parts(parts):
    keys = ("type", "text", "input", "output", "errorText", "data", "url", "title")
    shown = (part for part in parts if part["type"] != "step-start")
    return [{key: part[key] for key in keys if part.get(key) is not None} for part in shown]


class HttpAgent:
    """A thread's messages. `released` has the calls that ended under a tool's name."""

    def __init__(self, messages):
        self.messages, self.released, self.opened = copy.deepcopy(messages), [], set()

    def take(self, chunk):
        self._verify(chunk)
        match chunk["type"]:
            case "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT":
                self._message(chunk["messageId"], None)["content"] += chunk["delta"]
            case "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START":
                self._message(chunk["messageId"], chunk["role"])
            case "TOOL_CALL_START":
                function = {"name": chunk["toolCallName"], "arguments": ""}
                holder = self._message(chunk["parentMessageId"], "assistant")
                assert chunk["toolCallId"] not in self.calls
                holder.setdefault("toolCalls", []).append(
                    {"id": chunk["toolCallId"], "function": function}
                )
            case "TOOL_CALL_ARGS":
                self.calls[chunk["toolCallId"]]["arguments"] += chunk["delta"]
            case "TOOL_CALL_END" if self.calls[chunk["toolCallId"]]["name"] != WITHHELD:
                self.released.append(chunk["toolCallId"])
            case "TOOL_CALL_RESULT":
                assert chunk["toolCallId"] in self.calls
                self._message(chunk["messageId"], "tool").update(
                    content=chunk["content"], toolCallId=chunk["toolCallId"]
                )
            case "ACTIVITY_SNAPSHOT" if chunk["activityType"] != "tool_progress":
                self._message(chunk["messageId"], "activity")["content"] = chunk["content"]
            case "MESSAGES_SNAPSHOT":
                given = {message["id"]: message for message in chunk["messages"]}
                kept = [m for m in self.messages if m["id"] in given or m["role"] == "activity"]
                self.messages = list(({m["id"]: m for m in kept} | given).values())
            case "RUN_FINISHED" if chunk["outcome"]["type"] != "interrupt":
                unanswered = self.calls.keys() - {m.get("toolCallId") for m in self.messages}
                assert unanswered == set(chunk["outcome"].get("pendingToolCallIds", ()))

    def _verify(self, chunk):
        family, _, action = chunk["type"].rpartition("_")
        key = family, chunk.get("toolCallId") or chunk.get("messageId") or chunk.get("stepName")
        if family == "RUN":
            assert action != "FINISHED" or not self.opened
            self.opened = set()
        elif action in ("START", "STARTED"):
            assert key not in self.opened
            self.opened.add(key)
        elif action in ("END", "FINISHED"):
            self.opened.remove(key)
        elif action in ("CONTENT", "ARGS", "RESULT"):
            assert (key in self.opened) == (action != "RESULT")

    def _message(self, message_id, role):
        if not any(message["id"] == message_id for message in self.messages):
            self.messages.append({"id": message_id, "role": role, "content": ""})
        return next(message for message in self.messages if message["id"] == message_id)

    @property
    def calls(self):
        return {c["id"]: c["function"] for m in self.messages for c in m.get("toolCalls", ())}


def visible_messages(messages):
    return [
        (message["role"], message["content"], calls)
        for message in messages
        if (calls := {call["id"]: call["function"] for call in message.get("toolCalls", ())})
        or message["content"]
    ]


class OpenWebUI:
    """One response's items. `released` has the calls whose card says "Executing"."""

    def __init__(self):
        self.items, self.released, self.dialogs, self.events = [], [], [], []

    def take(self, chunk):
        match chunk:
            case {"type": "response.output_item.added", "output_index": index, "item": item}:
                assert index == len(self.items)
                self.items.append(item)
            case {"type": "response.output_item.done", "output_index": index, "item": item}:
                self.items[index] = item
                self.released += [item["call_id"]] if "call_id" in item else []
            case {"output_index": index, "delta": text}:
                self.items[index]["content"][0]["text"] += text
            case {"event": event}:
                self.events.append(event)
            case {"choices": [{"delta": {"tool_calls": calls}}]}:
                self.dialogs += calls

    def ids(self, kind):
        return {item["call_id"] for item in self.items if item["type"] == kind}

    @property
    def texts(self):
        return [text for item in self.items for c in item.get("content", ()) if (text := c["text"])]
