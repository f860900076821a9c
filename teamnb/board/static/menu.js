// The composer's suggestions: members after @, and commands after / at the start.
import { h } from "./dom.js";

export class Menu {
  constructor(view) {
    const { draft, caret = 0, choice = 0 } = view.state;
    const before = draft.slice(0, caret);
    const typed = before.match(/(?<=^|[\s(])@[^\s@]*$|^\/\S*$/)?.[0];
    this.view = view;
    this.start = caret - (typed?.length ?? 0);
    this.options = typed && choice >= 0 ? matches(view.store, typed) : [];
    this.choice = Math.min(choice, this.options.length - 1);
    this.complete = this.options[this.choice]?.text === typed;
  }

  inputProps() {
    const { id } = this.view;
    const open = this.options.length > 0;
    return {
      "aria-autocomplete": "list",
      "aria-controls": open ? `${id}-menu` : null,
      "aria-activedescendant": open ? `${id}-option-${this.choice}` : null,
    };
  }

  // Whether the key was for the menu. Enter after a command that is typed in full runs it.
  takes(event) {
    const { length } = this.options;
    const move = { ArrowDown: 1, ArrowUp: length - 1 }[event.key];
    const picks = !event.shiftKey && (event.key === "Tab" || (event.key === "Enter" && !this.complete));
    if (!length || !(move !== undefined || picks || event.key === "Escape")) return false;
    event.preventDefault();
    event.stopPropagation();
    if (picks) this.pick(this.options[this.choice]);
    else this.view.set({ choice: move === undefined ? -1 : (this.choice + move) % length });
    return true;
  }

  pick({ text }) {
    const { draft, caret, box } = this.view.state;
    const end = this.start + text.length + 1;
    this.view.set({ draft: `${draft.slice(0, this.start)}${text} ${draft.slice(caret)}`, caret: end });
    box.focus({ preventScroll: true });
    box.setSelectionRange(end, end);
  }

  draw() {
    const { id } = this.view;
    const option = (each, at) => {
      const props = { key: each.text, id: `${id}-option-${at}`, role: "option", "aria-selected": at === this.choice };
      const onmousedown = (event) => (event.preventDefault(), this.pick(each));
      return h(
        "li",
        { ...props, onmousedown },
        h("strong.tnb-clip", {}, each.label ?? each.text),
        h("span.tnb-faint.tnb-clip", {}, each.hint),
      );
    };
    const afterPatch = (list) => {
      const chosen = list.querySelector("[aria-selected=true]");
      if (list.shown !== chosen) list.scrollTop = (list.shown = chosen).offsetTop - list.clientHeight / 2;
    };
    return (
      this.options.length > 0 &&
      h("ul.tnb-menu", { id: `${id}-menu`, role: "listbox", afterPatch }, this.options.map(option))
    );
  }
}

function matches(store, typed) {
  const sought = typed.slice(1).toLowerCase();
  const place = (option) => option.text.toLowerCase().indexOf(sought);
  const options = typed[0] === "/" ? commands(store) : mentions(store);
  return options
    .filter((option) => place(option) >= 0)
    .sort((a, b) => place(a) - place(b) || (b.text === typed) - (a.text === typed));
}

function commands(store) {
  return store.setup.commands.map(({ name, usage, help }) => ({ text: name, label: usage, hint: help }));
}

function mentions({ sections: { members, outline } }) {
  const others = members.filter(({ id, state }) => id !== outline.me && ["active", "idle"].includes(state));
  return [
    ...others.map(({ name, role }) => ({ text: `@${name}`, hint: role })),
    { text: "@all", hint: "everyone in the room" },
  ];
}
