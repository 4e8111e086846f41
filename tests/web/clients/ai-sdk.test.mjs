import assert from "node:assert/strict";
import { test } from "node:test";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, validateUIMessages } from "ai";
import { PHOTO, REASONING, network, newId, openGate, spy, stop, stored, until } from "./support.mjs";
import { openChat, sendAutomaticallyWhen } from "./usechat.mjs";

async function open(id = newId(), options = {}) {
  const chat = await openChat(id, {
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      chat.browserCalls.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, output: { city: "Oslo" } });
    },
    ...options,
  });
  chat.browserCalls = [];
  chat.say = (scene, options) => chat.sendMessage({ text: `${scene} ${id}`, ...options });
  return chat;
}

async function played(scene) {
  const chat = await open();
  await chat.say(scene);
  return chat;
}

const parts = (chat) => chat.lastMessage.parts.filter((part) => part.type !== "step-start");
const tools = (chat) => parts(chat).filter((part) => part.type.startsWith("tool-"));
const outline = (chat) => parts(chat).map((part) => part.text ?? `${part.type} ${part.state}`);
const done = (chat) => until(() => chat.status === "ready" && outline(chat).at(-1) === "All done.");
const answer = (chat, approved, reason, at = 0) =>
  chat.addToolApprovalResponse({ id: tools(chat)[at].approval.id, approved, reason });
const FIELDS = ["type", "text", "state", "input", "output", "errorText", "data", "url", "filename"];
const shown = (messages) =>
  messages.map(({ id, metadata, parts }) => [
    [id, metadata],
    parts.filter(({ type }) => type !== "step-start").map((part) => FIELDS.map((key) => part[key])),
  ]);

async function assertReloadsTheSame(chat) {
  const messages = await stored(chat.id, "ai-sdk");
  assert.deepEqual(shown(messages), shown(chat.messages));
  if (messages.every(({ parts }) => parts.length)) await validateUIMessages({ messages });
}

const LEAD = [REASONING, "One moment."];

test("a normal run, and a follow-up that carries the reasoning unchanged", async () => {
  const chat = await played("lookup");
  assert.deepEqual(outline(chat), [...LEAD, "tool-lookup output-available", "All done."]);
  assert.deepEqual(tools(chat)[0].output, { order: chat.id });
  assert.equal(parts(chat)[1].providerMetadata.glmstream.preamble, true);
  assert.ok(chat.lastMessage.metadata.usage.total_tokens > 0);
  assert.deepEqual(chat.browserCalls, []);
  await chat.say("say");
  assert.equal((await spy(chat.id)).requests.at(-1)[1].reasoning_content, REASONING);
});

test("interleaved calls", async () => {
  const chat = await played("both");
  const expected = [{ order: chat.id }, { order: "other" }];
  assert.deepEqual(tools(chat).map((part) => part.input), expected);
  assert.deepEqual(tools(chat).map((part) => part.output), expected);
});

for (const scene of ["retry", "recover"]) {
  test(`a ${scene} leaves no trace`, async () => {
    const chat = await played(scene);
    assert.deepEqual(outline(chat), [...LEAD, "tool-lookup output-available", "All done."]);
    assert.deepEqual(tools(chat)[0].input, { order: chat.id });
    assert.deepEqual(chat.browserCalls, []);
  });
}

test("a failed turn is an error, and nothing in it runs", async () => {
  const chat = await played("fail");
  assert.equal(chat.status, "error");
  assert.match(chat.error.message, /broke off/);
  assert.deepEqual(outline(chat), [...LEAD, "tool-locate output-error", "tool-note output-error"]);
  assert.deepEqual([chat.browserCalls, (await spy(chat.id)).effects], [[], []]);
});

test("filtered text is withdrawn", async () => {
  const chat = await played("filtered");
  assert.deepEqual([chat.status, outline(chat)], ["error", []]);
});

