// What waits for a decision or an answer, as cards.
import { action, argumentList, pressLast } from "./controls.js";
import { h } from "./dom.js";
import { capital, number } from "./format.js";

export function requests(view) {
  const { cards, count } = view.store.sections.requests;
  const rest =
    count > cards.length &&
    h("p.tnb-faint", {}, `And ${number(count - cards.length)} more, which follow as these are decided.`);
  const heading = count > 1 && h("h3.tnb-faint", {}, `${number(count)} requests are waiting`);
  const props = { "aria-label": "Requests", "aria-live": "polite", afterPatch: markBelow };
  return (
    count > 0 &&
    h(
      "section.tnb-requests",
      { ...props, onscroll: ({ currentTarget }) => markBelow(currentTarget) },
      heading,
      cards.map((each) => card(view, each)),
      rest,
      h("p.tnb-below", { "aria-hidden": true }, "↓ Scroll for the rest"),
    )
  );
}

// A request's buttons come after all that it asks for, so a long one has to say that it goes on.
function markBelow(list) {
  list.toggleAttribute("data-below", list.scrollHeight - list.scrollTop - list.clientHeight > 24);
}

function card(view, request) {
  const { id, kind, tool } = request;
  const isCall = tool && request.task;
  // After its first line, a call's text has the arguments. For a plain call, that line only repeats the title.
  const text = isCall ? request.text.split("\n")[0] : request.text;
  const repeats = isCall && text.endsWith(" needs approval.");
  const titled = kind === "question" || isCall;
  return h(
    "article.tnb-request.tnb-warn",
    { key: id, "data-kind": kind },
    h(
      ".tnb-request-text",
      {},
      h(
        ".tnb-row.tnb-wrap",
        {},
        h("span.tnb-chip", {}, capital(kind)),
        titled ? title(request) : h("span.tnb-typed.tnb-gap", {}, text),
      ),
      titled && !repeats && h("p.tnb-typed", {}, text),
      (tool || request.arguments.length > 0) && argumentList(request.arguments),
    ),
    request.mine && view.may("speak") && (kind === "question" ? answering : deciding)(view, request),
  );
}

function title({ kind, asker, to, tool }) {
  const who = h("strong", {}, asker ?? "Someone");
  if (kind === "question") return h("span", {}, who, ` asks ${to}`);
  return h("span", {}, who, " wants to call ", h("code", {}, tool));
}

function deciding(view, { id: request }) {
  const why = view.field(`why ${request}`);
  return h(
    ".tnb-row.tnb-request-controls",
    {},
    h("input.tnb-gap", { ...why, placeholder: "Reason, if you deny", "aria-label": "Reason, if you deny" }),
    action(view, "Deny", "deny", { request, why: why.value }),
    action(view, "Approve", "approve", { request }, { class: "tnb-primary" }),
  );
}

function answering(view, { id: request }) {
  const text = view.field(`answer ${request}`);
  return h(
    ".tnb-row.tnb-request-controls",
    {},
    h("input.tnb-gap", { ...text, onkeydown: pressLast, placeholder: "Your answer", "aria-label": "Your answer" }),
    action(view, "Decline", "deny", { request, why: text.value }),
    action(
      view,
      "Answer",
      "answer",
      { request, text: text.value },
      { class: "tnb-primary", disabled: !text.value.trim() },
    ),
  );
}
