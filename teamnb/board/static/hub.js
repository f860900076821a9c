// A hub's rooms and lasting agents.
import { action, avatar, badge, button, chip, code, empty, opener } from "./controls.js";
import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { equipment } from "./roster.js";

const PAGE = 100;

export function hub(view) {
  const { rooms, agents } = view.store.sections.hub;
  const search = view.field("search");
  const wanted = ({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase());
  const newest = [...rooms].sort((a, b) => b.changed - a.changed);
  const add = (label, kind) => view.may("manage") && opener(view, label, { kind }, { icon: "plus" });
  const head = h(
    ".tnb-headline",
    {},
    h(
      ".tnb-title",
      {},
      h("h2", {}, "Rooms"),
      h("p.tnb-goal", {}, `${count(rooms.length, "room")}, ${count(agents.length, "lasting agent")}`),
    ),
    h("input", { ...search, type: "search", placeholder: "Search", "aria-label": "Find a room or an agent" }),
    add("New room", "room"),
  );
  const noRooms =
    !rooms.length &&
    empty(
      "chat",
      "No rooms yet",
      view.may("manage") ? "Start one here, or with " : "Start one with ",
      code("teamnb.room(name)"),
    );
  const noAgents =
    !agents.length && empty("team", "No lasting agents", "They work in any room. Make one with ", code("hub.agent(…)"));
  return [
    h("header.tnb-header", {}, head),
    h(
      ".tnb-body.tnb-hub",
      {},
      h(".tnb-scroll.tnb-main", {}, noRooms || list(view, "rooms", newest.filter(wanted), room)),
      h(
        "aside.tnb-side",
        {},
        h(".tnb-toolbar", {}, h("h3", {}, "Agents"), add("New agent", "agent")),
        h(".tnb-scroll", {}, noAgents || list(view, "agents", agents.filter(wanted), agent)),
      ),
    ),
  ];
}

function list(view, name, items, draw) {
  const shown = view.state[name] ?? PAGE;
  const more = items.length > shown && button("Show more", () => view.set({ [name]: shown + PAGE }));
  const end = (more || !items.length) && h("p.tnb-end", {}, more || "Nothing has that name.");
  return [
    h(
      `ul.tnb-members.tnb-${name}`,
      {},
      items.slice(0, shown).map((item) => draw(view, item)),
    ),
    end,
  ];
}

function room(view, { id, name, goal, state, paused, direct, agents, running, requests, unread, changed }) {
  const key = `open ${id}`;
  const onclick = () => view.act("open", { id }, { key, label: `Open ${name}` });
  const marks = [
    state !== "active" ? chip(state === "completed" ? "closed" : state) : paused && chip("paused"),
    running > 0 && chip("running", `${running} running`),
    requests > 0 && chip("asking", count(requests, "request")),
  ];
  const about = [direct ? "One-to-one" : agents ? count(agents, "agent") : "No agents yet", goal]
    .filter(Boolean)
    .join(" · ");
  const card = h(
    "button.tnb-member.tnb-room",
    { onclick, "aria-busy": view.store.pending(key), disabled: view.store.gone },
    avatar(name, id),
    h(
      "span.tnb-member-text",
      {},
      h("span.tnb-row", {}, h("strong.tnb-clip", {}, name), marks),
      h("span.tnb-faint.tnb-clip", {}, about),
    ),
    h(
      "span.tnb-room-end",
      {},
      changed && h("time", {}, moment(changed)),
      unread > 0 && badge(unread, count(unread, "unread message")),
    ),
  );
  return h("li", { key: id }, card);
}

function agent(view, { id, name, description, ...equipped }) {
  const own = view.store.sections.hub.rooms.findLast((each) => each.direct === id);
  const title = h(
    ".tnb-row",
    {},
    h("strong.tnb-clip", {}, name),
    own?.unread > 0 && badge(own.unread, count(own.unread, "unread message")),
  );
  return h(
    "li.tnb-member",
    { key: id },
    avatar(name, id),
    h(
      ".tnb-member-text",
      {},
      title,
      equipment(equipped),
      description && h("span.tnb-faint.tnb-clip", { title: description }, description),
    ),
    view.may("speak") && action(view, `Chat with ${name}`, "start_chat", { agent: name }, { icon: "chat", bare: true }),
  );
}
