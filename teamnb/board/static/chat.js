// The conversation, with answers as they arrive, and the composer.
import { composer } from "./composer.js";
import { button, empty, memberAvatar, prose, voice } from "./controls.js";
import { h } from "./dom.js";
import { elapsed } from "./format.js";
import { line, speech } from "./line.js";
import { step } from "./roster.js";
import { Scroller } from "./scroller.js";

const MOST_BUSY = 6;

export function chat(view) {
  const { store, state } = view;
  const scroller = (state.scroller ??= new Scroller(view.redraw));
  const rows = [
    ...store.lines.flatMap((each) => (each.gap ? [gap(view, each), line(view, each)] : line(view, each))),
    ...store.streams.map((stream) => arriving(store, stream)),
    ...busy(view),
    ...[...store.asks.values()].filter((asked) => asked.name === "say").map((asked) => unsent(store, asked)),
  ];
  const hint = view.may("speak") && "Write to the whole team, or to one member with @. Type / for commands.";
  const whenStill = (element) => {
    loadOlder(view, element);
    markRead(view, element);
  };
  const log = h(
    ".tnb-scroll.tnb-log",
    { role: "log", "aria-label": "Conversation", tabindex: 0, ...scroller.props(whenStill) },
    h(".tnb-lines", {}, rows),
    !rows.length && empty("chat", "No messages yet", hint),
  );
  const latest =
    !scroller.following &&
    button("Latest", () => (scroller.toEnd(), view.redraw()), { icon: "down", class: "tnb-jump" });
  return h(
    "section.tnb-chat",
    { "aria-label": "Chat", ...dropping(view) },
    h(".tnb-frame", {}, log, latest),
    view.may("speak") && composer(view),
  );
}

function gap({ store }, { id }) {
  const text = store.pending("older_lines")
    ? [h("span.tnb-spinner"), "Earlier messages come when Python is free"]
    : "Earlier messages";
  return h("p.tnb-end", { key: `gap ${id}`, "data-gap": id }, text);
}

// Older pages are asked for when their place is near the view, or while a reply's source is being sought.
function loadOlder(view, element) {
  const { store, state } = view;
  const source = state.sought && element.querySelector(`[data-line="${state.sought}"]`);
  const near = (each) =>
    each.offsetTop > element.scrollTop - 200 && each.offsetTop < element.scrollTop + element.clientHeight;
  const wanted = (each) => (state.sought && !source ? Number(each.dataset.gap) > state.sought : near(each));
  const before = Number([...element.querySelectorAll("[data-gap]")].find(wanted)?.dataset.gap);
  if (source) reveal(state.scroller, source);
  if (source || !before) state.sought = null;
  if (!before || !element.clientHeight) return;
  view.look("older_lines", { before }, (lines) => {
    store.lines = store.lines.map((each) => (each.id === before ? { ...each, gap: false } : each));
    store.addLines(lines);
  });
}

function reveal(scroller, row) {
  scroller.show(row);
  row.focus({ preventScroll: true });
  row.animate({ backgroundColor: ["rgb(255 190 40 / 35%)", "transparent"] }, 2000);
}

function markRead(view, element) {
  const { store, state } = view;
  const through = store.lines.findLast((each) => each.kind === "message")?.id;
  const reading = state.scroller.following && element.clientHeight && !document.hidden && !store.setup.read_only;
  if (!reading || !store.sections.outline.unread || store.sections.outline.closed || through === state.read) return;
  view.look("read", { through }, () => (state.read = through));
}

function arriving(store, { id, member, html }) {
  const marks = [
    voice({ ...store.members.get(member), replayed: store.sections.outline.room.replay }),
    h("span.tnb-faint", {}, "is writing"),
  ];
  return speech(
    { key: `run ${id}`, class: "tnb-arriving", "aria-hidden": true },
    memberAvatar(store, member),
    store.nameOf(member),
    marks,
    prose(html),
  );
}

function busy(view) {
  const { store } = view;
  const quiet = (member) =>
    member.presence === "working" && !store.streams.some((stream) => stream.member === member.id);
  return store.sections.members
    .filter(quiet)
    .slice(0, MOST_BUSY)
    .map((member) => {
      const since = h("time", {}, elapsed(store.now - member.activity.since));
      const props = { key: `busy ${member.id}`, "aria-hidden": true };
      return h(
        ".tnb-aside.tnb-faint.tnb-row",
        props,
        h("span.tnb-spinner"),
        h("strong", {}, member.name),
        step(view, member),
        since,
      );
    });
}

function unsent(store, { ask, text, files }) {
  const { me } = store.sections.outline;
  const body = h(
    "p.tnb-typed",
    {},
    text,
    files.map((file) => ` [${file.name}]`),
  );
  return speech(
    { key: ask, class: "tnb-unsent" },
    memberAvatar(store, me),
    store.nameOf(me),
    h("span.tnb-faint", {}, "pending"),
    body,
  );
}

function dropping(view) {
  const handle = (over) => (event) => {
    if (!view.may("speak") || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    view.set({ over, files: [...view.state.files, ...(event.type === "drop" ? event.dataTransfer.files : [])] });
  };
  return {
    class: view.state.over && "tnb-over",
    ondragover: handle(true),
    ondragleave: handle(false),
    ondrop: handle(false),
  };
}
