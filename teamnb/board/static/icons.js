import { h } from "./dom.js";

// Strokes on a grid of 16.
const PATHS = {
  back: "M10 3 5 8l5 5",
  chat: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  check: "m3 8.5 3.2 3L13 4.5",
  clip: "m12.5 7.5-4.7 4.7a2.8 2.8 0 0 1-4-4l5-5a1.9 1.9 0 0 1 2.7 2.7l-4.8 4.8a.9.9 0 0 1-1.3-1.3L9.8 5",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zm0 3v3.2l2 1.3",
  close: "m4 4 8 8m0-8-8 8",
  down: "M8 3v10m-4-4 4 4 4-4",
  pause: "M5.5 3.5v9m5-9v9",
  pencil: "m3 13 .7-3L11 2.7 13.3 5 6 12.3z",
  play: "M5 3.2v9.6L12.5 8z",
  plus: "M8 3v10M3 8h10",
  reply: "M6 4 2.5 7.5 6 11M2.5 7.5H10a3.5 3.5 0 0 1 3.5 3.5v1",
  send: "M8 13V3M4 7l4-4 4 4",
  stop: "M4 4h8v8H4z",
  tasks: "M2.5 3h3v10h-3zm4 0h3v6h-3zm4 0h3v8h-3z",
  team: "M6 3a2.3 2.3 0 1 0 0 4.6A2.3 2.3 0 0 0 6 3zM1.8 13a4.2 3.5 0 0 1 8.4 0M10.5 3.2a2.3 2.3 0 0 1 0 4.2M12 9.8a4 3.5 0 0 1 2.3 3.2",
  unfold: "m6 4 4 4-4 4",
  up: "M8 13V3M4 7l4-4 4 4",
  warning: "M8 2.5 14 13H2zm0 4V9m0 2v.2",
};

export const icon = (name) =>
  h("svg.tnb-icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));
