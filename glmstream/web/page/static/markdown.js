// The model's text, rendered by the server. While it grows, only its last blocks are sent again.

import { request } from "./api.js";
import { copyButton, h, setChildren } from "./dom.js";
import { LongText } from "./longtext.js";

const MOST_CHARS = 150_000; // Of the texts that share a request.
const LONG = 20_000;
const waiting = new Set();
const missed = new Set();
let working = null;

// Resolves once all text is drawn.
export const rendered = () => working;

// Renders what an outage left plain.
export function renderMissed() {
  missed.forEach(enqueue);
  missed.clear();
}

function enqueue(view) {
  waiting.add(view);
  working ??= work();
}

async function work() {
  await null; // Lets the rest of this frame's text join the request.
  while (waiting.size) {
    const began = performance.now();
    const jobs = takeJobs();
    const texts = jobs.map((job) => job.text);
    const answers = await request("markdown", texts).catch(({ status }) => {
      if (status !== 413) for (const { view } of jobs) missed.add(view);
      return [];
    });
    for (const [at, job] of jobs.entries()) await job.view.finish(job, answers[at]);
    // Resting in step with the work keeps one huge block from taking all of the time.
    const rest = Math.min(30 + 2 * (performance.now() - began), 1000);
    if (jobs.some((job) => job.growing)) await new Promise((resume) => setTimeout(resume, rest));
  }
  working = null;
}

function takeJobs() {
  const jobs = [];
  let room = MOST_CHARS;
  for (const view of waiting) {
    const job = view.job();
    if ((room -= job.text.length) < 0 && jobs.length) break;
    waiting.delete(view);
    jobs.push(job);
  }
  return jobs;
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
    enqueue(this);
  }

  job() {
    const whole = this.#text;
    // New text can still change the block before the last.
    const first = whole.startsWith(this.#drawn) ? Math.max(this.#blocks.length - 2, 0) : 0;
    const line = first && this.#blocks[first].line;
    const lines = whole.split(/\r\n?|\n/).slice(line);
    return { view: this, growing: this.#growing, whole, first, line, text: lines.join("\n") };
  }

  // Without `blocks`, the job's text is shown plain.
  async finish({ whole, first, line, text }, blocks) {
    this.#drawn = whole;
    if (!blocks) this.#blocks[first] = { line, node: h("p.plain", text) };
    let room = LONG;
    for (const [at, { html, line: offset }] of blocks?.entries() ?? []) {
      const old = this.#blocks[first + at];
      const block = old?.html === html ? old : this.#block(html, old);
      this.#blocks[first + at] = { ...block, html, line: line + offset };
      if (block === old || (room -= html.length) > 0) continue;
      room = LONG; // Much new text is spread over several frames.
      this.#show();
      await new Promise(requestAnimationFrame);
    }
    this.#blocks.length = first + (blocks?.length ?? 1);
    this.#show();
  }

  #show() {
    const nodes = this.#blocks.map((block) => block.node);
    setChildren(this.node, nodes);
  }

  #block(html, old) {
    // The server has escaped the model's text, and the page's policy would run no script anyway.
    const { content } = h("template", { innerHTML: html });
    const only = content.firstElementChild;
    if (only.matches("pre, p") && only.textContent.length > LONG) {
      const long = old?.long ?? new LongText();
      long.set(only.textContent, this.#growing);
      return { long, node: old?.long ? old.node : codeBox(only, long.node) };
    }
    for (const wide of content.querySelectorAll("pre, table")) {
      const copy = wide.cloneNode(true);
      wide.replaceWith(wide.matches("pre") ? codeBox(wide, copy) : h("div.table", copy));
    }
    return { node: content.firstElementChild };
  }
}

function codeBox(pre, body) {
  const language = pre.firstElementChild?.className.replace("language-", "");
  const copy = copyButton(() => body.textContent.replace(/\n$/, ""), "Copy code");
  return h("div.code", h("header", h("span", language), copy), body);
}
