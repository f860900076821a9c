// The latest runs over time, in a lane for each member. Runs that overlap share their lane's height.
import { h } from "./dom.js";
import { clock, duration, tone, words } from "./format.js";

// A quiet stretch longer than this many seconds is drawn short, so that yesterday's runs do not flatten today's.
const QUIET = 10;
const MOST_TRACKS = 8;

export function lanes(view) {
  const { store } = view;
  const runs = store.sections.runs.map(([id, member, task, state, reason, started, finished]) => {
    return { id, member, task, state, reason, started, finished: Math.max(finished ?? store.now, started) };
  });
  if (!runs.length) return h("p.tnb-lanes.tnb-faint", {}, "Runs will show here, in a lane for each member.");
  const scale = scaleOf(runs);
  const members = store.sections.members.filter((member) => runs.some((run) => run.member === member.id));
  const breaks = scale.breaks.map((at) => h("span.tnb-break", { style: { left: `${at}%` } }));
  const lane = ({ id, name }) => {
    const own = runs.filter((run) => run.member === id);
    const tracks = stack(own);
    const bars = own.map((run) => bar(view, run, scale, tracks));
    return h(
      ".tnb-lane",
      { key: id },
      h("span.tnb-clip", {}, name),
      h(".tnb-track", { class: tracks > 3 && "tnb-deep" }, breaks, bars),
    );
  };
  const summary = `${runs.length === 1 ? "1 run" : `${runs.length} runs`}, ${duration(scale.busy)}${breaks.length ? ", quiet time left out" : ""}`;
  const axis = h(
    ".tnb-axis.tnb-faint",
    {},
    h("time", {}, clock(scale.start)),
    summary,
    h("time", {}, clock(scale.end)),
  );
  return h(
    ".tnb-lanes",
    { role: "group", "aria-label": "Runs by member" },
    h(".tnb-lane-list", {}, members.map(lane)),
    axis,
  );
}

function scaleOf(runs) {
  const spans = [];
  for (const { started, finished } of [...runs].sort((a, b) => a.started - b.started)) {
    const last = spans.at(-1);
    if (last && started <= last.end + QUIET) last.end = Math.max(last.end, finished);
    else spans.push({ start: started, end: finished });
  }
  const busy = spans.reduce((sum, span) => sum + span.end - span.start, 0) || 0.001;
  const pause = busy * Math.min(0.03, 0.3 / spans.length);
  let length = -pause;
  for (const span of spans) {
    span.offset = length + pause;
    length = span.offset + span.end - span.start;
  }
  const percent = (offset) => (100 * offset) / (length || 1);
  const at = (time) => {
    const span = spans.findLast((each) => each.start <= time);
    return percent(span.offset + time - span.start);
  };
  const breaks = spans.slice(1).map((span) => percent(span.offset - pause / 2));
  return { at, busy, breaks, start: spans[0].start, end: spans.at(-1).end };
}

function stack(runs) {
  const ends = [];
  for (const run of runs) {
    const free = ends.findIndex((end) => end <= run.started);
    run.track = free < 0 ? ends.length : free;
    ends[run.track] = run.finished;
  }
  return Math.min(ends.length, MOST_TRACKS);
}

function bar(view, run, scale, tracks) {
  const left = scale.at(run.started);
  const style = {
    left: `min(${left}%, 100% - 3px)`,
    width: `${scale.at(run.finished) - left}%`,
    top: `${(100 * (run.track % tracks)) / tracks}%`,
    height: `${100 / tracks}%`,
  };
  const title = `#${run.task}: ${words(run.reason ?? run.state)}, ${duration(run.finished - run.started)}`;
  // The list below leads to the same tasks by keyboard, without hundreds of stops.
  const onclick = () => view.open({ kind: "task", task: run.task });
  return h(`button.tnb-run.tnb-${tone(run.reason === "needs_help" ? run.reason : run.state)}`, {
    key: run.id,
    style,
    title,
    "aria-label": title,
    tabindex: -1,
    onclick,
  });
}
