// Ties the parts together: which chat is open, what the user asks of it, and what went wrong.

import { AWAY, Refusal, newId, request } from "./api.js";
import { Chat } from "./chat.js";
import { Composer } from "./composer.js";
import { $, button, isComposing, setText } from "./dom.js";
import { renderMissed } from "./markdown.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

const CHECK_MS = 3000;
const RECHECK_MS = 1000;
const otherTabs = new BroadcastChannel(`glmstream ${location.pathname}`);
let chat, outgoing, frame, onlyLast, about, checkFailure, nextCheck;
let acting = null;

const sidebar = new Sidebar(attempt);
const composer = new Composer({
  send,
  stop,
  trouble,
  canSend: () => !acting && !chat.state.running,
});
const thread = new Thread({
  edit: (message, text) =>
    act("Sending…", () => chat.edit(message, text)).then((sent) => sent && thread.toEnd()),
  retry: () => act("Sending…", chat.retry),
  decide: (decision, onInvalid) => act("Sending…", () => chat.decide(decision), onInvalid),
  branch: (round) => act("Loading…", () => chat.branch(round)),
});

function open() {
  const id = decodeURIComponent(location.hash.slice(1));
  chat?.close();
  chat = new Chat(id || newId(), redraw);
  chat.loaded = !id;
  outgoing = acting = null;
  composer.open(id);
  composer.focus();
  thread.toEnd();
  trouble("");
  redraw();
  check();
}

// An event names the round that it changed, which is the last.
function redraw(round) {
  onlyLast = Boolean(round) && (!frame || onlyLast);
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    const focused = document.activeElement;
    thread.draw(chat, outgoing, onlyLast);
    composer.draw(chat.state.running);
    if (!onlyLast) sidebar.draw(chat.id);
    if (!focused.checkVisibility()) composer.focus();
    setText($("status"), status());
    document.title = [chat.state.title, about?.title].filter(Boolean).join(" · ") || "Chat";
  });
}

function status() {
  const { running, pending } = chat.state;
  if (acting) return acting;
  if (checkFailure) return "";
  if (running)
    return chat.rounds.at(-1).reply.retrying ? "That attempt failed. Asking again…" : "Answering…";
  return pending.length ? "Waiting for your decision." : "";
}

function trouble(message) {
  setText($("trouble"), message);
}

// Resolves to whether it worked. `onInvalid` shows a refusal of the input beside that input.
async function attempt(action, onInvalid = trouble) {
  try {
    await action();
    trouble("");
    otherTabs.postMessage("changed");
    return true;
  } catch (refusal) {
    if (!(refusal instanceof Refusal)) throw refusal;
    (refusal.status === 400 ? onInvalid : trouble)(refusal.message);
    return false;
  } finally {
    check();
  }
}

// One action on the chat at a time.
async function act(label, action, onInvalid) {
  if (acting) return false;
  acting = label;
  redraw();
  try {
    return await attempt(action, onInvalid);
  } finally {
    acting = outgoing = null;
    redraw();
  }
}

async function send(message) {
  const target = chat;
  outgoing = message;
  thread.toEnd();
  const sent = await act("Sending…", () => target.send(message));
  if (sent && target === chat && !location.hash) {
    history.replaceState(null, "", `#${chat.id}`);
    composer.rename(chat.id);
  }
  return sent;
}

function stop() {
  if (chat.state.running) act("Stopping…", chat.stop);
}

// Catches up with other tabs, and notices when the server goes and comes.
async function check() {
  try {
    about ??= introduce(await request("about"));
    await Promise.all([(location.hash || chat.rounds.length) && chat.check(), sidebar.load()]);
    if ([AWAY, checkFailure].includes($("trouble").textContent)) trouble("");
    if (checkFailure) renderMissed();
    checkFailure = null;
  } catch (refusal) {
    if (!(refusal instanceof Refusal)) throw refusal;
    trouble((checkFailure = refusal.message));
  }
  clearTimeout(nextCheck);
  nextCheck = setTimeout(() => document.hidden || check(), checkFailure ? RECHECK_MS : CHECK_MS);
  redraw();
}

function introduce(about) {
  setText($("brand"), about.title);
  setText($("model"), about.subtitle);
  const suggest = (text) =>
    button("", text, () => acting || send({ id: newId(), text, files: [] }));
  $("suggestions").replaceChildren(...about.suggestions.map(suggest));
  return about;
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || isComposing(event) || $("confirm").open) return;
  if (event.key === "Escape") sidebar.isOpen ? sidebar.toggle(false) : stop();
  if (event.code === "KeyO" && event.shiftKey && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    location.hash = "";
  }
});
$("earlier").onclick = () => thread.growUpwards(() => attempt(() => chat.loadEarlier()));
addEventListener("hashchange", open);
otherTabs.onmessage = check;
document.onvisibilitychange = () => document.hidden || check();
open();
