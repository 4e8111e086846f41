import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { AssistantRuntimeProvider } from "@assistant-ui/react";
import { useAgUiRuntime } from "@assistant-ui/react-ag-ui";
import { AssistantChatTransport, useChatRuntime } from "@assistant-ui/react-ai-sdk";
import { createElement } from "react";
import { create } from "react-test-renderer";
import { useGlmRuntime } from "./assistant-ui.mjs";
import { REASONING, newId, spy, until } from "./support.mjs";

const RUNTIMES = {
  "the recipe": () => useGlmRuntime,
  "a stock transport"() {
    const transport = new AssistantChatTransport({ api: "/api/ai-sdk" });
    return () => useChatRuntime({ transport });
  },
  "AG-UI"() {
    const agent = new HttpAgent({ url: "/api/ag-ui", threadId: newId() });
    return () => useAgUiRuntime({ agent });
  },
};

const SCENES = {
  retry: [REASONING, "One moment.", "lookup"],
  rethink: ["lookup"],
  unknown: [REASONING, "One moment.", "teleport"],
};

async function mount(t, useRuntime) {
  let runtime;
  const App = () => createElement(AssistantRuntimeProvider, { runtime: (runtime = useRuntime()) });
  const root = create(createElement(App));
  t.after(() => root.unmount());
  await until(() => runtime && !runtime.thread.getState().isLoading);
  await new Promise((go) => setTimeout(go, 50));
  const messages = () => runtime.thread.getState().messages;
  const outline = () =>
    messages()
      .flatMap(({ content }) => content)
      .flatMap((part) => part.text || part.toolName || []);
  async function say(text, parentId) {
    runtime.thread.append({ role: "user", content: [{ type: "text", text }], parentId });
    const isOver = () => !runtime.thread.getState().isRunning && outline().at(-1) === "All done.";
    await until(() => outline().includes(text) && isOver());
  }
  return { say, outline };
}

for (const [name, make] of Object.entries(RUNTIMES)) {
  test(`over ${name}, an edit of the first message replaces it`, async (t) => {
    const [{ say }, order] = [await mount(t, make()), newId()];
    await say(`say ${order}-1`);
    await say(`say ${order}-2`);
    await say(`say ${order}-3`, null);
    assert.deepEqual((await spy(order)).requests.map(({ length }) => length), [1, 3, 1]);
  });

  for (const [scene, shown] of Object.entries(SCENES)) {
    test(`over ${name}, ${scene} leaves no ghost`, async (t) => {
      const [{ say, outline }, text] = [await mount(t, make()), `${scene} ${newId()}`];
      await say(text);
      assert.deepEqual(outline(), [text, ...shown, "All done."]);
    });
  }
}
