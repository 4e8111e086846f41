"""Where tools run: the loop, threads, processes, a Dask cluster, or an executor of one's own."""

import asyncio
import json
import multiprocessing
import os
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import pytest

from glmstream import LocalExecutor, Tool, ToolCall, ToolContext, ToolError, tool
from glmstream.tools import Gate
from tests.agent.support import calls, scripted, status, statuses
from tests.tools import workers
from tests.tools.support import error_of, told


def process_pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module", params=["processes", "dask"])
def remote(request):
    if request.param == "processes":
        with process_pool() as pool:
            yield LocalExecutor(pool)
        return
    from distributed import Client, LocalCluster

    # Even without a dashboard the scheduler serves HTTP, by default on every interface.
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, scheduler_kwargs={"dashboard": False}, **local) as cluster,
        Client(cluster) as client,
    ):
        yield LocalExecutor(client.get_executor())


async def test_a_tool_runs_in_another_process_with_its_context(remote):
    [content] = await told(workers.where, {}, deps="ann", executor=remote)
    process, *context = json.loads(content)
    assert (process != os.getpid(), context) == (True, ["c0", "ann"])


async def test_equal_calls_each_run(remote):
    assert len(set(await told(workers.draw, {}, {}, executor=remote))) == 2


async def test_errors_come_back_and_leave_the_pool_whole(remote, caplog):
    crashed = await error_of(workers.fail, {"how": "badly"}, executor=remote)
    refused = await error_of(workers.fail, {"how": "politely"}, executor=remote)
    assert (crashed["error_code"], refused["error_code"]) == ("outcome_unknown", "sold_out")
    declared = await error_of(workers.fail, {"how": "early"}, executor=remote)
    assert (declared["error_code"], declared["error"]) == ("tool_error", "KeyError: 'A17'")
    assert "hunter2" in caplog.text


async def test_a_write_whose_worker_dies_is_unknown_and_runs_once(remote, tmp_path):
    # This breaks the process pool for good, so it is the last test to use it.
    ledger = tmp_path / "ledger"
    error = await error_of(workers.pay_then_die, {"ledger": str(ledger)}, executor=remote)
    assert (error["error_code"], ledger.read_text()) == ("outcome_unknown", "paid\n")


async def test_plain_functions_run_side_by_side_off_the_loop():
    together = threading.Barrier(40, timeout=60)
    made = tool(lambda: together.wait(), name="t", read_only=True)
    assert sorted(map(int, await told(made, *[{}] * 40))) == list(range(40))


async def test_the_cap_holds_across_runs():
    running, pair = [], asyncio.Barrier(2)

    @tool(read_only=True)
    async def work():
        running.append(None)
        await pair.wait()
        await asyncio.sleep(0.01)
        count = len(running)
        running.pop()
        return count

    capped = LocalExecutor(max_concurrency=2)
    first, second = await asyncio.gather(*(told(work, {}, {}, {}, executor=capped) for _ in "ab"))
    assert max(first + second) == "2"


async def test_a_write_that_times_out_in_the_queue_is_not_run():
    capped, began, release = LocalExecutor(max_concurrency=1), asyncio.Event(), asyncio.Event()

    async def hold():
        began.set()
        await release.wait()

    holder = asyncio.create_task(told(tool(hold), {}, executor=capped))
    await began.wait()
    error = await error_of(tool(lambda: None, name="t", timeout=0.01), {}, executor=capped)
    release.set()
    assert (error["error_code"], await holder) == ("not_run", ["null"])


async def test_a_write_that_times_out_in_a_pools_queue_is_not_run():
    ran, release = [], threading.Event()
    write = tool(lambda: ran.append(1), name="t", timeout=0.01)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait, 60)
        error = await error_of(write, {}, executor=LocalExecutor(pool))
        release.set()
    assert (error["error_code"], ran) == ("not_run", [])