test("the browser never gets a cut or invalid call", async () => {
  const chat = await played("garbled");
  assert.deepEqual(tools(chat).map((part) => part.state), ["output-error", "output-error"]);
  assert.deepEqual([chat.browserCalls, outline(chat).at(-1)], [[], "All done."]);
});

test("approve, with a call waiting behind it", async () => {
  const chat = await played("refund+lookup");
  assert.deepEqual((await spy(chat.id)).effects, []);
  await answer(chat, true);
  await done(chat);
  assert.deepEqual(tools(chat).map((part) => part.state), ["output-available", "output-available"]);
  assert.deepEqual([chat.messages.length, (await spy(chat.id)).effects], [2, ["refund 25"]]);
});

test("deny", async () => {
  const chat = await played("refund");
  await answer(chat, false, "Too much");
  await done(chat);
  const { effects, requests } = await spy(chat.id);
  assert.deepEqual([tools(chat)[0].state, effects], ["output-denied", []]);
  assert.match(requests.at(-1).at(-1).content, /Too much/);
});

test("a browser tool", async () => {
  const chat = await played("locate");
  await done(chat);
  assert.deepEqual(chat.browserCalls, ["locate"]);
  assert.equal((await spy(chat.id)).requests.at(-1).at(-1).content, '{"city":"Oslo"}');
});

test("a browser tool waits for the approval before it", async () => {
  const chat = await played("refund+locate");
  assert.deepEqual(chat.browserCalls, []);
  await answer(chat, true);
  await done(chat);
  assert.deepEqual([chat.browserCalls, tools(chat).length], [["locate"], 2]);
});

test("stop ends open parts and keeps the finished write", async () => {
  const chat = await open();
  const sending = chat.say("stall");
  await until(() => chat.lastMessage && tools(chat).length === 2);
  await stop(chat.id);
  await sending;
  assert.deepEqual(tools(chat).map((part) => part.state), ["output-available", "output-error"]);
  assert.deepEqual([chat.status, chat.lastMessage.metadata.outcome], ["ready", "cancelled"]);
  await chat.say("say");
  assert.match((await spy(chat.id)).requests.at(-1)[2].content, /note by ann/);
});

test("a reload restores an approval, and another resumes the whole message", async () => {
  const { id } = await played("refund,hold");
  const second = await open(id);
  await answer(second, true);
  await until(() => tools(second)[1]?.preliminary);
  assert.equal(tools(second)[1].output, "holding");
  await second.stop();

  const third = await open(id);
  const resuming = third.resumeStream();
  await until(() => tools(third)[1]?.preliminary);
  await openGate(id);
  await resuming;
  const steps = ["refund", "hold"].flatMap((name) => [...LEAD, `tool-${name} output-available`]);
  assert.deepEqual([third.messages.length, outline(third)], [2, [...steps, "All done."]]);
  assert.deepEqual(outline(await open(id)), outline(third));
  await third.resumeStream();
  assert.deepEqual([third.status, (await spy(id)).effects], ["ready", ["refund 25"]]);
});

test("a new message instead of a decision withdraws the button", async () => {
  const chat = await played("refund+lookup");
  await chat.say("say");
  assert.deepEqual([chat.status, outline(chat)], ["ready", ["All done."]]);
  const states = chat.messages[1].parts.slice(-2).map((part) => part.state);
  assert.deepEqual(states, ["output-error", "output-error"]);
  await assertReloadsTheSame(chat);
});

test("regenerate repeats no write, and edit replaces the message", async () => {
  const chat = await played("note");
  await chat.regenerate();
  await assertReloadsTheSame(chat);
  await chat.say("say", { messageId: chat.messages[0].id });
  const { effects, requests } = await spy(chat.id);
  assert.equal(requests.at(-1)[0].content.split("\n")[0], `say ${chat.id}`);
  assert.deepEqual([chat.messages.length, effects], [2, ["note by ann"]]);
});

