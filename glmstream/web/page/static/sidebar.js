// The list of chats: open, rename, delete. On a phone it is a drawer.

import { chatUrl, request } from "./api.js";
import { $, Kept, h, iconButton, isComposing, setText } from "./dom.js";

const PAGE = 50;
const FRESH_MS = 20_000;

export class Sidebar {
  #chats = [];
  #pages = 1;
  #loadedAt = 0;
  #rows = new Kept();
  #current;
  #attempt;

  // `attempt(action)` runs a request, shows its failure, and brings the page up to date.
  constructor(attempt) {
    this.#attempt = attempt;
    $("more-chats").onclick = () => attempt(() => this.#pages++);
    $("menu").onclick = () => this.toggle(true);
    $("scrim").onclick = () => this.toggle(false);
    $("sidebar").onclick = ({ target }) => {
      if (target.closest("a")) this.toggle(false);
    };
  }

  get isOpen() {
    return document.body.classList.contains("menu-open");
  }

  toggle(open) {
    if (open === this.isOpen) return;
    document.body.classList.toggle("menu-open", open);
    $("menu").ariaExpanded = open;
    (open ? $("sidebar").querySelector("a") : $("menu")).focus();
  }

  // The list costs the server more than one chat's state, so routine checks seldom load it.
  async load(routine) {
    if (routine && performance.now() - this.#loadedAt < FRESH_MS) return;
    this.#loadedAt = performance.now();
    const chats = [];
    let cursor = "";
    for (let page = 0; page < this.#pages && cursor !== null; page++) {
      const answer = await request(
        `api/chats?limit=${PAGE}${cursor && `&cursor=${encodeURIComponent(cursor)}`}`,
      );
      chats.push(...answer.chats);
      cursor = answer.cursor;
    }
    this.#chats = chats;
    $("more-chats").hidden = !cursor;
    this.draw();
  }

  draw(current = this.#current) {
    this.#current = current;
    const rows = this.#chats.map(({ id, title }) => {
      const { node, link } = this.#rows.get(id, () => this.#row(id));
      setText(link, (link.title = title || "Untitled"));
      link.ariaCurrent = id === current ? "page" : null;
      return node;
    });
    this.#rows.drawInto($("chats"), rows);
  }

  #row(id) {
    const link = h("a", { href: `#${encodeURIComponent(id)}`, dir: "auto" });
    const rename = iconButton("edit", "Rename", () => this.#rename(id, node, link));
    const node = h(
      "li",
      link,
      rename,
      iconButton("trash", "Delete", () => this.#delete(id, link.title)),
    );
    return { node, link };
  }

  #rename(id, row, link) {
    const controls = [...row.children];
    const input = h("input", { value: link.title, ariaLabel: "Title", maxLength: 200 });
    const finish = (title) => {
      input.onblur = null;
      row.replaceChildren(...controls);
      if (title && title !== link.title)
        this.#attempt(() => request(chatUrl(id), { title }, "PATCH"));
    };
    input.onblur = () => finish(input.value.trim());
    input.onkeydown = (event) => {
      if (!["Enter", "Escape"].includes(event.key) || isComposing(event)) return;
      event.preventDefault();
      finish(event.key === "Enter" && input.value.trim());
      link.focus();
    };
    row.replaceChildren(input);
    input.focus();
    input.select();
  }

  #delete(id, title) {
    const dialog = $("confirm");
    dialog.querySelector("p").textContent =
      `“${title}” and all its versions will be gone for good.`;
    dialog.returnValue = "";
    dialog.onclose = async () => {
      const deleted =
        dialog.returnValue &&
        (await this.#attempt(() => request(chatUrl(id), undefined, "DELETE")));
      if (deleted && id === this.#current) location.hash = "";
    };
    dialog.showModal();
  }
}
