// The board's parts as tabs.
import { badge } from "./controls.js";
import { h } from "./dom.js";
import { compact } from "./format.js";
import { icon } from "./icons.js";

const TABS = {
  task_board: ["Tasks", "tasks"],
  chat: ["Chat", "chat"],
  timeline: ["Timeline", "clock"],
  roster: ["Team", "team"],
};

export function tabs(view, parts) {
  const names = Object.keys(TABS).filter((name) => view.narrow || name !== "roster");
  const tasks = Object.values(view.store.sections.totals.tasks).reduce((sum, each) => sum + each, 0);
  const chosen = names.includes(view.state.tab) ? view.state.tab : firstTab(view, tasks);
  const unread = chosen === "chat" ? 0 : view.store.sections.outline.unread;
  const marks = {
    task_board: tasks > 0 && h("span.tnb-faint", {}, compact(tasks)),
    chat: unread > 0 && badge(unread, "Unread"),
  };

  function onkeydown(event) {
    const at = names.indexOf(chosen);
    const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    view.set({ tab: names.at(to % names.length) });
    event.currentTarget.querySelector("[aria-selected=true]").focus();
  }

  const tab = (name) => {
    const props = {
      role: "tab",
      id: `${view.id}-${name}`,
      "aria-selected": name === chosen,
      tabindex: name === chosen ? 0 : -1,
    };
    const [label, picture] = TABS[name];
    return h("button.tnb-tab", { ...props, onclick: () => view.set({ tab: name }) }, icon(picture), label, marks[name]);
  };
  // Once the reader is at work in a tab, new tasks do not take them away from it.
  const stay = () => (view.state.tab ??= chosen);
  const panel = {
    key: chosen,
    role: "tabpanel",
    "aria-labelledby": `${view.id}-${chosen}`,
    oninput: stay,
    onpointerdown: stay,
  };
  return h(
    ".tnb-main",
    {},
    h(".tnb-tabs", { role: "tablist", onkeydown }, names.map(tab)),
    h(".tnb-panel", panel, parts[chosen](view)),
  );
}

function firstTab(view, tasks) {
  return tasks && !view.store.sections.outline.room.direct ? "task_board" : "chat";
}
