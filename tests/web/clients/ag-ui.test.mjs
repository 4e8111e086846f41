import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { decide, openThread, send } from "./ag-ui.mjs";
import { PHOTO, REASONING, network, newId, spy, stop, stored, until } from "./support.mjs";

// The client only warns of an event that names no message or call, or that breaks the schema.
console.warn = assert.fail;

async function open(threadId = newId()) {
  const agent = await openThread(threadId);
  Object.assign(agent, { events: [], released: [] });
  agent.go = async (resume) => {
    await agent.runAgent(
      { resume },
      {
        onEvent: ({ event }) => void agent.events.push(event),
        onToolCallEndEvent: ({ toolCallName, toolCallArgs }) =>
          void (toolCallName === "glmstream.withheld" || agent.released.push([toolCallName, toolCallArgs])),
      },
    );
    return agent.events.at(-1);
  };
  agent.say = (scene, resume) => {
    agent.addMessage({ id: newId(), role: "user", content: `${scene} ${threadId}` });
    return agent.go(resume);
  };
  return agent;
}

async function played(scene) {
  const agent = await open();
  await agent.say(scene);
  return agent;
}

const outline = (agent) =>
  agent.messages
    .filter(({ role }) => role !== "user" && role !== "activity")
    .map(({ content, toolCalls = [] }) =>
      [content, ...toolCalls.map(({ function: call }) => call.name + call.arguments)].join(" | "),
    );
const answer = (agent, payload) =>
  agent.go(agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })));

for (const scene of ["lookup", "retry", "recover"]) {
  test(`a ${scene} run, and a follow-up that carries the reasoning unchanged`, async () => {
    const agent = await played(scene);
    const order = JSON.stringify({ order: agent.threadId });
    const { type, outcome, usage } = agent.events.at(-1);
    assert.deepEqual([type, outcome], ["RUN_FINISHED", { type: "success" }]);
    assert.ok(usage[0].totalTokens > 0);
    assert.deepEqual(outline(agent), [REASONING, `One moment. | lookup${order}`, order, "All done."]);
    assert.deepEqual(agent.released, [["lookup", JSON.parse(order)]]);
    assert.equal(agent.messages.find(({ role }) => role === "activity").content.value, "searching");
    assert.deepEqual(outline(await open(agent.threadId)), outline(agent));
    await agent.say("say");
    assert.equal((await spy(agent.threadId)).requests.at(-1)[1].reasoning_content, REASONING);
  });
}

test("interleaved calls", async () => {
  const agent = await played("both");
  const orders = agent.released.map(([, { order }]) => order);
  assert.deepEqual(orders.sort(), [agent.threadId, "other"].sort());
  assert.equal(agent.messages.find(({ toolCalls }) => toolCalls).toolCalls.length, 2);
});

test("a failed turn is an error, and nothing in it is released", async () => {
  const agent = await played("fail");
  const { type, code } = agent.events.at(-1);
  assert.deepEqual([type, code], ["RUN_ERROR", "interrupted"]);
  assert.deepEqual(outline(agent), [REASONING, "One moment."]);
  assert.deepEqual([agent.released, (await spy(agent.threadId)).effects], [[], []]);
});

test("filtered text is withdrawn", async () => {
  const agent = await played("filtered");
  assert.deepEqual([agent.events.at(-1).code, outline(agent).join("")], ["filtered", ""]);
});

for (const scene of ["garbled", "unknown"]) {
  test(`a call that is ${scene} gets a result but is never released`, async () => {
    const agent = await played(scene);
    assert.deepEqual(agent.released, []);
    assert.deepEqual(outline(agent), outline(await open(agent.threadId)));
  });
}

test("approve, with a browser tool waiting behind it", async () => {
  const agent = await played("refund+locate");
  assert.deepEqual(agent.released.map(([name]) => name), ["refund"]);
  assert.ok(Date.parse(agent.pendingInterrupts[0].expiresAt) > Date.now());
  const { outcome } = await answer(agent, { approved: true });
  const [toolCallId] = outcome.pendingToolCallIds;
  agent.addMessage({ id: newId(), role: "tool", toolCallId, content: "Oslo" });
  await agent.go();
  assert.deepEqual(outline(agent).slice(2), ['{"done":"refund 25"}', "Oslo", "All done."]);
  assert.deepEqual((await spy(agent.threadId)).effects, ["refund 25"]);
});

test("deny", async () => {
  const agent = await played("refund");
  await answer(agent, { approved: false, reason: "Too much" });
  assert.match(outline(agent)[2], /denied.*Too much/);
  assert.deepEqual((await spy(agent.threadId)).effects, []);
});

test("a new message instead of a decision", async () => {
  const agent = await played("refund");
  await agent.say("say", [{ interruptId: agent.pendingInterrupts[0].id, status: "cancelled" }]);
  assert.match(outline(agent)[2], /not_run/);
  assert.equal(outline(agent).at(-1), "All done.");
});

test("a browser tool, answered after a reload", async () => {
  const first = await played("locate");
  assert.deepEqual(first.released, [["locate", { precise: true }]]);
  const [toolCallId] = first.events.at(-1).outcome.pendingToolCallIds;
  const agent = await open(first.threadId);
  agent.addMessage({ id: newId(), role: "tool", toolCallId, content: "Oslo" });
  await agent.go();
  assert.deepEqual(outline(agent).slice(2), ["Oslo", "All done."]);
  assert.equal((await spy(agent.threadId)).requests.at(-1).at(-1).content, "Oslo");
});

