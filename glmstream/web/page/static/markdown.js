// The model's text, rendered by the server. While it grows, only its last blocks are sent again.

import { request } from "./api.js";
import { copyButton, h, setChildren } from "./dom.js";
import { LongText } from "./longtext.js";

const MOST_CHARS = 300_000; // Of the texts that share a request, so that it stays under a megabyte.
const LONG_BLOCK = 20_000;
const waiting = new Set();
let working = null;

// Resolves once all text is drawn.
export const rendered = () => working;

// After an outage, renders what had to be shown plain.
export function renderMissed() {
  for (const node of document.querySelectorAll(".text > .plain"))
    node.dispatchEvent(new Event("retry"));
}

async function work() {
  await null; // Lets the rest of this frame's text join the request.
  while (waiting.size) {
    const began = performance.now();
    const jobs = [];
    let room = MOST_CHARS;
    for (const view of waiting) {
      const job = view.job();
      if ((room -= job.text.length) < 0 && jobs.length) break;
      waiting.delete(view);
      jobs.push(job);
    }
    const answers = await request(
      "markdown",
      jobs.map((job) => job.text),
    ).catch(() => []);
    for (const [at, job] of jobs.entries()) await job.finish(answers[at]);
    // Resting in step with the work keeps one huge block from taking all of the time.
    const rest = Math.min(30 + 2 * (performance.now() - began), 1000);
    if (jobs.some((job) => job.growing)) await new Promise((resume) => setTimeout(resume, rest));
  }
  working = null;
}

export class Markdown {
  node = h("div.text", { dir: "auto" });
  #text = "";
  #growing = false;
  #drawn = "";
  #blocks = [];

  draw(text, growing) {
    if (text === this.#text && growing === this.#growing) return;
    [this.#text, this.#growing] = [text, growing];
    this.#enqueue();
  }

  #enqueue() {
    waiting.add(this);
    working ??= work();
  }

  job() {
    const [whole, growing] = [this.#text, this.#growing];
    // New text can still change the block before the last. A finished text is rendered whole,
    // since a link's address may be defined far from it.
    const first =
      growing && whole.startsWith(this.#drawn) ? Math.max(this.#blocks.length - 2, 0) : 0;
    const line = first && this.#blocks[first].line;
    const text = whole
      .split(/\r\n?|\n/)
      .slice(line)
      .join("\n");
    const finish = async (blocks) => {
      this.#drawn = whole;
      if (!blocks) this.#blocks[first] = this.#plain(text, line);
      let room = LONG_BLOCK;
      for (const [at, block] of blocks?.entries() ?? []) {
        if (this.#blocks[first + at]?.html !== block.html) room -= block.html.length;
        this.#blocks[first + at] = this.#block(first + at, block.html, line + block.line);
        if (room > 0) continue;
        room = LONG_BLOCK; // Much new text is spread over several frames.
        this.#show();
        await new Promise(requestAnimationFrame);
      }
      this.#blocks.length = first + (blocks?.length ?? 1);
      this.#show();
    };
    return { text, growing, finish };
  }

  #show() {
    setChildren(
      this.node,
      this.#blocks.map((block) => block.node),
    );
  }

  #plain(text, line) {
    const node = h("p.plain", text);
    node.addEventListener("retry", () => this.#enqueue());
    return { line, node };
  }

  #block(at, html, line) {
    const old = this.#blocks[at];
    if (old?.html === html) return { ...old, line };
    // The server has escaped the model's text, and the page's policy would run no script anyway.
    const { content } = h("template", { innerHTML: html });
    const only = content.firstElementChild;
    if (
      html.length > LONG_BLOCK &&
      only.matches("pre, p") &&
      only.textContent.length > LONG_BLOCK
    ) {
      const long = old?.long ?? new LongText();
      long.set(only.textContent, this.#growing);
      return { html, line, long, node: old?.long ? old.node : codeBox(only, long.node) };
    }
    for (const pre of content.querySelectorAll("pre"))
      pre.replaceWith(codeBox(pre, pre.cloneNode(true)));
    for (const table of content.querySelectorAll("table"))
      table.replaceWith(h("div.table", table.cloneNode(true)));
    return { html, line, node: content.firstElementChild ?? h("p") };
  }
}

function codeBox(pre, body) {
  const language = pre.firstElementChild?.className.replace("language-", "");
  const copy = copyButton(() => body.textContent.replace(/\n$/, ""), "Copy code");
  return h("div.code", h("header", h("span", language), copy), body);
}
