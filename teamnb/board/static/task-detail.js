// One task: its result, attempts, errors and story, and what can be done with it.
import { action, button, chip, pressLast, prose, select, voice } from "./controls.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { sentence } from "./events.js";
import { clock, duration, elapsed, words } from "./format.js";
import { parseEvents } from "./ledger.js";

export function taskDetail(view, opened) {
  const listed = view.store.sections.tasks?.find((task) => task.id === opened.task);
  keepFresh(view, opened, listed);
  const { detail } = opened;
  const card = listed && listed.event >= (detail?.card.event ?? 0) ? listed : detail?.card;
  const body = detail ? whole(view, detail) : glimpse(view, card);
  const marks = card && [chip(card.state), h("span.tnb-faint.tnb-clip", {}, view.store.nameOf(card.member))];
  return dialog(
    view,
    `task ${opened.task}`,
    `Task ${opened.task}`,
    marks,
    body,
    card && view.may("speak") && controls(view, card),
  );
}

// It is read again when its card changes, and now and then while it is open or has no card.
function keepFresh(view, opened, listed) {
  const settled = opened.detail?.card.state === "completed" || (listed && listed.state !== "running");
  const version = `${listed?.event} ${settled || Math.floor(performance.now() / 3000)}`;
  if (opened.version === version) return;
  const keep = (detail) => Object.assign(opened, { version, detail: { ...detail, story: parseEvents(detail.story) } });
  view.look("task_detail", { task: opened.task }, keep, `task ${opened.task}`);
}

function glimpse({ store }, card) {
  const why = store.transport.source === "kernel" ? "The rest comes when the kernel is free." : "Loading…";
  return [
    card && h("p.tnb-task-text", {}, card.text),
    card?.note && part(card.state === "completed" ? "Result" : "Reason", h("p", {}, card.note)),
    !store.gone && h("p.tnb-row.tnb-faint.tnb-late", {}, h("span.tnb-spinner"), why),
  ];
}

const part = (title, ...content) => h("section.tnb-part", { key: title }, h("h4", {}, title), content);

function whole(view, { card, text, reason, inputs, result, models, runs, failures, story }) {
  const link = (id) => button(`#${id}`, () => view.open({ kind: "task", task: id }));
  const told = failures.some((failure) => failure.message === reason);
  return [
    h("p.tnb-task-text", {}, text),
    models.length > 0 && h("p.tnb-row.tnb-faint", {}, models.join(", "), voice(card)),
    reason && !told && h("p.tnb-reason", {}, reason),
    result && part("Result", prose(result)),
    failures.length > 0 && part("Errors", failures.map(error)),
    inputs && part("Inputs", prose(inputs)),
    card.after.length > 0 && part("After", h(".tnb-row.tnb-wrap", {}, card.after.slice(0, 200).map(link))),
    card.parent && part("Assigned during", link(card.parent)),
    runs.length > 0 &&
      part(
        "Attempts",
        h(
          "ol.tnb-list",
          {},
          runs.map((run) => attempt(view.store, run)),
        ),
      ),
    part(
      "Story",
      h(
        "ol.tnb-list",
        {},
        story.map((event) => storyRow(view.store, event)),
      ),
    ),
  ];
}

function error({ message, traceback }) {
  const trace = traceback && h("details", {}, h("summary", {}, "Traceback"), h("pre", {}, traceback));
  return h(".tnb-error.tnb-bad", {}, h("p", {}, message), trace);
}

function attempt(store, { member, state, stop_reason: reason, started, finished }) {
  const took = finished ? duration(finished - started) : elapsed(store.now - started);
  const why = reason && reason !== state && h("span.tnb-faint", {}, words(reason));
  return h(
    "li",
    {},
    h("time", {}, clock(started)),
    h("span.tnb-row.tnb-gap", {}, store.nameOf(member), chip(state), why),
    h("time", {}, took),
  );
}

function storyRow(store, event) {
  const text = sentence(store, { ...event, subject: null }, "it");
  return h(
    "li",
    {},
    h("time", {}, clock(event.time)),
    h("span.tnb-gap", {}, h("strong", {}, store.nameOf(event.member)), " ", text),
  );
}

function controls(view, { id: task, state, member }) {
  if (state === "completed") return null;
  const cancel = state !== "cancelled" && action(view, "Cancel task", "cancel", { task }, { class: "tnb-danger" });
  if (state === "running") return [h("span.tnb-gap"), cancel];
  const advice = { ...view.field(`advice ${task}`), onkeydown: pressLast };
  const retry = !["waiting", "queued"].includes(state) && [
    h("input.tnb-gap", { ...advice, placeholder: "Advice (optional)", "aria-label": "Advice for the next try" }),
    action(view, "Retry", "retry", { task, advice: advice.value }, { class: "tnb-primary" }),
  ];
  return [
    retry && h(".tnb-row.tnb-whole", {}, retry),
    h(".tnb-row.tnb-whole", {}, reassignment(view, task, member), h("span.tnb-gap"), cancel),
  ];
}

function reassignment(view, task, member) {
  const able = (each) => each.presence !== "person" && each.id !== member && ["active", "idle"].includes(each.state);
  const names = view.store.sections.members.filter(able).map((each) => each.name);
  const choice = view.field(`heir ${task}`);
  const to = names.includes(choice.value) ? choice.value : names[0];
  const list = select(
    { ...choice, value: to, "aria-label": "Reassign to" },
    names.map((name) => [name, name]),
  );
  return names.length > 0 && [list, action(view, "Reassign", "reassign", { task, to })];
}
