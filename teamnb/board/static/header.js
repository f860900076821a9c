// The room's name, goal, progress and spending, and the controls that hold it back.
import { action, chip } from "./controls.js";
import { h } from "./dom.js";
import { compact, count, dollars, number, tone, words } from "./format.js";

const ORDER = ["completed", "running", "needs_help", "failed", "cancelled"];

export function header(view) {
  const { outline, totals } = view.store.sections;
  const { room } = outline;
  const title = h(
    ".tnb-title",
    {},
    h(".tnb-row", {}, h("h2", { title: room.name }, room.name), standing(view), replayed(room, totals)),
    room.goal && goal(room),
  );
  const back = view.store.setup.hub && action(view, "All rooms", "open", { id: null }, { icon: "back", bare: true });
  return h(
    "header.tnb-header",
    {},
    h(".tnb-headline", {}, back, title, h(".tnb-meters", {}, progress(totals.tasks), spending(totals)), controls(view)),
    outline.pause_reason && !outline.closed && h("p.tnb-paused", {}, outline.pause_reason),
  );
}

function goal({ goal: text, goal_state: state }) {
  const mark = state && h(`span.tnb-goal-state.tnb-${tone(state)}`, {}, `Goal ${words(state)}`);
  return h("p.tnb-goal", { title: text.slice(0, 2000) }, mark, text.slice(0, 500));
}

function standing({ store }) {
  const { outline, members, requests } = store.sections;
  if (outline.closed) return chip("closed", outline.room.state === "archived" ? "Archived" : "Closed");
  if (store.gone) return chip("gone", "Not live");
  if (outline.pause_reason) return chip("paused", outline.room.paused === "stopped" ? "Stopped" : "Paused");
  if (members.some((member) => member.presence === "working")) return chip("working", "Working");
  if (requests.cards.some((each) => each.kind !== "question")) return chip("asking", "Needs a decision");
  if (requests.count) return chip("asking", "Needs an answer");
  return outline.room.state === "active" ? chip("idle", "Idle") : chip(outline.room.state);
}

function replayed(room, { replayed: calls }) {
  const text = room.replay ? "Replay: no live model" : calls > 0 && `${count(calls, "call")} replayed`;
  return text && chip("pending", text, "Answered from a recording, not by a live model");
}

function meter(label, value, bar, title) {
  return h(".tnb-meter", { key: label, title }, h("span.tnb-faint", {}, label), h("strong", {}, value), bar);
}

function bar(label, value, most, parts) {
  const part = ([state, size]) =>
    h(`span.tnb-${tone(state)}`, { key: state, style: { width: `${(100 * size) / (most || 1)}%` } });
  const props = { role: "progressbar", "aria-label": label, "aria-valuenow": value, "aria-valuemax": most };
  return h(".tnb-bar", props, parts.map(part));
}

function progress(tasks) {
  const total = Object.values(tasks).reduce((sum, each) => sum + each, 0);
  const done = tasks.completed ?? 0;
  const title = Object.entries(tasks)
    .map(([state, size]) => `${number(size)} ${words(state)}`)
    .join(", ");
  const parts = ORDER.map((state) => [state, tasks[state] ?? 0]);
  return (
    total > 0 &&
    meter("Tasks done", `${number(done)} of ${number(total)}`, bar("Tasks done", done, total, parts), title)
  );
}

function spending(totals) {
  const shared = totals.shared_with && `Shared with ${totals.shared_with}`;
  const unpriced = totals.unpriced > 0 && `The price of ${count(totals.unpriced, "call")} is not known`;
  const cost = (value) => (!unpriced ? dollars(value) : value ? `over ${dollars(value)}` : "unknown");

  function against(label, used, cap, spell, title, spellUsed = spell) {
    if (cap === null) return meter(label, spellUsed(used), null, title);
    const parts = [[used > 0.9 * cap ? "paused" : "running", Math.min(used, cap)]];
    return meter(
      label,
      `${spellUsed(used)} of ${spell(cap)}`,
      bar(`${label} against the budget`, used, cap, parts),
      title,
    );
  }

  return [
    against("Tokens", totals.tokens, totals.budget_tokens, compact, shared),
    against("Cost", totals.usd, totals.budget_usd, dollars, unpriced || shared, cost),
    totals.budget_runs !== null && against("Runs", totals.runs, totals.budget_runs, compact, shared),
  ];
}

function controls(view) {
  if (!view.may("decide")) return null;
  const { paused } = view.store.sections.outline.room;
  const hold = paused
    ? action(view, "Resume", "resume", {}, { icon: "play", class: "tnb-primary" })
    : action(view, "Pause", "pause", {}, { icon: "pause", title: "Let calls in flight finish, and start no more" });
  const stop = action(
    view,
    "Stop",
    "stop",
    {},
    { icon: "stop", class: "tnb-danger", title: "Cancel the runs in flight" },
  );
  return h(".tnb-row.tnb-controls", {}, hold, stop);
}
