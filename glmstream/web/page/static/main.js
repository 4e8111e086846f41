// Ties the parts together: which chat is open, and what the user asks of it.

import { newId, request } from "./api.js";
import { Chat } from "./chat.js";
import { Composer } from "./composer.js";
import { $, button, isComposing, setText } from "./dom.js";
import { renderMissed } from "./markdown.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";
import { Watch, showTrouble } from "./watch.js";

let about, chat;
let acting = null; // The action that the server has yet to answer: its label, and any message.
let frame, onlyLast;

const watch = new Watch(catchUp, redraw);
const sidebar = new Sidebar(watch.attempt);
const composer = new Composer({ send, stop, canSend: () => !acting && !chat.state.running });
const thread = new Thread({
  retry: () => act({ label: "Sending…" }, chat.retry),
  decide: (decision, onInvalid) =>
    act({ label: "Sending…", onInvalid }, () => chat.decide(decision)),
  branch: (round) => act({ label: "Loading…" }, () => chat.branch(round)),
  async edit(message, text) {
    if (await act({ label: "Sending…" }, () => chat.edit(message, text))) thread.toEnd();
  },
});

function open() {
  const id = decodeURIComponent(location.hash.slice(1));
  chat?.close();
  chat = new Chat(id, redraw);
  acting = null;
  composer.open(id);
  composer.focus();
  thread.toEnd();
  showTrouble("");
  redraw();
  watch.check();
}

async function catchUp(routine) {
  about ??= introduce(await request("about"));
  await Promise.all([chat.check(), sidebar.load(routine)]);
  renderMissed();
}

function introduce(about) {
  setText($("brand"), about.title);
  setText($("model"), about.subtitle);
  const suggest = (text) => button("", text, () => send({ id: newId(), text, files: [] }));
  $("suggestions").replaceChildren(...about.suggestions.map(suggest));
  return about;
}

// `round` is given if only that has changed, and is then the last.
function redraw(round) {
  onlyLast = Boolean(round) && (!frame || onlyLast);
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    const focused = document.activeElement;
    thread.draw(chat, acting?.message, onlyLast);
    composer.draw(chat.state.running);
    if (!onlyLast) sidebar.draw(chat.id);
    if (!focused.checkVisibility()) composer.focus();
    setText($("status"), status());
    document.title = [chat.state.title, about?.title].filter(Boolean).join(" · ") || "Chat";
  });
}

function status() {
  const { running, pending } = chat.state;
  if (acting) return acting.label;
  if (watch.failure) return "";
  if (!running) return pending.length ? "Waiting for your decision." : "";
  return chat.rounds.at(-1).reply.retrying ? "That attempt failed. Asking again…" : "Answering…";
}

// One action on the chat at a time. Resolves to whether it worked.
async function act(what, action) {
  if (acting) return false;
  acting = what;
  redraw();
  const worked = await watch.attempt(action, what.onInvalid);
  if (acting === what) acting = null;
  redraw();
  return worked;
}

function send(message) {
  if (!location.hash) {
    history.replaceState(null, "", `#${chat.id}`);
    composer.rename(chat.id);
  }
  thread.toEnd();
  return act({ label: "Sending…", message }, () => chat.send(message));
}

function stop() {
  if (chat.state.running) act({ label: "Stopping…" }, chat.stop);
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || isComposing(event) || $("confirm").open) return;
  if (event.key === "Escape") sidebar.isOpen ? sidebar.toggle(false) : stop();
  if (event.code === "KeyO" && event.shiftKey && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    location.hash = "";
  }
});
$("earlier").onclick = () => thread.growUpwards(() => watch.attempt(() => chat.loadEarlier()));
addEventListener("hashchange", open);
open();
