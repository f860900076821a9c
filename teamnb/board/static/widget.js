// The board as a Jupyter widget. The views of one widget share a store.
import { mount } from "./app.js";
import { Store } from "./store.js";

const PIECE = 2 ** 20;
// Re-running a cell takes a view away and may put another in its place.
const GRACE = 3000;

export default function widget() {
  let store, hiding;
  let views = 0;

  function initialize({ model }) {
    const send = (message) => model.send(message);
    store = new Store({
      source: "kernel",
      missed: () => send({ kind: "missed" }),
      async ask(request, files) {
        for (const [file, content] of files.entries()) {
          for (let at = 0; at < content.size; at += PIECE) {
            const piece = await content.slice(at, at + PIECE).arrayBuffer();
            model.send({ kind: "piece", ask: request.ask, file }, undefined, [piece]);
          }
        }
        send({ kind: "ask", ...request });
      },
    });
    store.paint(model.get("_picture"));
    model.on("change:_picture", () => store.receive(model.get("_picture")));
    model.on("msg:custom", (message) => {
      if (!message.resting) store.receive(message);
      else if (views) send({ kind: "shown" });
    });
  }

  function render({ model, el }) {
    views += 1;
    clearTimeout(hiding);
    store.expectWord();
    model.send({ kind: "shown" });
    const style = document.createElement("style");
    style.textContent = `.tnb-copy-${model.get("_token")}, .jp-OutputArea-child:has(.tnb-copy-${model.get("_token")})`;
    style.textContent += "{ display: none }";
    el.classList.add("tnb-host");
    el.append(style);
    const unmount = mount(el, store);
    return () => {
      unmount();
      style.remove();
      views -= 1;
      if (!views) hiding = setTimeout(() => model.send({ kind: "hidden" }), GRACE);
    };
  }

  return { initialize, render };
}
