// Numbers, times and names as people read them.
const TIME = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => WHOLE.format(value);
export const compact = (value) => (value < 10_000 ? number(value) : SHORT.format(value));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const words = (name) => String(name).replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const dollars = (value) => `$${value.toFixed(value && value < 0.1 ? 4 : 2)}`;
export const clock = (seconds) => TIME.format(seconds * 1000);

export function moment(seconds) {
  const today = new Date(seconds * 1000).toDateString() === new Date().toDateString();
  return today ? clock(seconds) : `${DAY.format(seconds * 1000)}, ${clock(seconds)}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : elapsed(seconds);
}

export function elapsed(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return count(Math.floor(whole / 86400), "day");
}

export function bytes(size) {
  if (size < 1024) return `${size} B`;
  return size < 2 ** 20 ? `${Math.round(size / 1024)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`;
}

const TONES = {
  good: ["completed", "approved", "answered", "achieved"],
  busy: ["running", "working", "in_progress"],
  warn: ["needs_help", "asking", "interrupted", "blocked", "paused", "suspended", "refining", "pending"],
  bad: ["failed", "denied", "rejected"],
};

export const tone = (state) => Object.keys(TONES).find((each) => TONES[each].includes(state)) ?? "plain";

export const WAITS = {
  prerequisites: "Waits for earlier tasks",
  request: "Waits for a decision",
  tasks: "Waits for its team",
  code: "Waits for its cell to be run",
  gap: "Waits between messages",
  retry: "Waits to try again",
  turn: "Queued",
};