test("stop closes everything and releases nothing half-written", async () => {
  const agent = await open();
  const running = agent.say("stall");
  await until(() => agent.events.some(({ toolCallName }) => toolCallName === "locate"));
  await stop(agent.threadId);
  assert.deepEqual((await running).outcome, { type: "cancelled" });
  assert.deepEqual(agent.released.map(([name]) => name), ["note"]);
  assert.deepEqual(outline(agent), outline(await open(agent.threadId)));
});

test("regenerate and edit", async () => {
  const agent = await played("lookup");
  const [question] = agent.messages;
  for (const content of [question.content, `say ${agent.threadId}`]) {
    agent.setMessages([{ ...question, content }]);
    await agent.go();
    assert.equal((await stored(agent.threadId, "ag-ui"))[0].content, content);
  }
  assert.deepEqual((await spy(agent.threadId)).requests.map(({ length }) => length), [1, 3, 1, 3, 1]);
});

test("a browser tool is asked for before the approval behind it, which is asked once", async () => {
  const agent = await played("locate+refund");
  const [toolCallId] = agent.events.at(-1).outcome.pendingToolCallIds;
  agent.addMessage({ id: newId(), role: "tool", toolCallId, content: "Oslo" });
  await agent.go();
  await answer(agent, { approved: true });
  assert.deepEqual(outline(agent).slice(2), ["Oslo", '{"done":"refund 25"}', "All done."]);
});

for (const scene of ["note,fail", "refund,fail"]) {
  test(`running again after ${scene} goes on, and repeats no write`, async () => {
    const agent = await played(scene);
    // The client keeps an interrupt until a run succeeds, so it has to answer it again.
    const go = () => (agent.pendingInterrupts.length ? answer(agent, { approved: true }) : agent.go());
    if (scene === "refund,fail") await go();
    assert.equal(agent.events.at(-1).type, "RUN_ERROR");
    await go();
    assert.deepEqual(outline(agent), outline(await open(agent.threadId)));
    assert.deepEqual([outline(agent).at(-1), (await spy(agent.threadId)).effects.length], ["All done.", 1]);
  });
}

test("regenerate repeats no write", async () => {
  const agent = await played("note+locate");
  agent.setMessages(agent.messages.slice(0, 1));
  await agent.go();
  assert.deepEqual(outline(agent), outline(await open(agent.threadId)));
  assert.deepEqual((await spy(agent.threadId)).effects, ["note by ann"]);
});

test("the decision that CopilotKit posts as a result gives way to the real one", async () => {
  const agent = await played("refund");
  const [{ toolCallId }] = agent.pendingInterrupts;
  agent.addMessage({ id: newId(), role: "tool", toolCallId, content: '{"approved":true}' });
  await answer(agent, { approved: true });
  assert.deepEqual(outline(agent).slice(2), ['{"done":"refund 25"}', "All done."]);
});

test("nor does that decision pass for the result of a browser tool", async () => {
  const agent = await played("sign");
  const [{ toolCallId }] = agent.pendingInterrupts;
  agent.addMessage({ id: newId(), role: "tool", toolCallId, content: '{"approved":true}' });
  const { outcome } = await answer(agent, { approved: true });
  assert.deepEqual([outcome.pendingToolCallIds, outline(agent).length], [[toolCallId], 2]);
});

test("edited arguments run, and are shown", async () => {
  const agent = await played("refund");
  await decide(agent, { approved: true, editedArgs: { order: agent.threadId, amount: 10 } });
  assert.match(outline(agent).join(), /"amount":10},{"done":"refund 10"}/);
  assert.deepEqual(outline(agent), outline(await open(agent.threadId)));
});

test("UI data, sources and the outcome are there after a reload", async () => {
  const agent = await played("cite");
  const activities = ({ messages }) => messages.filter((m) => m.activityType).map((m) => m.content);
  const reloaded = await open(agent.threadId);
  assert.deepEqual(activities(agent).map((it) => it.value ?? it.sources[0].title), ["B", { rows: 2 }, "A"]);
  assert.deepEqual(activities(reloaded), activities(agent));
  assert.equal(reloaded.messages.at(-1).metadata.outcome, "answer");
  await reloaded.say("say");
});

test("an old photo is not posted again, nor lost to a snapshot", async () => {
  const agent = await open();
  const source = { type: "data", value: PHOTO, mimeType: "image/png" };
  const photo = { type: "image", source, metadata: { filename: "a.png" } };
  await send(agent, [{ type: "text", text: `say ${agent.threadId}` }, photo]);
  await send(agent, `refund ${agent.threadId}`);
  await send(agent, `retry ${agent.threadId}`);
  assert.ok(network.posted.at(-1).length < 2000);
  const reloaded = await open(agent.threadId);
  assert.deepEqual([agent.messages[0].content[1], reloaded.messages[0].content[1]], [photo, photo]);
  assert.deepEqual(outline(agent), outline(reloaded));
});

test("an agent that has not loaded the chat appends to it", async () => {
  const { threadId } = await played("say");
  await send(new HttpAgent({ url: "/api/ag-ui", threadId }), `say ${threadId}`);
  assert.equal((await spy(threadId)).requests.at(-1).length, 3);
});

test("a stream that stops before its ending is an error", async (t) => {
  t.mock.method(console, "error", () => {});
  network.cutAt = "RUN_FINISHED";
  await assert.rejects(played("say"), /cut short/);
});

for (const failed of [false, true]) {
  test(`an edit with an approval that ${failed ? "a failed run used up" : "is open"}`, async () => {
    const agent = await played("refund,fail");
    if (failed) await answer(agent, { approved: true });
    const content = `say ${agent.threadId}`;
    agent.setMessages([{ ...agent.messages[0], content }]);
    await answer(agent, { approved: failed });
    assert.deepEqual((await spy(agent.threadId)).requests.at(-1)[0].content.split("\n")[0], content);
  });
}
