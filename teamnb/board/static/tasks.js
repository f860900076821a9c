// The task board: columns by state, or the dependency graph.
import { button, chip, choices, code, empty, memberAvatar, voice } from "./controls.js";
import { h } from "./dom.js";
import { elapsed, number, tone, WAITS } from "./format.js";
import { graph } from "./graph.js";

const COLUMNS = [
  { title: "Waiting", states: ["queued", "waiting"], none: "Nothing waits" },
  { title: "Running", states: ["running"], none: "Nothing is running" },
  { title: "Needs attention", states: ["needs_help", "failed"], none: "No trouble", latest: true },
  { title: "Finished", states: ["completed", "cancelled"], none: "Nothing yet", latest: true },
];

export function taskBoard(view) {
  const { tasks, totals } = view.store.sections;
  if (!tasks.length) {
    return h(
      "section.tnb-tasks",
      {},
      empty("tasks", "No tasks yet", "Give the team work with ", code("room.assign(text, to=…)")),
    );
  }
  const layout = view.state.layout ?? "columns";
  const total = Object.values(totals.tasks).reduce((sum, each) => sum + each, 0);
  const partial = total > tasks.length && [
    h("span.tnb-faint", {}, `Showing ${number(tasks.length)} of ${number(total)}`),
    more(view),
  ];
  const layouts = choices("Layout", { columns: "Columns", graph: "Graph" }, layout, (chosen) =>
    view.set({ layout: chosen }),
  );
  return h(
    "section.tnb-tasks",
    { "aria-label": "Tasks" },
    h(".tnb-toolbar", {}, layouts, h("span.tnb-row", {}, partial)),
    layout === "graph"
      ? graph(view, tasks)
      : h(
          ".tnb-columns",
          { key: "columns" },
          COLUMNS.map((each) => column(view, each)),
        ),
  );
}

function more(view) {
  const { store } = view;
  const load = () => view.act("more_tasks", {}, { label: "Show more" });
  return button("Show more", load, { "aria-busy": store.pending("more_tasks"), disabled: store.gone });
}

function column(view, { title, states, none, latest }) {
  const { tasks, totals } = view.store.sections;
  const cards = states.flatMap((state) => tasks.filter((task) => task.state === state));
  if (latest) cards.sort((a, b) => b.event - a.event);
  const size = Math.max(
    states.reduce((sum, state) => sum + (totals.tasks[state] ?? 0), 0),
    cards.length,
  );
  return h(
    `section.tnb-column.tnb-${tone(states[0])}`,
    { "aria-label": title, "data-empty": !cards.length },
    h("h4", {}, h("span.tnb-dot"), h("span.tnb-clip", {}, title), h("span.tnb-faint", {}, number(size))),
    h(
      ".tnb-cards",
      {},
      cards.map((task) => card(view, task)),
      !cards.length && h("p.tnb-faint", {}, none),
      size > cards.length && h("p.tnb-faint", {}, `And ${number(size - cards.length)} more`),
    ),
  );
}

function card(view, task) {
  const { store } = view;
  const said = task.note?.replace(/\*\*|`|^#+ /gm, "") ?? (task.state === "waiting" && waitsFor(task));
  const marks = [
    ["needs_help", "failed", "cancelled", "queued"].includes(task.state) && chip(task.state),
    task.attempts > 1 && chip("attempt", `attempt ${task.attempts}`),
    task.state === "completed" && voice(task),
  ];
  const end =
    task.state === "running" && task.since
      ? h("time", {}, `#${task.id} · ${elapsed(store.now - task.since)}`)
      : `#${task.id}`;
  return h(
    `button.tnb-card.tnb-${tone(task.state)}`,
    { key: task.id, "data-state": task.state, onclick: () => view.open({ kind: "task", task: task.id }) },
    h("span.tnb-card-text", {}, task.text),
    said && h("span.tnb-card-note", {}, said),
    marks.some(Boolean) && h("span.tnb-row.tnb-wrap", {}, marks),
    h(
      "span.tnb-row.tnb-faint",
      {},
      memberAvatar(store, task.member),
      h("span.tnb-clip.tnb-gap", {}, store.nameOf(task.member)),
      end,
    ),
  );
}

function waitsFor({ waits_for: what, after }) {
  if (what !== "prerequisites" || after.length > 3) return WAITS[what];
  return `After ${after.map((id) => `#${id}`).join(", ")}`;
}
