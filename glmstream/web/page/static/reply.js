// What a reply's events add up to. A stored reply comes as events too, so both look the same.
//
// A reply is a list of parts: the model's steps, the user's interjections, and notes.

export const FINAL_ANSWER = "final_answer"; // The call that answers for an agent with `output=`.
const REPORTS = ["tool_progress", "subagent_event"];

export class Reply {
  parts = [];
  calls = new Map();
  sources = new Map();
  retrying = false;

  constructor(events = []) {
    for (const event of events) this.apply(event);
  }

  get step() {
    return this.parts.findLast((part) => part.kind === "step");
  }

  // Whether something of it is visibly under way.
  get busy() {
    const { open, reasoning, text, calls = [] } = this.step ?? {};
    return Boolean(open && (reasoning || text)) || calls.some((call) => !call.result);
  }

  get text() {
    const answer = this.step?.calls.find(({ name }) => name === FINAL_ANSWER)?.arguments;
    if (answer) return show(answer);
    const steps = this.parts.filter((part) => part.kind === "step" && part.text.trim());
    const answers = steps.filter((step) => !step.calls.length);
    return (answers.length ? answers : steps).map((step) => step.text.trim()).join("\n\n");
  }

  // What tools and sub-agents report on the way is not stored, so keep what this page saw.
  adoptReports(earlier) {
    for (const [id, { child, exception }] of earlier.calls) {
      if (this.calls.get(id)?.result) Object.assign(this.calls.get(id), { child, exception });
    }
  }

  replayReports(events) {
    const reports = events.filter(({ type, id }) => REPORTS.includes(type) && this.calls.has(id));
    for (const { id } of reports) delete this.calls.get(id).child;
    for (const report of reports) this.apply(report);
  }

  // What the last attempt showed is void once the model is asked again.
  withdrawAttempt() {
    const { step } = this;
    this.parts = this.parts.filter((part) => part !== step);
    for (const { id } of step?.calls ?? []) this.calls.delete(id);
  }

  apply(event) {
    const call = this.calls.get(event.id ?? event.call?.id);
    if (call) ON_CALL[event.type]?.(call, event);
    ON_REPLY[event.type]?.(this, event);
  }
}

const addSources = (reply, { sources }) =>
  sources?.forEach((source) => reply.sources.set(source.url, source));

const ON_REPLY = {
  turn_started(reply) {
    reply.retrying = false;
    reply.parts.push({ kind: "step", reasoning: "", text: "", calls: [], open: true });
  },
  reasoning_delta: ({ step }, { text }) => (step.reasoning += text),
  content_delta: ({ step }, { text }) => (step.text += text),
  tool_call_started(reply, { id, name }) {
    reply.calls.set(id, { id, name, state: "calling", raw: "", preview: new Map() });
    reply.step.calls.push(reply.calls.get(id));
  },
  turn_finished(reply, { turn }) {
    Object.assign(reply.step, { open: false, failed: Boolean(turn.error) });
    for (const call of turn.tool_calls) reply.apply({ type: "tool_call_ready", call });
    for (const call of turn.failed_calls) reply.apply({ ...call, type: "tool_call_failed" });
    for (const call of reply.step.calls) call.cut = turn.outcome !== "tool_calls";
    if (turn.outcome === "filtered") reply.withdrawAttempt();
  },
  turn_retrying(reply) {
    reply.retrying = true;
    reply.withdrawAttempt();
  },
  sources_found: addSources,
  tool_result: addSources,
  message_added: (reply, { text }) => reply.parts.push({ kind: "message", text }),
  context_trimmed(reply, { summarized }) {
    const fate = summarized ? "summed up for the model" : "left out of what the model sees";
    reply.parts.push({
      kind: "note",
      text: `To make room, earlier parts of this chat were ${fate}.`,
    });
  },
};

const ON_CALL = {
  tool_call_delta: (call, { text }) => (call.raw += text),
  argument_delta({ preview }, { path, value }) {
    const name = path.join(".");
    preview.set(name, (preview.get(name) ?? "") + show(value));
  },
  tool_call_ready(call, event) {
    call.arguments = event.call.arguments;
    if (call.state === "calling") call.state = "ready"; // A read may be running before its turn ends.
  },
  tool_call_failed: (call, { reason, raw }) =>
    Object.assign(call, { state: "withdrawn", reason, raw }),
  tool_running: (call) => (call.state = "running"),
  tool_progress(call, { value }) {
    if (value?.exception)
      call.exception = show(value.exception); // From `glmstream serve`.
    else call.progress = show(value);
  },
  subagent_event: (call, { event }) => (call.child ??= new Reply()).apply(event),
  tool_result: (call, result) => (call.result = result),
};

export function show(value) {
  if (typeof value === "string") return value;
  const line = JSON.stringify(value);
  return line.length > 60 ? JSON.stringify(value, null, 2) : line;
}
