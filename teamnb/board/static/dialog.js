// A panel over the board. The page under it is inert, and Escape closes it.
import { button } from "./controls.js";
import { h } from "./dom.js";

export function dialog(view, key, title, marks, body, footer, onsubmit) {
  function onkeydown(event) {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    view.close();
  }

  function submit(event) {
    event.preventDefault();
    onsubmit?.();
  }

  const created = (element) => (element.querySelector("[data-first]") ?? element).focus({ preventScroll: true });
  const close = button("Close", () => view.close(), { icon: "close", bare: true });
  const panel = h(
    "form.tnb-dialog",
    { key, role: "dialog", "aria-label": title, tabindex: -1, created, onkeydown, onsubmit: submit },
    h(".tnb-dialog-head", {}, h("h3", {}, title), marks, close),
    h(".tnb-dialog-body", {}, body),
    footer && h(".tnb-dialog-foot", {}, footer),
  );
  // A stray click must not throw away a half-filled form.
  const onclick = (event) => event.target === event.currentTarget && !onsubmit && view.close();
  return h(".tnb-veil", { key: "veil", onclick }, panel);
}

export function labelled(label, control, hint) {
  return h("label.tnb-field", {}, h("span", {}, label), control, hint && h("small.tnb-faint", {}, hint));
}

// The properties of a control that edits `values[name]`.
export function bound(view, values, name) {
  const oninput = (event) => {
    values[name] = event.target.value;
    view.drawNow();
  };
  return { name, value: values[name] ?? "", oninput };
}

export function submitButton(view, label, key) {
  const props = {
    type: "submit",
    class: "tnb-primary",
    "aria-busy": view.store.pending(key),
    disabled: view.store.gone,
  };
  return button(label, null, props);
}
