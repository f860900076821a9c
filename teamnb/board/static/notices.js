// The strip that says why nothing is happening: a click that waits, an error, a kernel that is gone.
import { button } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

const PATIENCE = 700;
const GONE = {
  kernel: "The kernel is not answering, so this board is no longer live. If it was restarted, run the cell again.",
  server: "The dashboard is not answering, so this page is no longer live. It goes on when the dashboard is back.",
};

export function notices(view) {
  return h(".tnb-notices", { key: "notices", role: "status" }, gone(view) || waiting(view), failure(view));
}

function gone({ store }) {
  if (!store.gone) return null;
  const outlook = store.away ? "This board goes on when the hub is back." : "This board is no longer live.";
  const text = store.ended ? `${store.ended} ${outlook}` : GONE[store.transport.source];
  return h(".tnb-notice.tnb-warn", {}, icon("warning"), h("span", {}, text));
}

function waiting({ store }) {
  const slow = [...store.asks.values()].filter((asked) => asked.label && performance.now() - asked.since > PATIENCE);
  if (!slow.length) return null;
  const labels = [...new Set(slow.map((asked) => asked.label))].join(", ");
  const blocked = store.transport.source === "kernel" && slow.some((asked) => asked.name !== "command");
  const why = blocked && " Clicks reach Python when the running cell ends. To act now, interrupt the kernel.";
  return h(
    ".tnb-notice.tnb-busy",
    {},
    h("span.tnb-spinner"),
    h("span", {}, h("strong", {}, `Pending: ${labels}.`), why),
  );
}

function failure(view) {
  const { error } = view.state;
  const dismiss = button("Dismiss", () => view.set({ error: null }), { icon: "close", bare: true });
  return error && h(".tnb-notice.tnb-bad", { role: "alert" }, icon("warning"), h("span", {}, error), dismiss);
}
