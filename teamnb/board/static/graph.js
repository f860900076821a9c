// Tasks from left to right, each after its prerequisites. A dashed line leads from a task to one that it assigned.
import { memberAvatar } from "./controls.js";
import { h } from "./dom.js";
import { tone, words } from "./format.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, MARGIN] = [176, 56, 44, 14, 14];

export function graph(view, tasks) {
  const places = layOut(tasks);
  const all = [...places.values()];
  const width = Math.max(...all.map((place) => place.x)) + WIDTH + MARGIN;
  const height = Math.max(...all.map((place) => place.y)) + HEIGHT + MARGIN;
  const edges = tasks.flatMap((task) => sources(task, places).map((id) => edge(places, id, task)));
  return h(
    ".tnb-scroll.tnb-graph",
    { key: "graph" },
    h(
      ".tnb-canvas",
      { style: { width: `${width}px`, height: `${height}px` } },
      h("svg", { width, height, "aria-hidden": true }, edges),
      tasks.map((task) => node(view, task, places.get(task.id))),
    ),
  );
}

function sources({ after, parent }, places) {
  const before = [...new Set(after)].filter((id) => places.has(id));
  return before.length || !places.has(parent) ? before : [parent];
}

// A task's prerequisites are older than it is, so one pass in order of id places them all.
function layOut(tasks) {
  const places = new Map();
  const columns = [];
  for (const task of tasks) {
    const from = sources(task, places).map((id) => places.get(id));
    const place = { column: Math.max(-1, ...from.map((each) => each.column)) + 1, from };
    from.forEach((each) => (each.leads = true));
    (columns[place.column] ??= []).push(place);
    places.set(task.id, place);
  }
  columns.forEach((column, at) => {
    const rivals = new Map();
    for (const place of column) {
      place.wish = place.from.reduce((sum, each) => sum + each.row, 0) / (place.from.length || 1);
      rivals.set(place.wish, (rivals.get(place.wish) ?? 0) + 1);
    }
    let free = 0;
    for (const place of column.sort((a, b) => a.wish - b.wish || Boolean(b.leads) - Boolean(a.leads))) {
      place.row = Math.max(free, place.wish - (rivals.get(place.wish) - 1) / 2);
      Object.assign(place, { x: MARGIN + at * (WIDTH + ACROSS), y: MARGIN + place.row * (HEIGHT + DOWN) });
      free = place.row + 1;
    }
  });
  return places;
}

function edge(places, id, task) {
  const [from, to] = [places.get(id), places.get(task.id)];
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 2, to.y + HEIGHT / 2];
  const curve = `M${x1} ${y1}C${x1 + ACROSS / 2} ${y1} ${x2 - ACROSS / 2} ${y2} ${x2} ${y2}`;
  const props = {
    key: `${id} ${task.id}`,
    d: `${curve}m-5 -4 5 4-5 4`,
    class: !task.after.includes(id) && "tnb-dashed",
  };
  return h("path.tnb-edge", props);
}

function node(view, task, { x, y }) {
  const { store } = view;
  const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
  const after = task.after.length
    ? `\nAfter ${task.after
        .slice(0, 20)
        .map((id) => `#${id}`)
        .join(", ")}`
    : "";
  const onclick = () => view.open({ kind: "task", task: task.id });
  return h(
    `button.tnb-card.tnb-node.tnb-${tone(task.state)}`,
    { key: task.id, style, title: `#${task.id} ${task.text}${after}`, "data-state": task.state, onclick },
    h("span.tnb-clip", {}, task.text),
    h(
      "span.tnb-row.tnb-faint",
      {},
      memberAvatar(store, task.member),
      h("span.tnb-clip.tnb-gap", {}, store.nameOf(task.member)),
      h("span.tnb-toned", {}, words(task.state)),
    ),
  );
}
