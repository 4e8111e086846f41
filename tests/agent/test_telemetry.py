"""The audit log and OpenTelemetry spans."""

import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from glmstream import Approve, Usage
from glmstream.testing import Reply
from tests.agent.support import calls, watch


@pytest.fixture
def audit(caplog):
    caplog.set_level(logging.INFO, "glmstream.audit")
    return lambda: [record for record in caplog.records if record.name == "glmstream.audit"]


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


async def test_each_call_has_one_audit_record_without_its_text(shop, audit):
    agent = shop.agent(
        calls("read:private", fault="cut"),
        calls("write:private", "bad\nname:private"),
        calls("refund:private", first=2),
    )
    paused = await agent.run("Go")
    await agent.run([*paused.messages, {"role": "user", "content": "No"}])
    assert [(each.step, each.tool, each.status) for each in audit()] == [
        (1, "read", "withdrawn"),
        (1, "write", "ok"),
        (1, "bad_name", "unknown_tool"),
        (0, "refund", "not_run"),
    ]
    assert len({each.arguments_digest for each in audit()}) == 1
    assert all(each.duration_ms >= 0 and "private" not in str(vars(each)) for each in audit())


async def test_turns_and_tools_are_children_of_their_run(shop, spans):
    agent = shop.agent(calls("read:private", "refund:boom", usage=Usage(9, 4, 13)))
    paused = await agent.run("private", conversation_id="chat")
    await agent.run(paused.messages, {"c1": Approve()})
    names = {span.context.span_id: span.name for span in spans()}
    assert sorted((span.name, span.parent and names[span.parent.span_id]) for span in spans()) == [
        *[("chat glm-5.3", "invoke_agent")] * 2,
        ("execute_tool read", "invoke_agent"),
        ("execute_tool refund", "invoke_agent"),
        *[("invoke_agent", None)] * 2,
    ]
    first = {span.name: dict(span.attributes) for span in reversed(spans())}
    assert first["chat glm-5.3"].pop("gen_ai.response.id")
    assert first["chat glm-5.3"] == {
        "server.address": "fake-glm.invalid",
        "server.port": 80,
        "gen_ai.request.stream": True,
        "gen_ai.response.model": "glm-5.3",
        "gen_ai.usage.reasoning.output_tokens": 0,
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "zai",
        "gen_ai.request.model": "glm-5.3",
        "gen_ai.conversation.id": "chat",
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 4,
        "gen_ai.usage.cache_read.input_tokens": 0,
    }
    assert first["execute_tool refund"]["error.type"] == "outcome_unknown"
    assert not any(word in span.to_json() for span in spans() for word in ("private", "hunter2"))


async def test_a_failed_run_has_failed_spans(shop, spans):
    await watch(shop.agent(Reply("So", fault="cut"), turn_retries=0).stream("Go"))
    assert [span.status.is_ok for span in spans()] == [False, False]
