// The ledger, newest first, with filters and search. Only the rows in sight exist.
import { button, select } from "./controls.js";
import { h } from "./dom.js";
import { GROUPS, sentence, toneOf } from "./events.js";
import { clock, count, moment, number } from "./format.js";
import { lanes } from "./lanes.js";

const ROW = 26;
const SPARE = 8;

export function timeline(view) {
  const list = (view.state.eventList ??= { top: 0, height: 600 });
  const [search, group, member] = ["search", "group", "member"].map((name) => view.field(name));
  const found = matching(
    view.store,
    list,
    search.value.trim().toLowerCase(),
    group.value || "all",
    Number(member.value),
  );
  const members = view.store.sections.members.map(({ id, name }) => [id, name]);
  const filters = h(
    ".tnb-toolbar",
    {},
    h("input.tnb-gap", { ...search, type: "search", placeholder: "Search events", "aria-label": "Search events" }),
    select(
      { ...group, value: group.value || "all", "aria-label": "Kind of event" },
      Object.entries(GROUPS).map(([id, [text]]) => [id, text]),
    ),
    select({ ...member, "aria-label": "Member" }, [["", "Everyone"], ...members]),
    h("span.tnb-faint.tnb-tally", {}, tally(view.store.ledger, list, found)),
  );
  return h("section.tnb-timeline", { "aria-label": "Timeline" }, lanes(view), filters, rows(view, list, found));
}

function tally(ledger, list, found) {
  if (!list.filtered) return `${ledger.older ? "Latest " : ""}${count(found.length, "event")}`;
  return `${number(found.length)} of ${ledger.older ? "the latest " : ""}${number(ledger.events.length)}`;
}

// Only events that have not been looked at under this filter are tested.
function matching(store, list, search, group, member) {
  const { events } = store.ledger;
  const filter = JSON.stringify([search, group, member]);
  if (list.filter !== filter) Object.assign(list, { filter, top: 0, anchor: null, events: null });
  if (list.events !== events) Object.assign(list, { events, found: [], tested: 0 });
  list.filtered = Boolean(search || member || group !== "all");
  if (!list.filtered) return events;
  const terms = search.split(/\s+/);
  for (; list.tested < events.length; list.tested++) {
    const event = events[list.tested];
    if (!GROUPS[group][1](event) || (member && event.member !== member && event.data?.to !== member)) continue;
    if (!search || terms.every((term) => searchable(store, event).includes(term))) list.found.push(event);
  }
  return list.found;
}

function searchable(store, event) {
  const { id, member, kind, task, subject } = event;
  return (event.found ??=
    `${id} ${store.nameOf(member)} ${sentence(store, event)} ${kind} #${task} ${subject ?? ""}`.toLowerCase());
}

function rows(view, list, found) {
  // A reader who has scrolled stays at the same event while new ones arrive above it.
  if (list.anchor) list.top = (found.length - 1 - placeOf(found, list.anchor)) * ROW + (list.top % ROW);
  const first = Math.max(Math.floor(list.top / ROW) - SPARE, 0);
  const last = Math.min(Math.ceil((list.top + list.height) / ROW) + SPARE, found.length);
  const shown = found.slice(found.length - last, found.length - first).reverse();

  function note(element) {
    const top = element.scrollTop;
    const event = top > 0 && list.drawn[list.size - 1 - Math.floor(top / ROW)];
    Object.assign(list, { top, anchor: event?.id ?? null });
  }

  function afterPatch(element) {
    Object.assign(list, { drawn: found, size: found.length, height: element.clientHeight || list.height });
    if (Math.abs(element.scrollTop - list.top) >= 1) element.scrollTop = list.top;
    if (last >= found.length) loadOlder(view, list);
  }

  const onscroll = (event) => (note(event.target), view.redraw());
  const newest =
    list.anchor && button("Newest", () => view.set({ eventList: null }), { icon: "up", class: "tnb-jump" });
  const sizes = { height: `${found.length * ROW}px`, "padding-top": `${first * ROW}px` };
  const body = [
    h(
      "ol",
      { style: sizes },
      shown.map((event) => row(view, event)),
    ),
    ending(view, found),
  ];
  return h(
    ".tnb-frame",
    {},
    h(".tnb-scroll.tnb-events", { tabindex: 0, "aria-label": "Events", onscroll, afterPatch }, body),
    newest,
  );
}

function placeOf(events, id) {
  let [low, high] = [0, events.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = events[middle].id < id ? [middle + 1, high] : [low, middle];
  }
  return low;
}

function loadOlder(view, list) {
  const { ledger } = view.store;
  if (!ledger.older || ledger.full) return;
  view.look("older_events", { before: ledger.events[0].id, limit: list.filtered ? 20_000 : 2000 }, (page) =>
    ledger.prepend(page),
  );
}

function ending({ store: { ledger, gone } }, found) {
  if (ledger.older && ledger.full) return h("p.tnb-end", {}, "Older events are in room.frames.events().");
  if (ledger.older) return !gone && h("p.tnb-end", {}, h("span.tnb-spinner"), "Older events come when Python is free");
  return !found.length && h("p.tnb-end", {}, "No event matches.");
}

function row(view, event) {
  const { store } = view;
  const text = sentence(store, event);
  const title = `${text}\nEvent ${event.id}, ${event.kind}${event.cause ? `, caused by ${event.cause}` : ""}, ${moment(event.time)}`;
  const props = event.task ? { title, onclick: () => view.open({ kind: "task", task: event.task }) } : { title };
  return h(
    `li.tnb-event.tnb-${toneOf(event)}`,
    { key: event.id, "data-id": event.id },
    h("time", {}, clock(event.time)),
    h("span.tnb-dot"),
    h("strong.tnb-clip", {}, store.nameOf(event.member) || "hub"),
    h(event.task ? "button.tnb-link.tnb-clip" : "span.tnb-clip", props, text),
  );
}
