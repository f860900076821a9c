// Where the reader writes: messages, commands and files.
import { button } from "./controls.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { icon } from "./icons.js";
import { Menu } from "./menu.js";

const COMMAND = /^\/[a-z][a-z-]*(\s|$)/;

export function composer(view) {
  const { state, store } = view;
  const menu = new Menu(view);
  const attach = (files) => view.set({ files: [...state.files, ...files] });

  function onkeydown(event) {
    if (event.isComposing || menu.takes(event) || event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    send(view);
  }

  function onpaste(event) {
    const { files, types } = event.clipboardData;
    // Cells copied from a spreadsheet come with a picture of themselves, and the text is what is meant.
    if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
    event.preventDefault();
    attach(files);
  }

  const box = h("textarea", {
    ...menu.inputProps(),
    rows: 1,
    value: state.draft,
    placeholder: "Message the team. @ for a member, / for commands",
    "aria-label": "Message",
    oninput: ({ target }) => view.set({ draft: target.value, caret: target.selectionStart, choice: 0 }),
    afterPatch: (element) => fit((state.box = element)),
    onkeydown,
    onpaste,
  });
  const onchange = ({ target }) => (attach(target.files), (target.value = ""));
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange,
    afterPatch: (element) => (state.picker = element),
  });
  const idle = store.gone || !(state.draft.trim() || state.files.length);
  return h(
    ".tnb-composer",
    {},
    menu.draw(),
    state.reply && reply(view),
    state.files.length > 0 &&
      h(
        ".tnb-row.tnb-wrap",
        {},
        state.files.map((file) => attached(view, file)),
      ),
    h(
      ".tnb-entry",
      {},
      button("Attach files", () => state.picker.click(), { icon: "clip", bare: true }),
      box,
      button("Send", () => send(view), { icon: "send", bare: true, class: "tnb-primary", disabled: idle }),
      picker,
    ),
  );
}

function fit(box) {
  if (box.fitted === box.value || !box.clientWidth) return;
  box.fitted = box.value;
  box.style.height = "";
  if (box.value) box.style.height = `${box.scrollHeight}px`;
}

function attached(view, file) {
  const remove = () => view.set({ files: view.state.files.filter((each) => each !== file) });
  const parts = [icon("clip"), h("span.tnb-clip", {}, file.name), h("span.tnb-faint", {}, bytes(file.size))];
  return h("span.tnb-file", {}, parts, button(`Remove ${file.name}`, remove, { icon: "close", bare: true }));
}

function reply(view) {
  const dismiss = button("Dismiss", () => view.set({ reply: null }), { icon: "close", bare: true });
  return h(".tnb-reply", { role: "status" }, h("pre", { tabindex: 0 }, view.state.reply), dismiss);
}

function send(view) {
  const { state, store } = view;
  const { draft: text, files } = state;
  if (store.gone || !(text.trim() || files.length)) return;
  const size = files.reduce((sum, file) => sum + file.size, 0);
  if (size > store.setup.most_bytes) {
    return view.set({
      error: `The files come to ${bytes(size)}, and max_attachment_bytes is ${bytes(store.setup.most_bytes)}.`,
    });
  }
  // What was refused goes back into the composer, ahead of anything typed since.
  const restore = (kept) => () =>
    Object.assign(state, { draft: [text, state.draft].filter(Boolean).join("\n"), files: [...kept, ...state.files] });
  state.scroller.toEnd();
  if (COMMAND.test(text)) {
    view.act(
      "command",
      { text },
      { label: text.split(/\s/)[0], failed: restore([]) },
      (said) => (state.reply = said || "Done."),
    );
    return view.set({ draft: "", reply: null });
  }
  const args = { text, files: files.map((file) => file.name) };
  view.act(
    "say",
    args,
    { label: "Send", text, files, failed: restore(files) },
    (notes) => (state.reply = notes.join("\n")),
  );
  view.set({ draft: "", files: [], reply: null });
}
