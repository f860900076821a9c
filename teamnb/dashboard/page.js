// The dashboard: the board, fed by long polling, under a strip that says whose rooms these are.
import { mount } from "../board/static/app.js";
import { code, empty, select } from "../board/static/controls.js";
import { h, patch } from "../board/static/dom.js";
import { Store } from "../board/static/store.js";

const RETRY = 2000;
const [strip, main] = document.querySelectorAll("nav, main");
const address = new URL(location.href);
const demo = address.searchParams.get("demo") === "1";
let session, unmount;

const store = new Store({
  source: "server",
  missed: () => (session = null),
  async ask({ ask, ...request }) {
    store.receive({ ask, ...(await call("look", { session, request: JSON.stringify(request) })) });
  },
});

async function call(route, query) {
  const token = address.searchParams.get("token");
  const response = await fetch(`${route}?${new URLSearchParams(query)}`, {
    headers: token ? { "X-Teamnb-Token": token } : {},
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function elsewhere(changes) {
  const other = new URL(address);
  other.hash = "";
  for (const [name, value] of Object.entries(changes))
    other.searchParams[value ? "set" : "delete"](name, ...(value ? [value] : []));
  return other.href;
}

function drawStrip({ homes, home }) {
  const choose = ({ target }) => location.assign(elsewhere({ home: target.value }));
  const folders =
    homes.length > 1 &&
    select(
      { value: home, onchange: choose, "aria-label": "Home folder" },
      homes.map((each) => [each, each]),
    );
  const content = demo
    ? [
        h("strong", {}, "Sample"),
        h("span.tnb-gap", {}, "This room follows a script. No model was called, and it is not your data."),
      ]
    : [
        h("strong", {}, "teamnb"),
        folders,
        h("span.tnb-gap.tnb-faint.tnb-clip", {}, "Read-only. To steer a room, use room.board() in a notebook."),
      ];
  const link = h("a", { href: elsewhere({ demo: demo ? null : "1" }) }, demo ? "Your rooms" : "Sample room");
  strip.className = demo ? "tnb tnb-warn" : "tnb";
  patch(strip, [...content, link].filter(Boolean));
}

function drawEmpty(title, ...hint) {
  unmount?.();
  unmount = null;
  patch(main, [h(".tnb", {}, empty("chat", title, ...hint))]);
}

async function begin() {
  const room = location.hash.slice(1);
  const begun = await call("begin", { demo: demo ? 1 : 0, home: address.searchParams.get("home") ?? "", room });
  drawStrip(begun);
  if (!begun.session)
    return drawEmpty("No rooms yet", "They show here once a notebook runs ", code("teamnb.room(name)"));
  if (begun.homes.length > 1 && !demo) address.searchParams.set("home", begun.home);
  session = begun.session;
  store.recent = [];
  store.receive(begun.picture);
  if (!unmount) patch(main, []);
  unmount ??= mount(main, store);
}

// The address and the title name the open room, so that a reload or a bookmark comes back to it.
store.listeners.add(() => {
  address.hash = store.room ?? "";
  if (address.href !== location.href) history.replaceState(null, "", address);
  document.title = store.sections.outline?.room.name ?? "Rooms";
});

async function follow() {
  drawEmpty(demo ? "Setting up the sample room…" : "Loading…");
  for (;;) {
    try {
      if (session) store.receive(await call("next", { session }));
      else await begin();
      if (session) continue;
    } catch (error) {
      session = null;
      if (!unmount) drawEmpty("The rooms cannot be shown", error.message);
      else if (!error.status) store.lose();
      else if (error.status !== 404) store.receive({ ended: error.message });
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
}

follow();
