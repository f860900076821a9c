// Making an agent, for a room or for the hub, or changing one.
import { action, button, select } from "./controls.js";
import { bound, dialog, labelled, submitButton } from "./dialog.js";
import { h } from "./dom.js";

const PERMISSIONS = [
  ["read", "read: reads its workspace"],
  ["workspace", "workspace: also writes there"],
  ["full", "full: also runs code unasked"],
];

export function agentForm(view, form) {
  const { member } = form;
  const inRoom = view.store.room !== null;
  const values = (form.values ??= member ? stored(member) : { name: "", instructions: "", permission: "workspace" });
  const field = (name, props) => ({ ...bound(view, values, name), autocomplete: "off", ...props });
  const tools = member?.definition.tools ?? [];
  const body = [
    h(
      ".tnb-pair",
      {},
      labelled("Name", h("input", field("name", { required: true, "data-first": true }))),
      inRoom && labelled("Role", h("input", field("role", { placeholder: "contributor" }))),
    ),
    (!member || member.model) && modelFields(view, field, member),
    inRoom && !member && view.may("manage") && leaderBox(values),
    tools.length > 0 && h("p.tnb-faint", {}, `It keeps its tools: ${tools.join(", ")}.`),
  ];
  const footer = [
    member && removal(view, form),
    h("span.tnb-gap"),
    button("Cancel", () => view.close()),
    submitButton(view, member ? "Save" : "Add agent", "agent"),
  ];
  return dialog(view, "agent", member ? `Edit ${member.name}` : "New agent", null, body, footer, () =>
    save(view, form),
  );
}

function modelFields(view, field, member) {
  const overridden = member && view.store.sections.outline.room.model && `This room uses ${member.model} instead.`;
  const hint = overridden || "Such as local, openai:gpt-5 or ollama:llama3. Keys come from the kernel's environment.";
  return [
    labelled(
      "Instructions",
      h("textarea", field("instructions", { rows: 4, placeholder: "What it is for, and how it should work" })),
    ),
    labelled("Model", h("input", field("model", { placeholder: view.store.setup.model, spellcheck: "false" })), hint),
    labelled(
      "Server",
      h(
        "input",
        field("base_url", { placeholder: "Only for an OpenAI-compatible server of your own", spellcheck: "false" }),
      ),
    ),
    labelled("Permission", select(field("permission"), PERMISSIONS)),
  ];
}

function leaderBox(values) {
  const box = h("input", {
    type: "checkbox",
    checked: Boolean(values.leader),
    oninput: (event) => (values.leader = event.target.checked),
  });
  return h("label.tnb-check", {}, box, "It leads the room: it plans and delegates");
}

function removal(view, form) {
  const ask = () => Object.assign(form, { removing: true }) && view.drawNow();
  if (!form.removing) return button("Remove", ask, { class: "tnb-danger" });
  const props = { class: "tnb-danger", then: () => view.close() };
  return action(view, "Remove, and cancel its work", "remove_member", { member: form.member.name }, props);
}

function stored({ name, role, permission, definition }) {
  const { instructions, model, base_url } = definition;
  return { name, role, permission, instructions, model: model ?? "", base_url: base_url ?? "" };
}

function save(view, { member, values }) {
  if (view.store.pending("agent")) return;
  const options = { key: "agent", label: member ? "Save" : "Add agent" };
  const done = () => view.state.dialog?.values === values && view.close();
  if (!member) return view.act(view.store.room === null ? "add_agent" : "add_member", values, options, done);
  const before = stored(member);
  const changes = Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== before[name]));
  if ("model" in changes || "base_url" in changes)
    Object.assign(changes, { model: values.model, base_url: values.base_url });
  view.act("edit_member", { member: member.name, changes }, options, done);
}
