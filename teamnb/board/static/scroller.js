// Scrolling for the conversation.
const sizeOf = (element) => `${element.scrollHeight} ${element.clientHeight}`;

// A list that follows its end until the reader scrolls up, and then keeps their place whatever is added.
export class Scroller {
  following = true;

  constructor(redraw) {
    this.redraw = redraw;
  }

  // The properties for the scrolling element, whose first child holds the rows.
  props(whenStill) {
    return {
      created: (element) => this.attach(element),
      beforePatch: (element) => this.notePlace(element),
      afterPatch: (element) => (this.keepPlace(element), whenStill(element)),
      onscroll: ({ target }) => (this.noteScroll(target), whenStill(target)),
    };
  }

  attach(element) {
    Object.assign(this, { element, following: true, top: 0 });
    // Pictures load, and the composer grows, between patches.
    this.resizing?.disconnect();
    this.resizing = new ResizeObserver(() => this.following && this.toEnd());
    [element, element.firstElementChild].forEach((each) => this.resizing.observe(each));
  }

  noteScroll(element) {
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    // A change of size can scroll it too, and that is not the reader's doing.
    const resized = this.size !== sizeOf(element);
    const following = atEnd || (this.following && (resized || element.scrollTop >= this.top));
    if (following !== this.following) this.redraw();
    Object.assign(this, { following, top: element.scrollTop });
  }

  notePlace(element) {
    this.anchor = null;
    if (element !== this.element || !element.clientHeight) return;
    if (this.following) return;
    // When Jupyter moves an output, its scroll position goes back to 0 with no event.
    if (!element.scrollTop) element.scrollTop = this.top;
    const row = [...element.querySelectorAll("[data-line]")].find((each) => each.offsetTop >= element.scrollTop);
    this.anchor = row && { row, offset: row.offsetTop };
  }

  keepPlace(element) {
    const moved = this.anchor?.row.isConnected && this.anchor.row.offsetTop - this.anchor.offset;
    if (this.following) this.toEnd();
    else if (moved) this.top = element.scrollTop += moved;
  }

  toEnd() {
    this.following = true;
    this.element.scrollTop = this.element.scrollHeight;
    Object.assign(this, { top: this.element.scrollTop, size: sizeOf(this.element) });
  }

  show(row) {
    this.following = false;
    this.element.scrollTop = row.offsetTop - 40;
    this.noteScroll(this.element);
  }
}
