// The small pieces that every view uses.
import { h } from "./dom.js";
import { tone, words } from "./format.js";
import { icon } from "./icons.js";

const HUES = [212, 152, 28, 280, 340, 186, 52, 250, 104, 4];

export function button(label, onclick, { icon: name, bare, ...props } = {}) {
  const named = bare ? { "aria-label": label, title: label } : {};
  const selector = bare ? "button.tnb-button.tnb-bare" : "button.tnb-button";
  return h(selector, { type: "button", onclick, ...named, ...props }, name && icon(name), !bare && label);
}

// A button that asks Python for something, and shows that it is pending until the answer comes.
export function action(view, label, name, args = {}, { then, ...props } = {}) {
  const key = `${name} ${args.request ?? args.task ?? args.id ?? args.member ?? args.agent ?? ""}`;
  const waiting = view.store.pending(key);
  // The second click of a double click could land on the next request's button, once this one's card has gone.
  const onclick = (event) => waiting || event.detail > 1 || view.act(name, args, { key, label }, then);
  return button(label, onclick, { "aria-busy": waiting, ...props, disabled: view.store.gone || props.disabled });
}

// A button that opens a form, which is of no use on a board that is no longer live.
export function opener(view, label, dialog, props) {
  return button(label, () => view.open(dialog), { ...props, disabled: view.store.gone });
}

// For a text field: Enter presses the last button in its row.
export function pressLast(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  event.target.parentNode.lastChild.click();
}

export const chip = (state, label = words(state), title) => h(`span.tnb-chip.tnb-${tone(state)}`, { title }, label);

export const badge = (value, label) => h("span.tnb-badge", { title: label }, value > 999 ? "999+" : value);

// Text that no live model wrote is marked wherever it shows.
export function voice({ scripted, replayed }) {
  if (replayed) return chip("pending", "replayed", "From a recording. No model was called.");
  return Boolean(scripted) && chip("pending", "scripted", "From a script. No model was called.");
}

export function avatar(name, place, presence) {
  const initial = [...(name || "?")][0].toUpperCase();
  const style = { "--tnb-hue": HUES[Math.max(place, 0) % HUES.length] };
  return h("span.tnb-avatar", { style, "data-presence": presence, "aria-hidden": true }, initial);
}

export function memberAvatar(store, id, name, presence) {
  return avatar(
    name ?? store.nameOf(id),
    store.sections.members.findIndex((member) => member.id === id),
    presence,
  );
}

export function empty(name, title, ...hint) {
  return h(".tnb-empty", {}, icon(name), h("strong", {}, title), h("p", {}, hint));
}

export const code = (text) => h("code", {}, text);

export const prose = (html) => h(".tnb-prose", { html });

export function argumentList(given) {
  if (!given.length) return h("p.tnb-faint", {}, "No arguments");
  const shown = (value) => (Array.isArray(value) ? records(value) : h("pre", {}, value));
  const pair = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, shown(value)));
  return h("dl.tnb-arguments", {}, given.map(pair));
}

function records([names, ...rows]) {
  const cell = (tag) => (text) => h(tag, { class: text?.length > 12 && "tnb-long" }, h("pre", {}, text));
  const body = rows.map((row) => h("tr", {}, row.map(cell("td"))));
  return h("table", {}, h("thead", {}, h("tr", {}, names.map(cell("th")))), h("tbody", {}, body));
}

export function choices(label, options, chosen, choose) {
  const option = ([value, text]) => button(text, () => choose(value), { "aria-pressed": value === chosen });
  return h(".tnb-choices", { role: "group", "aria-label": label }, Object.entries(options).map(option));
}

export function select(props, options) {
  return h(
    "select",
    props,
    options.map(([value, text]) => h("option", { key: value, value: String(value) }, text)),
  );
}
