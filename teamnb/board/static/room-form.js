// Starting a group room with some of the hub's lasting agents.
import { button } from "./controls.js";
import { bound, dialog, labelled, submitButton } from "./dialog.js";
import { h } from "./dom.js";

export function roomForm(view, form) {
  const values = (form.values ??= { name: "", goal: "", agents: [] });
  const { agents } = view.store.sections.hub;

  function box({ id, name }) {
    const others = () => values.agents.filter((each) => each !== name);
    const oninput = ({ target }) => (values.agents = target.checked ? [...others(), name] : others());
    return h(
      "label.tnb-check",
      { key: id },
      h("input", { type: "checkbox", checked: values.agents.includes(name), oninput }),
      name,
    );
  }

  function create() {
    const { state } = view;
    if (!view.store.pending("room"))
      view.act("add_room", values, { key: "room", label: "Create room" }, () => (state.dialog = null));
  }

  const members = agents.length
    ? agents.map(box)
    : h("p.tnb-faint", {}, "There are no lasting agents yet. You can add agents in the room.");
  const body = [
    labelled(
      "Name",
      h("input", { ...bound(view, values, "name"), required: true, autocomplete: "off", "data-first": true }),
    ),
    labelled(
      "Goal",
      h("textarea", { ...bound(view, values, "goal"), rows: 3, placeholder: "What the room is for (optional)" }),
    ),
    h(".tnb-field", { role: "group", "aria-label": "Members" }, h("span", {}, "Members"), members),
  ];
  const footer = [h("span.tnb-gap"), button("Cancel", () => view.close()), submitButton(view, "Create room", "room")];
  return dialog(view, "room", "New room", null, body, footer, create);
}
