// One row of the conversation.
import { button, memberAvatar, prose, voice } from "./controls.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { toolCall } from "./tool-call.js";

const NOTICES = {
  room_cleared: "The room was cleared",
  room_closed: "The room was closed",
  relay_stopped: "Nobody was woken",
  pruned: "Older records were pruned",
};
const KINDS = { message, result, tool: toolCall, failure, summary, decision, notice };

export function line(view, row) {
  const props = { key: row.id, "data-line": row.id, "data-kind": row.kind, tabindex: -1 };
  return KINDS[row.kind](view, row, props, row.cut && showAll(view, row));
}

export function speech(props, picture, name, marks, ...body) {
  const head = h(".tnb-row.tnb-said-by", {}, h("strong.tnb-clip", {}, name), marks);
  return h("article.tnb-speech", props, picture, h(".tnb-said", {}, head, body));
}

function showAll(view, { id }) {
  const { store } = view;
  const key = `line ${id}`;
  // By the time it comes, another room may be open, or this one cleared.
  const replace = (lines) => store.lines.some((each) => each.id === id) && store.addLines(lines);
  const load = () => view.act("whole_line", { id }, { key, label: "Show all" }, replace);
  return button("Show all", load, { "aria-busy": store.pending(key), disabled: store.gone });
}

const when = (row) => h("time", {}, moment(row.time));

function taskLink(view, task, text) {
  return h("button.tnb-link.tnb-clip", { onclick: () => view.open({ kind: "task", task }) }, text);
}

function message(view, row, props, more) {
  const { source, to } = row;
  const addressed = !source && to.length > 0 && `${row.form === "question" ? "asks" : "to"} ${to.join(", ")}`;
  const marks = [addressed && h("span.tnb-faint.tnb-clip", {}, addressed), voice(row), when(row)];
  const quote =
    source &&
    h(
      "button.tnb-link.tnb-source",
      { title: "Go to the message that this answers", onclick: () => view.set({ sought: source.id }) },
      icon("reply"),
      h("span.tnb-clip", {}, `${source.sender}: ${source.text}`),
    );
  const files = row.attachments.map((name) => h("span.tnb-file", {}, icon("clip"), h("span.tnb-clip", {}, name)));
  const picture = memberAvatar(view.store, row.member, row.sender);
  return speech(
    props,
    picture,
    row.sender,
    marks,
    quote,
    prose(row.html),
    more,
    files.length > 0 && h(".tnb-row.tnb-wrap", {}, files),
  );
}

function result(view, row, props, more) {
  const { store } = view;
  const what = [
    h("span.tnb-good.tnb-toned.tnb-row", {}, icon("check"), "completed"),
    taskLink(view, row.task, row.subject),
  ];
  const marks = [what, voice(row), when(row)];
  return speech(props, memberAvatar(store, row.member), store.nameOf(row.member), marks, prose(row.html), more);
}

function failure(view, row, props, more) {
  const what = row.class === "work" ? "needs help" : row.retried ? "failed, and tries again" : "failed";
  const head = [
    icon("warning"),
    h("strong", {}, `${view.store.nameOf(row.member)} ${what}`),
    taskLink(view, row.task, `#${row.task}`),
    when(row),
  ];
  const trace = row.traceback && h("details", {}, h("summary", {}, "Traceback"), h("pre", {}, row.traceback));
  return h("article.tnb-aside.tnb-error.tnb-bad", props, h(".tnb-row", {}, head), h("p", {}, row.text), more, trace);
}

function summary({ store }, row, props, more) {
  const title = `${store.nameOf(row.member)}'s earlier context was summarised`;
  const body = row.html ? h("details", {}, h("summary", {}, title), prose(row.html), more) : title;
  return h("article.tnb-divider", props, h("div", {}, body));
}

function decision({ store }, row, props) {
  const what =
    row.request === "question"
      ? "question"
      : row.request === "approval" && row.tool
        ? `call to ${row.tool}`
        : row.request;
  const who = row.member === null ? "Time ran out on" : `${store.nameOf(row.member)} ${row.state}`;
  const text = `${who} ${store.nameOf(row.asker)}'s ${what}${row.text ? `: ${row.text}` : ""}`;
  return h(
    "article.tnb-aside.tnb-faint.tnb-decision",
    props,
    icon(row.state === "denied" ? "close" : "check"),
    h("span.tnb-typed", {}, text),
  );
}

function notice({ store }, row, props, more) {
  const title = NOTICES[row.of] ?? `${store.nameOf(row.member)} published: ${row.of}`;
  return h("article.tnb-divider", props, h("div", {}, h("strong", {}, title), prose(row.html), more));
}
