// The board as a Jupyter widget. The views of one widget share a store.
import { mount } from "./app.js";
import { Store } from "./store.js";

const PIECE = 2 ** 20;
// Re-running a cell takes a view away and may put another in its place.
const GRACE = 3000;

// The comm goes with its kernel, and then there is nobody left to tell.
function tell(model, kind) {
  try {
    model.send({ kind });
  } catch {}
}

export default function widget() {
  let store, hiding;
  let views = 0;

  function initialize({ model }) {
    store = new Store({
      source: "kernel",
      missed: () => tell(model, "missed"),
      async ask(request, files) {
        for (const [file, content] of files.entries()) {
          for (let at = 0; at < content.size; at += PIECE) {
            const piece = await content.slice(at, at + PIECE).arrayBuffer();
            model.send({ kind: "piece", ask: request.ask, file }, undefined, [piece]);
          }
        }
        model.send({ kind: "ask", ...request });
      },
    });
    store.paint(model.get("_picture"));
    model.on("change:_picture", () => store.receive(model.get("_picture")));
    model.on("msg:custom", (message) => {
      if (!message.resting) store.receive(message);
      else if (views) tell(model, "shown");
    });
  }

  function render({ model, el }) {
    views += 1;
    clearTimeout(hiding);
    store.expectWord();
    tell(model, "shown");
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
      if (!views) hiding = setTimeout(() => tell(model, "hidden"), GRACE);
    };
  }

  return { initialize, render };
}
