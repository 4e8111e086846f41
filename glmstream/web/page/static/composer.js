// The message being written, and the buttons that send it and stop the answer.

import { newId } from "./api.js";
import { $, isComposing } from "./dom.js";
import { MOST_BYTES, fileItem, readFile } from "./files.js";
import { showTrouble } from "./watch.js";

const TOUCH = matchMedia("(pointer: coarse)");
const DOUBLE_TAP_MS = 500;
const prompt = $("prompt");
const draftKey = (chatId) => `glmstream draft ${location.pathname} ${chatId}`;

export class Composer {
  #files = [];
  #key;
  #failed;
  #lastClick = -Infinity;
  #on;

  // `on.send(message)` resolves to whether the server took it.
  constructor(on) {
    this.#on = on;
    $("send").onclick = (event) => this.#click(event, () => this.#submit());
    $("stop").onclick = (event) => this.#click(event, on.stop);
    prompt.oninput = () => this.#set(prompt.value, this.#files);
    prompt.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event) || TOUCH.matches) return;
      event.preventDefault();
      this.#submit();
    };
    $("attach").onclick = () => $("picker").click();
    $("picker").onchange = async ({ target }) => {
      await this.#attach([...target.files]);
      target.value = "";
    };
    // An office program puts a picture of the copied text beside the text.
    prompt.onpaste = ({ clipboardData: data }) => {
      if (!data.getData("text")) this.#attach([...data.files]);
    };
    document.ondragover = (event) => {
      if (event.dataTransfer.types.includes("Files")) event.preventDefault();
    };
    document.ondrop = (event) => {
      if (event.dataTransfer.files.length) event.preventDefault();
      this.#attach([...event.dataTransfer.files]);
    };
  }

  // Each chat has its own draft, which outlasts a reload.
  open(chatId) {
    this.#key = draftKey(chatId);
    this.#set(sessionStorage.getItem(this.#key) ?? "", []);
  }

  // A new chat has been given its id.
  rename(chatId) {
    sessionStorage.removeItem(this.#key);
    this.#key = draftKey(chatId);
    this.#set(prompt.value, this.#files);
  }

  // On a phone, focus would raise the keyboard over the answer.
  focus() {
    if (!TOUCH.matches) prompt.focus();
  }

  draw(running) {
    $("send").hidden = running;
    $("stop").hidden = !running;
  }

  // Send and Stop take each other's place, so the second click of two must not count.
  #click(event, action) {
    event.preventDefault();
    const doubleTap =
      event.pointerType === "touch" && event.timeStamp - this.#lastClick < DOUBLE_TAP_MS;
    this.#lastClick = event.timeStamp;
    this.focus();
    if (event.detail < 2 && !doubleTap) action();
  }

  async #submit() {
    const [text, files] = [prompt.value, this.#files];
    if (!(text.trim() || files.length) || !this.#on.canSend()) return;
    // The same id again lets the server tell a second try from a second message.
    const again = this.#failed?.text === text && this.#failed.files.length === files.length;
    const message = { id: again ? this.#failed.id : newId(), text, files };
    this.#set("", []);
    const sending = this.#on.send(message);
    const key = this.#key; // Sending has given a new chat its id.
    this.#failed = (await sending) ? null : message;
    if (!this.#failed) return;
    if (key !== this.#key) sessionStorage.setItem(key, text);
    else this.#set([text, prompt.value].filter(Boolean).join("\n"), [...files, ...this.#files]);
  }

  async #attach(files) {
    for (const file of files) {
      const held = this.#files.reduce((bytes, { url }) => bytes + url.length * 0.75, 0);
      if (held + file.size > MOST_BYTES) {
        return showTrouble(`${file.name} is too large: a message takes 20 MB of files.`);
      }
      const read = await readFile(file).catch(() => showTrouble(`${file.name} cannot be read.`));
      if (read) this.#set(prompt.value, [...this.#files, read]);
    }
  }

  #set(text, files) {
    if (prompt.value !== text) prompt.value = text;
    if (files !== this.#files) {
      const without = (file) => () =>
        this.#set(
          prompt.value,
          files.filter((other) => other !== file),
        );
      $("files").replaceChildren(...files.map((file) => fileItem(file, without(file))));
    }
    this.#files = files;
    $("files").hidden = !files.length;
    $("send").ariaDisabled = !(text.trim() || files.length);
    sessionStorage.setItem(this.#key, text.length < 100_000 ? text : "");
  }
}
