// The events that the browser holds, oldest first. Older ones are asked for when they are wanted.
const MOST = 250_000;

export function parseEvents(text) {
  return JSON.parse(text).map(([id, time, kind, member, cause, task, subject, data]) => {
    return { id, time, kind, member, cause, task, subject, data, found: null };
  });
}

export class Ledger {
  constructor(older) {
    this.events = [];
    this.older = Boolean(older);
  }

  append(text) {
    const last = this.events.at(-1)?.id ?? 0;
    for (const event of parseEvents(text)) if (event.id > last) this.events.push(event);
    if (this.events.length > MOST) Object.assign(this, { events: this.events.slice(-MOST * 0.8), older: true });
  }

  prepend({ events, older_events: older }) {
    const first = this.events[0]?.id ?? Infinity;
    this.events = parseEvents(events)
      .filter((event) => event.id < first)
      .concat(this.events);
    this.older = older;
  }

  get full() {
    return this.events.length >= MOST * 0.9;
  }
}