async def test_a_pool_that_only_claims_to_cancel_leaves_a_write_unknown_and_holds_back_the_next():
    class LikeDask(Executor):
        def submit(self, call):
            return Future()

    write = tool(lambda n: None, name="t", timeout=0.01)
    script = calls(("t", {"n": 1})), calls(("t", {"n": 2}), first=1)
    result = await scripted([write], *script, executor=LocalExecutor(LikeDask())).run("Go")
    assert statuses(result.messages) == "outcome_unknown not_run"


async def test_a_write_that_ends_just_before_a_cancel_keeps_its_result():
    class JustInTime(Executor):
        def submit(self, call):
            job = Future()
            job.set_result("paid")
            asyncio.current_task().cancel()
            return job

    write = tool(lambda: None, name="t")
    assert await told(write, {}, executor=LocalExecutor(JustInTime())) == ["paid"]


async def test_a_thread_that_was_given_up_on_leaves_a_shared_cap():
    release, capped = threading.Event(), LocalExecutor(max_concurrency=1)
    stuck = tool(lambda: release.wait(60), name="stuck", read_only=True, timeout=0.2)
    try:
        assert (await error_of(stuck, {}, executor=capped))["error_code"] == "timeout"
        assert await told(tool(lambda: "free", name="t", timeout=20), {}, executor=capped) == [
            "free"
        ]
    finally:
        release.set()


async def test_a_turn_runs_128_calls_at_once_and_holds_up_no_other_run():
    began, full, release = [], asyncio.Event(), asyncio.Event()

    @tool(read_only=True)
    async def hold():
        began.append(None)
        if len(began) == 128:
            full.set()
        await release.wait()

    shared = LocalExecutor()
    holder = asyncio.create_task(told(hold, *[{}] * 130, executor=shared))
    await full.wait()
    assert await told(tool(lambda: "free", name="t", timeout=20), {}, executor=shared) == ["free"]
    assert len(began) == 128
    release.set()
    assert len(await holder) == 130


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 (a thread changes it)
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("how", ["timeout", "cancel"])
@pytest.mark.parametrize("is_async", [False, True])
async def test_work_that_outlives_its_call_is_told_so_and_counts_as_busy(
    how, is_async, monkeypatch
):
    monkeypatch.setattr("glmstream.tools.executor._SECONDS_TO_UNWIND", 0.01)
    began, release = threading.Event(), threading.Event()

    def in_thread():
        began.set()
        release.wait(60)

    async def on_loop():
        began.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await until(release.is_set)

    made = tool(
        on_loop if is_async else in_thread, name="t", timeout=0.2 if how == "timeout" else None
    )
    gate = Gate({"t": made}, LocalExecutor(), None, None, 100)
    admitted = await gate.admit(ToolCall("c0", "t", {}, "{}"), within_budget=True)
    context = ToolContext("c0", "key", None, made, admitted.keywords)
    task = asyncio.create_task(gate.execute(admitted, context))
    await until(began.is_set)
    if how == "cancel":
        assert not context.cancelled.is_set()
        task.cancel()
    with pytest.raises(ToolError if how == "timeout" else asyncio.CancelledError):
        await task
    assert (context.cancelled.is_set(), context.busy) == (True, True)
    release.set()
    await until(lambda: not context.busy)


async def test_a_coroutine_that_finishes_despite_its_timeout_keeps_its_result():
    @tool(timeout=0.01)
    async def commit(context: ToolContext):
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return context.cancelled.is_set()

    assert await told(commit, {}) == ["true"]


async def test_an_executor_of_ones_own_stands_behind_the_gate():
    class Queue:
        async def execute(self, call, context):
            return call.arguments

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    made = Tool.from_definition({"name": "t", "parameters": schema}, print, read_only=True)
    options = {"executor": Queue(), "authorize": lambda call, _: call.arguments["n"] < 5}
    good, *refused = await told(made, {"n": "1"}, {"n": "x"}, {"n": 9}, **options)
    assert (good, *map(status, refused)) == ('{"n":1}', "invalid_arguments", "unauthorized")
