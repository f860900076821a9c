// What the browser holds of a room or a hub, kept up by numbered messages, and the requests that await an answer.
import { Ledger } from "./ledger.js";

const SILENCE = 7000;
const RECENT = 50;
const KEPT_LINES = 200;

export class Store {
  constructor(transport) {
    this.transport = transport;
    this.listeners = new Set();
    this.views = new Set();
    this.asks = new Map();
    this.recent = [];
    this.skew = 0;
    this.expectWord();
  }

  // The clock stops with the board, or work would seem to go on.
  get now() {
    return this.gone && this.spoke ? this.spoke : Date.now() / 1000 + this.skew;
  }

  get gone() {
    return Boolean(this.ended) || performance.now() - this.heard > SILENCE;
  }

  expectWord() {
    this.heard = performance.now();
  }

  // Whatever was said last, there is now no answer at all.
  lose() {
    Object.assign(this, { heard: -Infinity, ended: null });
    this.changed();
  }

  changed() {
    this.listeners.forEach((listener) => listener());
  }

  receive(message) {
    this.expectWord();
    Object.assign(this, { ended: message.ended, away: message.away });
    if (message.now) Object.assign(this, { spoke: message.now, skew: message.now - Date.now() / 1000 });
    if (message.ask) this.settle(message);
    else if (message.setup) this.repaint(message);
    else if (message.number) this.advance(message);
    else if (message.after) this.confirm(message.after);
    this.changed();
  }

  paint(picture) {
    Object.assign(this, { setup: picture.setup, room: picture.room, number: picture.number, behind: false });
    Object.assign(this, { sections: {}, lines: [], streams: [], ledger: new Ledger(picture.older_events) });
    this.take(picture);
  }

  // A picture travels as a trait, so it can be overtaken by the messages that follow it.
  repaint(picture) {
    const later = this.recent.filter((message) => message.number > picture.number);
    this.recent = [];
    this.paint(picture);
    later.forEach((message) => this.advance(message));
  }

  advance(message) {
    this.recent = [...this.recent.slice(-RECENT), message];
    if (message.number === this.number + 1) this.number = message.number;
    else this.fallBehind();
    if (message.room === this.room) this.take(message);
  }

  confirm(number) {
    if (number > this.number) this.fallBehind();
  }

  fallBehind() {
    if (this.behind) return;
    this.behind = true;
    setTimeout(() => this.behind && this.transport.missed(), 100);
  }

  take({ sections, events, lines, streams }) {
    Object.assign(this.sections, sections);
    if (sections?.members) this.members = new Map(sections.members.map((member) => [member.id, member]));
    if (events) this.ledger.append(events);
    if (lines) this.addLines(lines);
    if (lines) this.forgetOldLines();
    if (streams) this.streams = streams;
  }

  addLines(lines) {
    const byId = new Map(this.lines.map((line) => [line.id, line]));
    for (const line of lines) byId.set(line.id, { ...line, gap: byId.has(line.id) ? byId.get(line.id).gap : line.gap });
    this.lines = [...byId.values()].sort((a, b) => a.id - b.id);
  }

  // They are asked for again by a reader who scrolls up.
  forgetOldLines() {
    if (this.lines.length < 1.5 * KEPT_LINES || [...this.views].some((view) => view.readsOldLines)) return;
    this.lines = this.lines.slice(-KEPT_LINES);
    this.lines[0].gap = true;
  }

  nameOf(member) {
    return this.members?.get(member)?.name ?? (member == null ? "" : "another room");
  }

  // Resolves to Python's answer. `key` ties the request to its button, and `label` names it while it is pending.
  ask(name, args = {}, { key = name, label, files = [], text } = {}) {
    const ask = Math.random().toString(36).slice(2);
    return new Promise((resolve, reject) => {
      this.asks.set(ask, { ask, name, key, label, text, files, since: performance.now(), resolve, reject });
      const sending = this.transport.ask({ ask, name, room: this.room, arguments: args }, files);
      // A failure to send is no word from Python.
      sending.catch((error) => (this.settle({ ask, error: error.message }), this.changed()));
      this.changed();
    });
  }

  settle({ ask, value, error }) {
    const asked = this.asks.get(ask);
    this.asks.delete(ask);
    if (error) asked?.reject(new Error(error));
    else asked?.resolve(value);
  }

  pending(key) {
    return [...this.asks.values()].some((asked) => asked.key === key);
  }
}
