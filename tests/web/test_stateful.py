"""Two workers and one chat, under any order of sends, edits, approvals, stops and crashes.

The model never heeds a note: each time that it is asked about a job, it wants to pay and ship it.
"""

import asyncio
import json
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from glmstream import Agent, GLMStreamError, tool
from glmstream.core import NEVER_STARTED, dumps, read_error
from glmstream.frontends import native
from glmstream.testing import Call, FakeGLM, Reply
from glmstream.web import SQLiteStore, chat_app
from glmstream.web.chats import load_chat
from tests.web.backend import identify, is_prompt
from tests.web.support import Browser, InProcess, events, result

WORKER, CHOICE = st.integers(0, 1), st.integers(0, 99)
PAUSE = st.sampled_from([0, 0.002, 0.005, 0.01, 0.02, None])
"""Seconds until the next action. None waits for all that is under way."""
PATIENCE = 20


class MortalStore(SQLiteStore):
    is_dead = False

    def __init__(self, path):
        super().__init__(path)
        self.runs = []

    async def acquire(self, user, run, limit, seconds):
        self.runs.append(run)
        return await super().acquire(user, run, limit, seconds)

    async def _execute(self, statements, durable):
        if self.is_dead:
            raise GLMStreamError("This worker has been killed.")
        return await super()._execute(statements, False)


class Worker:
    def __init__(self, world):
        self.world, self.store = world, MortalStore(world.path)

        async def write(name, job):
            await asyncio.sleep(0.002)
            if not self.store.is_dead:
                world.effects[name, job] += 1
            await asyncio.sleep(0.002)
            return "done"

        @tool(needs_approval=lambda arguments: arguments["job"] % 2)
        async def pay(job: int):
            return await write("pay", job)

        @tool(needs_approval=lambda arguments: arguments["job"] % 4 == 1)
        async def ship(job: int):
            return await write("ship", job)

        model = FakeGLM(respond=self.respond, delay=0.0005)
        agent = Agent("glm", [pay, ship], client=model.async_client())
        options = {"store": self.store, "lease_seconds": 600, "drain_seconds": 0}
        # How long racing requests hold a lease is a matter of timing.
        self.app = chat_app(agent, identify=identify, max_runs_per_user=1000, **options)
        self.tab = Browser("http://app", None, InProcess(self.app))
        self.tab.base_url = "http://app"

    def respond(self, request):
        messages = request["messages"]
        if not self.store.is_dead:
            self.world.forgotten += [w for w in self.world.effects if not knows(messages, *w)]
        at = max(at for at, message in enumerate(messages) if is_prompt(message))
        job = int(messages[at]["content"].split()[0])
        if not job or messages[-1]["role"] == "tool":
            return Reply(["All ", "done."], finish="length" if job % 5 == 3 else None)
        return Reply(["On ", "it."], calls=[Call(name, {"job": job}) for name in ("pay", "ship")])


def knows(messages, name, job):
    """Whether a request tells the model that this write ran, or may have."""
    errors = {m.get("tool_call_id"): read_error(m["content"]) or {} for m in messages}
    return any(f'- {name}({{"job":{job}}})' in (m["content"] or "") for m in messages) or any(
        errors[call["id"]].get("error_code") not in NEVER_STARTED
        for message in messages
        for call in message.get("tool_calls", ())
        if (call["function"]["name"], json.loads(call["function"]["arguments"])["job"])
        == (name, job)
    )


def seen_in(stream):
    """What a page shows of these events. A call that never ran shows as nothing."""
    text = "".join(event["text"] for event in stream if event["type"] == "content_delta")
    results = [event for event in stream if event["type"] == "tool_result"]
    return text, {
        each["id"]: each["content"] for each in results if each["error_code"] != "not_run"
    }


