"""The least that a user of raw chunks has to do."""

import orjson


class Joiner:
    def __init__(self):
        self.reasoning, self.content, self.calls = [], [], {}

    def add_dict(self, chunk):
        delta = chunk["choices"][0]["delta"]
        if text := delta.get("reasoning_content") or delta.get("reasoning"):
            self.reasoning.append(text)
        if text := delta.get("content"):
            self.content.append(text)
        for call in delta.get("tool_calls") or ():
            if name := call["function"].get("name"):
                self.calls[call["index"]] = (name, [])
            self.calls[call["index"]][1].append(call["function"]["arguments"])

    def add_object(self, chunk):
        delta = chunk.choices[0].delta
        extra = delta.model_extra or delta.__dict__
        if text := extra.get("reasoning_content") or extra.get("reasoning"):
            self.reasoning.append(text)
        if delta.content:
            self.content.append(delta.content)
        for call in delta.tool_calls or ():
            if call.function.name:
                self.calls[call.index] = (call.function.name, [])
            self.calls[call.index][1].append(call.function.arguments)

    def joined(self):
        calls = [(name, orjson.loads("".join(pieces))) for name, pieces in self.calls.values()]
        return "".join(self.reasoning), "".join(self.content), calls
