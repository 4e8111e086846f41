// Stock clients, through examples/nginx.conf, while the worker is killed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport } from "ai";
import { newId, until } from "./support.mjs";

test("a killed worker is an error, and the other worker has the chat", async (t) => {
  t.mock.method(console, "error", () => {});
  const chat = new Chat({ id: newId(), transport: new DefaultChatTransport({ api: "/api/ai-sdk" }) });
  const url = `data:image/png;base64,${"A".repeat(2_000_000)}`;
  const files = [{ type: "file", mediaType: "image/png", url }];
  const sending = chat.sendMessage({ text: `hold ${chat.id}`, files });
  const initialMessages = [{ id: "u", role: "user", content: `hold ${newId()}` }];
  const agent = new HttpAgent({ url: "/api/ag-ui", threadId: newId(), initialMessages });
  const running = assert.rejects(agent.runAgent());
  const progress = () => [chat.messages, agent.messages].map((all) => JSON.stringify(all.slice(1)));
  await until(() => progress().every((shown) => shown.includes("holding")));

  process.kill(Number(process.env.WORKER), "SIGKILL");
  await Promise.all([sending, running]);
  assert.equal(chat.status, "error");
  await chat.resumeStream();
  assert.match(chat.error?.message ?? chat.lastMessage.metadata.error, /broke off/);
});