for (const scene of ["retry", "fail", "filtered", "garbled", "unknown", "refund+lookup", "broke"]) {
  test(`a reload after ${scene} shows what was streamed`, async () => {
    await assertReloadsTheSame(await played(scene));
  });
}

test("a tool's UI data and sources, and the provider's, live and after a reload", async () => {
  const chat = await played("cite");
  const extras = parts(chat).flatMap((part) => part.url ?? part.data ?? []);
  assert.deepEqual(extras, ["https://example.com/b", { rows: 2 }, "https://example.com/a"]);
  await assertReloadsTheSame(chat);
});

test("edited arguments run, and are shown", async () => {
  const chat = await played("refund");
  const [{ approval: { id }, input }] = tools(chat);
  const body = { arguments: { [id]: { ...input, amount: 10 } } };
  await chat.addToolApprovalResponse({ id, approved: true, options: { body } });
  await done(chat);
  assert.deepEqual([tools(chat)[0].input.amount, tools(chat)[0].output], [10, { done: "refund 10" }]);
  await assertReloadsTheSame(chat);
});

test("a browser's result counts when it comes with the next message", async () => {
  const chat = await open(newId(), { sendAutomaticallyWhen: undefined });
  await chat.say("locate");
  await until(() => tools(chat)[0].output);
  await chat.say("say");
  assert.equal((await spy(chat.id)).requests.at(-1).at(-2).content, '{"city":"Oslo"}');
});

test("a photo is posted once, and keeps its name", async () => {
  const chat = await open();
  const url = `data:image/png;base64,${PHOTO}`;
  await chat.say("say", { files: [{ type: "file", mediaType: "image/png", filename: "a.png", url }] });
  await chat.say("say");
  assert.ok(network.posted.at(-1).length < 1000);
  assert.equal((await spy(chat.id)).requests.at(-1).length, 3);
  await assertReloadsTheSame(chat);
});

test("a stream that stops before its ending is an error", async () => {
  network.cutAt = "finish";
  assert.equal((await played("say")).status, "error");
});

test("a stock transport appends, also from a page that has not loaded the chat", async () => {
  const { id } = await played("say");
  const chat = new Chat({ id, transport: new DefaultChatTransport({ api: "/api/ai-sdk" }) });
  for (const _ of [1, 2]) await chat.sendMessage({ text: `say ${id}` });
  assert.deepEqual((await spy(id)).requests.map(({ length }) => length), [1, 3, 5]);
});

test("a browser tool's output is posted once, though an approval waits behind it", async () => {
  const chat = await played("locate+refund");
  await until(() => chat.status === "error" || tools(chat)[0].providerExecuted);
  await until(() => chat.status === "error" || chat.status === "ready");
  assert.equal(sendAutomaticallyWhen(chat), false);
  await answer(chat, true, undefined, 1);
  await done(chat);
  assert.deepEqual((await spy(chat.id)).effects, ["refund 25"]);
});

test("a browser tool that needs approval runs after it", async () => {
  const chat = await played("sign");
  assert.deepEqual(chat.browserCalls, []);
  await answer(chat, true);
  await done(chat);
  assert.deepEqual(chat.browserCalls, ["sign"]);
});

test("one approved and one denied", async () => {
  const chat = await played("refunds");
  await answer(chat, true);
  await answer(chat, false, undefined, 1);
  await done(chat);
  assert.deepEqual(tools(chat).map((part) => part.state), ["output-available", "output-denied"]);
  assert.deepEqual((await spy(chat.id)).effects, ["refund 25"]);
});

for (const scene of ["refund,retry", "reuse", "locates"]) {
  test(`${scene} ends with two finished calls`, async () => {
    const chat = await played(scene);
    if (scene === "refund,retry") await answer(chat, true);
    await done(chat);
    assert.deepEqual(tools(chat).map((part) => part.state), ["output-available", "output-available"]);
  });
}