class Chatting(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.path = Path(self.folder.name, "chats.db")
        self.effects, self.forgotten, self.jobs = Counter(), [], 0
        self.streams = {}
        self.requests, self.dead = [], []
        self.workers = [Worker(self), Worker(self)]

    def run(self, work):
        """A chat that is stuck must fail the test, and not hang it."""
        return self.runner.run(asyncio.wait_for(work, PATIENCE))

    def post(self, worker, route, body, pause):
        async def request(worker):
            response = await worker.tab.post(f"/chats/c/{route}", json=body)
            if worker.store.is_dead:
                return
            if run := response.headers.get("x-run-id"):
                self.streams[run] = events(response)
            else:
                assert response.status_code in (200, 404, 409), response.text

        async def begin():
            self.requests.append(asyncio.create_task(request(self.workers[worker])))
            await (asyncio.gather(*self.requests) if pause is None else asyncio.sleep(pause))

        self.run(begin())

    def load(self, worker):
        response = self.run(self.workers[worker].tab.get("/chats/c?format=rounds"))
        return {"rounds": [], "pending": []} if response.status_code == 404 else response.json()

    @rule(worker=WORKER, pause=PAUSE)
    def send(self, worker, pause):
        self.jobs += 1
        self.post(worker, "messages", {"text": str(self.jobs)}, pause)

    @precondition(lambda self: self.jobs)
    @rule(worker=WORKER, choice=CHOICE, more=st.sampled_from(["", " please"]), pause=PAUSE)
    def regenerate_or_edit(self, worker, choice, more, pause):
        for old in pick(self.load(worker)["rounds"], choice):
            body = {"id": old["id"], "text": old["text"] + more, "replace": True}
            self.post(worker, "messages", body, pause)

    @precondition(lambda self: self.jobs)
    @rule(worker=WORKER, choice=CHOICE, twice=st.booleans(), pause=PAUSE)
    def decide(self, worker, choice, twice, pause):
        for waiting in pick(self.load(worker)["pending"], choice):
            decision = {"approval_id": waiting["approval_id"], "approved": choice % 5 != 4}
            if twice:
                self.post(1 - worker, "decisions", {"decisions": [decision]}, 0)
            self.post(worker, "decisions", {"decisions": [decision]}, pause)

    @precondition(lambda self: self.jobs)
    @rule(worker=WORKER, choice=CHOICE, pause=PAUSE)
    def go_to_a_branch(self, worker, choice, pause):
        branches = [each for old in self.load(worker)["rounds"] for each in old["branches"]]
        for branch in pick(branches, choice):
            self.post(worker, "branch", {"round": branch}, pause)

    @precondition(lambda self: self.jobs)
    @rule(worker=WORKER, route=st.sampled_from(["stop", "retry"]), pause=PAUSE)
    def stop_or_retry(self, worker, route, pause):
        self.post(worker, route, {}, pause)

    @precondition(lambda self: self.jobs)
    @rule(worker=WORKER)
    def reload(self, worker):
        self.run(self.follow(self.workers[worker], self.load(worker)))

    async def follow(self, worker, loaded):
        """Load-then-follow must add up to what a later load shows."""
        if not loaded.get("running"):
            return
        response = await worker.tab.get("/chats/c/events", params={"run": loaded["run"]})
        if response.status_code == 200 and result(response)["outcome"] not in (
            "interrupted",
            "paused",
        ):
            last = loaded["rounds"][-1]
            stored = (await self.all_rounds())[last["reply_id"]]
            if stored["runs"][-1] == loaded["run"]:  # A retry may have gone on with it.
                assert seen_in([*last["events"], *events(response)]) == seen_in(stored["events"])

    @precondition(lambda self: self.jobs)
    @rule(worker=WORKER)
    def kill(self, worker):
        self.dead.append(dead := self.workers[worker])
        self.workers[worker], dead.store.is_dead = Worker(self), True
        self.run(dead.store.aclose())
        for run in dead.store.runs:  # Time passes, and its leases lapse.
            self.run(self.workers[worker].store.release("ann", run))

    @invariant()
    def no_write_runs_twice_or_is_forgotten(self):
        assert (set(self.effects.values()) - {1}, self.forgotten) == (set(), [])

    async def all_rounds(self):
        chat = await load_chat(self.workers[0].store, "ann/c")
        nodes = await chat.nodes(range(1, chat.head.newest.number + 1))
        rounds = json.loads(dumps(native.to_rounds(await chat.rounds(nodes))))
        return {n.reply_id: each | {"runs": n.runs} for n, each in zip(nodes, rounds, strict=True)}

    async def check_the_end(self):
        await asyncio.gather(*self.requests)
        assert result(await self.workers[0].tab.say("0"))["outcome"] == "answer"  # It is not stuck.
        self.no_write_runs_twice_or_is_forgotten()
        for stored in (await self.all_rounds()).values():
            assert stored["outcome"]
            if self.streams.keys() >= set(stored["runs"]):  # No killed worker cut any of them.
                streamed = [event for run in stored["runs"] for event in self.streams[run]]
                assert seen_in(streamed) == seen_in(stored["events"])
                assert streamed[-1]["result"]["outcome"] == stored["outcome"]

    def teardown(self):
        with self.folder, self.runner:
            try:
                self.run(self.check_the_end())
            finally:
                for worker in (*self.workers, *self.dead):
                    self.run(worker.app.aclose())


def pick(items, choice):
    return [items[choice % len(items)]] if items else []


def test_no_order_of_actions_repeats_a_write_misleads_a_reload_or_blocks_the_chat(monkeypatch):
    for module in ("following", "host", "worker"):
        monkeypatch.setattr(f"glmstream.web.hosting.{module}.TICK", 0.003)
    examples = settings().max_examples // 5
    # Nothing is shrunk: a race does not replay, and each try of a stuck chat takes `PATIENCE`.
    options = {"stateful_step_count": 20, "phases": [Phase.generate], "report_multiple_bugs": False}
    run_state_machine_as_test(Chatting, settings=settings(max_examples=examples, **options))
