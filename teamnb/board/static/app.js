// The whole board, or one part of it, drawn into an element.
import { agentForm } from "./agent-form.js";
import { chat } from "./chat.js";
import { empty } from "./controls.js";
import { h, patch } from "./dom.js";
import { header } from "./header.js";
import { hub } from "./hub.js";
import { claimKeys, keepingFocus } from "./keyboard.js";
import { notices } from "./notices.js";
import { requests } from "./requests.js";
import { roomForm } from "./room-form.js";
import { roster } from "./roster.js";
import { tabs } from "./tabs.js";
import { taskDetail } from "./task-detail.js";
import { taskBoard } from "./tasks.js";
import { timeline } from "./timeline.js";
import { View } from "./view.js";

const NARROW = 760;
const PARTS = { roster, task_board: taskBoard, timeline, chat };
const DIALOGS = { task: taskDetail, agent: agentForm, room: roomForm };

export function mount(parent, store) {
  const root = parent.appendChild(document.createElement("div"));
  root.className = "tnb";
  root.tabIndex = -1;
  const releaseKeys = claimKeys(root);
  const view = new View(store, () => {
    root.dataset.part = store.room === null ? "hub" : store.setup.part;
    root.classList.toggle("tnb-narrow", view.narrow);
    root.classList.toggle("tnb-gone", store.gone);
    keepingFocus(root, () => patch(root, app(view)));
  });
  const measure = () => (view.narrow = root.clientWidth > 0 && root.clientWidth < NARROW);
  const resizing = new ResizeObserver(() => (measure(), view.redraw()));
  const ticking = setInterval(view.redraw, 1000);
  resizing.observe(root);
  store.listeners.add(view.redraw);
  store.views.add(view);
  measure();
  view.drawNow();
  return () => {
    releaseKeys();
    resizing.disconnect();
    clearInterval(ticking);
    store.listeners.delete(view.redraw);
    store.views.delete(view);
    root.remove();
  };
}

function app(view) {
  const { dialog } = view.state;
  return [
    h(".tnb-page", { key: view.store.room, inert: Boolean(dialog) }, page(view)),
    dialog && DIALOGS[dialog.kind](view, dialog),
    notices(view),
  ].filter(Boolean);
}

function page(view) {
  const { room, sections, setup } = view.store;
  if (room === null) return hub(view);
  if (sections.admission) return admission(sections.admission);
  if (setup.part !== "board") return [setup.part === "chat" && requests(view), PARTS[setup.part](view)];
  const team = !view.narrow && h("aside.tnb-side", {}, roster(view));
  return [header(view), requests(view), h(".tnb-body", {}, team, tabs(view, PARTS))];
}

function admission({ room, name }) {
  return empty("team", "Waiting to be admitted", `You have asked to join ${room} as ${name}. Its owner decides.`);
}
