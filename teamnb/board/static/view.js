// One view of a store: what its reader has opened, chosen and typed.
export class View {
  constructor(store, draw) {
    this.store = store;
    this.id = `tnb-${Math.random().toString(36).slice(2)}`;
    this.states = new Map();
    this.redraw = () => {
      this.frame ??= requestAnimationFrame(() => {
        this.frame = null;
        draw();
      });
    };
    this.drawNow = draw;
  }

  // Each room has its own, so a draft is still there after a visit to another.
  get state() {
    const { room } = this.store;
    if (!this.states.has(room)) this.states.set(room, { draft: "", files: [], typed: {}, unfolded: new Set() });
    return this.states.get(room);
  }

  get readsOldLines() {
    const { scroller, sought } = this.state;
    return Boolean(scroller?.element?.isConnected && (sought || !scroller.following));
  }

  set(changes) {
    Object.assign(this.state, changes);
    this.drawNow();
  }

  may(right) {
    return !this.store.setup.read_only && (this.store.sections.outline?.may.includes(right) ?? true);
  }

  // The properties of a text field whose content is kept under `name`.
  field(name) {
    const { typed } = this.state;
    const oninput = (event) => {
      typed[name] = event.target.value;
      this.drawNow();
    };
    return { value: typed[name] ?? "", oninput };
  }

  async act(name, args, options, then) {
    const { state } = this;
    state.error = null;
    try {
      const answer = await this.store.ask(name, args, options);
      then?.(answer);
    } catch (error) {
      state.error = error.message;
      options?.failed?.();
    }
    this.redraw();
  }

  // Ask to see something, unless that is being asked already. A failure is shown, and is not asked again at once.
  look(name, args, then, key = name) {
    const { store } = this;
    const { room } = store;
    if (store.pending(key) || store.gone || performance.now() < this.refusedUntil) return;
    const failed = (error) => {
      this.refusedUntil = performance.now() + 5000;
      if (store.room === room) this.state.error = error.message;
    };
    store
      .ask(name, args, { key })
      .then((answer) => store.room === room && then(answer), failed)
      .then(() => store.changed());
  }

  open(dialog) {
    this.set({ dialog, error: null, opener: this.state.dialog ? this.state.opener : document.activeElement });
  }

  close() {
    const { opener } = this.state;
    this.set({ dialog: null, error: null });
    opener?.focus({ preventScroll: true });
  }
}
