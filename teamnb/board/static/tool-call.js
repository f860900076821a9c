// A tool call in the conversation. It unfolds to its arguments and its result; tables and plots always show.
import { argumentList, chip, prose } from "./controls.js";
import { h } from "./dom.js";
import { duration, elapsed } from "./format.js";
import { icon } from "./icons.js";

const STATES = { asking: "waits for a decision", pending: "not started" };

export function toolCall(view, row, props, more) {
  const { store, state } = view;
  const open = state.unfolded.has(row.id);

  function onclick() {
    state.unfolded[open ? "delete" : "add"](row.id);
    // Unfolding must not push what was clicked out of sight.
    state.scroller.following &&= open;
    view.drawNow();
  }

  const glance = row.arguments.map(([name, value]) => `${name}=${value.slice(0, 80)}`).join(", ");
  const head = h(
    "button.tnb-fold",
    { "aria-expanded": open, onclick },
    icon("unfold"),
    h("span.tnb-faint", {}, store.nameOf(row.member)),
    h("code", {}, row.tool),
    h("span.tnb-faint.tnb-clip.tnb-gap", {}, glance),
    row.state !== "completed" && chip(row.state, STATES[row.state]),
    h("time", {}, took(store, row)),
  );
  const result = row.text && [
    h("h4", {}, row.state === "completed" ? "Result" : "What it was told"),
    h("pre", {}, row.text),
  ];
  const inside = open && h(".tnb-unfolded", {}, h("h4", {}, "Arguments"), argumentList(row.arguments), result, more);
  return h("article.tnb-aside.tnb-tool", props, head, inside, row.html && prose(row.html));
}

function took(store, { state, started, finished }) {
  if (state === "running") return elapsed(store.now - started);
  return started && finished ? duration(finished - started) : "";
}
