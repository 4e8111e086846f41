// One chat, kept in step with the server. The server owns it: each action ends by asking again.

import { chatUrl, newId, parse, request } from "./api.js";
import { Reply } from "./reply.js";

const PAGE = 20;
const EMPTY = { rounds: [], cursor: null, running: false, pending: [] };

export class Chat {
  state = EMPTY;
  rounds = [];
  cursor = null;
  loaded;
  #blank;
  #url;
  #onchange;
  #source = null;
  #seenRun;
  #closed = false;
  #loading = Promise.resolve();

  // Without an id it is a new chat. `onchange` gets the round if an event changed only that.
  constructor(id, onchange) {
    this.id = id || newId();
    this.loaded = this.#blank = !id;
    this.#url = chatUrl(this.id);
    this.#onchange = onchange;
  }

  async send(message) {
    try {
      await this.#post("messages", { ...message, after: this.rounds.at(-1)?.id });
    } catch (refusal) {
      // It may have arrived, now or at an earlier try, with only the answer lost.
      if (!this.rounds.some((round) => round.message.id === message.id)) throw refusal;
    }
  }

  // With the message's own text, this regenerates.
  edit({ id, files }, text) {
    return this.#post("messages", { id, text, files, replace: true });
  }

  retry = () => this.#post("retry", {});
  decide = (decision) => this.#post("decisions", { decisions: [decision] });
  branch = (round) => this.#post("branch", { round });
  stop = () => this.#post("stop", {});

  // Catches up with other tabs, and with a server that has come back.
  async check() {
    if (this.#blank) return;
    const state = await this.#get("/state");
    const known = state.running
      ? this.#follows(state) && state.title === this.state.title
      : state.version === this.state.version;
    if (!(this.loaded && known)) await this.load();
  }

  // One at a time, so that an older answer never replaces a newer.
  load() {
    const load = () => this.#load();
    return (this.#loading = this.#loading.then(load, load));
  }

  async loadEarlier() {
    const asked = this.cursor;
    const { rounds, cursor } = await this.#page(PAGE, `&cursor=${encodeURIComponent(asked)}`);
    if (asked !== this.cursor) return;
    this.rounds.unshift(...rounds.map((round) => this.#read(round)));
    this.cursor = cursor;
    this.#onchange();
  }

  close() {
    this.#onchange = () => {};
    this.#closed = true;
    this.#hangUp();
  }

  async #post(route, body) {
    this.#blank = false;
    try {
      await request(`${this.#url}/${route}`, body);
    } finally {
      await this.load().catch(() => {}); // The next check catches up.
    }
  }

  #get(path) {
    return request(this.#url + path).catch((refusal) => {
      if (refusal.status === 404) return EMPTY;
      throw refusal;
    });
  }

  #page = (limit, more = "") => this.#get(`?format=rounds&limit=${limit}${more}`);

  async #load() {
    // The last two rounds are enough if they join on to those that are here.
    const joint = ({ rounds }) => this.rounds.findIndex(({ id }) => id === rounds[0]?.reply_id);
    let state = await this.#page(this.loaded ? 2 : PAGE);
    if (this.loaded && state.cursor && joint(state) < 0) state = await this.#page(PAGE);
    if (!this.#follows(state)) {
      const kept = this.rounds.slice(0, Math.max(joint(state), 0));
      if (!kept.length) this.cursor = state.cursor;
      this.rounds = [...kept, ...state.rounds.map((round) => this.#read(round))];
      this.#hangUp();
      const last = this.rounds.at(-1);
      if (state.running) this.#follow(state.run, last);
      else if (last?.reply.calls.size && state.run !== this.#seenRun) this.#recall(state.run, last);
    }
    this.state = state;
    this.loaded = true;
    this.#onchange();
  }

  #read({ id: messageId, text, files, reply_id: id, events, ...rest }) {
    const reply = new Reply(events);
    const before = this.rounds.find((round) => round.id === id);
    if (before) reply.adoptReports(before.reply);
    return { ...rest, id, message: { id: messageId, text, files }, reply };
  }

  #follow(run, round) {
    if (round.reply.step?.failed) round.reply.withdrawAttempt(); // This run tries it again.
    this.#listen(run, (event) => {
      if (event.type === "run_finished") return this.#finish(run, round, event.result);
      round.reply.apply(event);
      this.#onchange(round);
    });
  }

  #finish(run, round, { outcome, error, pending }) {
    Object.assign(round, { outcome, error });
    this.state = { ...this.state, running: false, pending };
    this.#onchange();
    // If the ending is not stored yet, loading at once would follow this run again and again.
    if (run !== this.#seenRun) this.load().catch(() => {});
    this.#seenRun = run;
  }

  // What tools and sub-agents reported is not stored, but a run's events are kept for a while.
  #recall(run, round) {
    const events = [];
    this.#listen(run, (event) => {
      if (event.type !== "run_finished") return events.push(event);
      round.reply.replayReports(events);
      this.#seenRun = run;
      this.#onchange(round);
    });
  }

  // EventSource reconnects by itself. If it gives up, the next check starts over.
  #listen(run, onevent) {
    if (this.#closed) return;
    const source = new EventSource(`${this.#url}/events?run=${encodeURIComponent(run)}`);
    source.onmessage = ({ data }) => {
      const event = parse(data);
      if (event.type === "run_finished") this.#hangUp();
      onevent(event);
    };
    source.onerror = () => source.readyState === EventSource.CLOSED && this.#hangUp();
    this.#source = source;
  }

  #hangUp() {
    this.#source?.close();
    this.#source = null;
  }

  #follows({ running, run }) {
    return running && this.#source && run === this.state.run;
  }
}
