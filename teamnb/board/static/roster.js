// Who is in the room, and what each is doing or waiting for.
import { code, empty, memberAvatar, opener, voice } from "./controls.js";
import { h } from "./dom.js";
import { capital, elapsed, number, WAITS } from "./format.js";

const WORK = { message: "Answering", question: "Answering", discussion: "Speaking", compaction: "Summarising" };

export function roster(view) {
  const present = view.store.sections.members.filter((member) => !["left", "denied"].includes(member.state));
  const agents = present.filter((member) => member.presence !== "person");
  const people = present.filter((member) => member.presence === "person");
  const add = view.may("add") && opener(view, "Add agent", { kind: "agent" }, { icon: "plus" });
  return h(
    "section.tnb-roster",
    { "aria-label": "Team" },
    h(".tnb-toolbar", {}, h("h3", {}, "Team"), add),
    h(
      ".tnb-scroll",
      {},
      !agents.length &&
        empty("team", "No agents yet", view.may("add") && ["Add one here, or with ", code("room.add(…)")]),
      h(
        "ul.tnb-members",
        {},
        [...agents, ...people].map((member) => card(view, member)),
      ),
    ),
  );
}

function card(view, member) {
  const { store } = view;
  const role = [member.leader ? "leader" : member.role, member.id === store.sections.outline.me && "you"];
  const edit = view.may("manage") && member.definition && { kind: "agent", member };
  return h(
    "li.tnb-member",
    { key: member.id, "data-presence": member.presence },
    memberAvatar(store, member.id, member.name, member.presence),
    h(
      ".tnb-member-text",
      {},
      h(
        ".tnb-row",
        {},
        h("strong.tnb-clip", { title: member.name }, member.name),
        h("span.tnb-faint.tnb-clip", {}, spell(role, member)),
      ),
      member.presence === "person"
        ? standing(member)
        : [equipment(member, store.sections.outline.room.replay), status(view, member)],
    ),
    edit && opener(view, `Edit ${member.name}`, edit, { icon: "pencil", bare: true }),
  );
}

function spell(parts, member) {
  return parts.filter((part) => part && part !== member.name).join(", ");
}

function standing({ state }) {
  return state !== "active" && h(".tnb-status", {}, state === "pending" ? "Asks to join" : capital(state));
}

export function equipment({ model, permission, scripted }, replayed) {
  const text = !model ? "Python function" : scripted ? permission : `${model} · ${permission}`;
  const title = model && `Model ${model}, permission ${permission}`;
  return h(".tnb-row", {}, model && voice({ scripted, replayed }), h("span.tnb-faint.tnb-clip", { title }, text));
}

function status(view, member) {
  const { activity, presence, running, queued } = member;
  if (view.store.sections.outline.closed || (view.store.setup.read_only && !view.store.setup.hub)) return null;
  if (presence === "offline") {
    const title = "No running kernel holds its code or key. Run the cell that adds it.";
    return h(".tnb-status", { title }, "Offline", queued > 0 && ` · ${number(queued)} queued`);
  }
  if (!activity) return h(".tnb-status", {}, "Idle");
  const since = activity.since && h("time", {}, elapsed(view.store.now - activity.since));
  const rest = [running > 1 && `${number(running)} at once`, running > 0 && queued > 0 && `${number(queued)} queued`];
  const open = () => view.open({ kind: "task", task: activity.task });
  return [
    h(".tnb-status", { "data-step": activity.step }, h("span.tnb-clip", {}, step(view, member)), since),
    activity.text && h("button.tnb-link.tnb-clip", { onclick: open, title: activity.text }, activity.text),
    rest.some(Boolean) && h(".tnb-faint", {}, rest.filter(Boolean).join(" · ")),
  ];
}

export function step({ store }, { activity, running }) {
  if (activity.step === "provider") return "Waits for the provider";
  if (activity.step === "tool") return activity.tool ? `Calling ${activity.tool}` : "Calling a tool";
  if (running) return WORK[activity.kind] ?? "Working";
  return activity.step === "turn" && store.sections.outline.pause_reason
    ? "Paused"
    : (WAITS[activity.step] ?? "Waiting");
}
