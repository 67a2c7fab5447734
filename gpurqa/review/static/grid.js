// The page of objects: drawing it, selecting in it, and knowing which of them the user has had in view.

import { byId } from "./page.js";
import { cell, scaleBar, sharedScale } from "./thumbnails.js";

const DRAG_PIXELS = 5;
const SEEN_SHARE = 0.7;

export class Grid {
  objects = [];
  selected = new Set();
  hovered = null;
  #seen = new Set();
  #moved = new Set(); // on this page, or on their way to the server
  #cells = new Map();
  #anchor = null;
  #viewedClass = null;

  constructor(onChange, onOpen) {
    this.onChange = onChange;
    this.onOpen = onOpen;
    byId("scroller").addEventListener("pointerdown", (event) => this.#press(event));
    byId("scroller").addEventListener("scroll", () => this.#look());
    addEventListener("resize", () => this.#look());
  }

  get selection() {
    return this.objects.filter((object) => this.selected.has(object));
  }

  /** The objects that one key may confirm: those that have been in view, and are neither selected nor labelled. */
  get rest() {
    return this.objects.filter((object) => this.#seen.has(object) && !this.selected.has(object) && !this.#moved.has(object) && !object.label);
  }

  show(objects, viewedClass) {
    this.objects = objects;
    this.#viewedClass = viewedClass;
    this.hovered = this.#anchor = null;
    for (const set of [this.selected, this.#seen, this.#moved]) set.clear();
    byId("scroller").scrollTop = 0;
    this.draw();
  }

  draw() {
    const side = Number(byId("cell-size").value);
    const shared = byId("shared-scale").checked ? sharedScale(this.objects, side) : null;
    this.#cells = new Map(this.objects.map((object) => [object, this.#cell(object, side, shared)]));
    byId("grid").className = "";
    byId("grid").style.setProperty("--cell", `${side}px`);
    byId("grid").replaceChildren(...this.#cells.values());
    byId("shared-bar").replaceChildren(shared ? scaleBar(shared.zoom, shared.hasMicrometres, side) : "");
    this.#look();
    this.select(this.selection);
  }

  /** Hand over the selection for moving, so that the user can go on selecting while it is saved. */
  take() {
    const objects = this.selection;
    for (const object of objects) this.#moved.add(object);
    this.select([]);
    return objects;
  }

  select(objects) {
    this.selected = new Set(objects);
    for (const [object, made] of this.#cells) made.ariaSelected = this.selected.has(object);
    this.onChange();
  }

  selectSeen() {
    this.select(this.objects.filter((object) => this.#seen.has(object) && !this.#moved.has(object)));
  }

  #cell(object, side, shared) {
    const made = cell(object, side, shared, this.#viewedClass);
    made.role = "option";
    made.classList.toggle("moved", this.#moved.has(object) && object.label !== null);
    made.addEventListener("pointerenter", () => (this.hovered = object));
    made.addEventListener("contextmenu", (event) => {
      event.preventDefault();
      this.onOpen(object);
    });
    return made;
  }

  #look() {
    const frame = byId("scroller").getBoundingClientRect();
    for (const [object, made] of this.#cells) {
      const box = made.getBoundingClientRect();
      const visible = Math.min(box.bottom, frame.bottom) - Math.max(box.top, frame.top);
      if (object.image && visible >= SEEN_SHARE * box.height) this.#seen.add(object);
    }
    this.onChange();
  }

  /** A press becomes a drag once the pointer has moved a little, and otherwise a click. */
  #press(down) {
    const scroller = byId("scroller");
    if (down.button !== 0 || !this.objects.length || down.offsetX > scroller.clientWidth) return;
    const within = (event) => {
      const frame = scroller.getBoundingClientRect();
      return [event.clientX - frame.left, event.clientY - frame.top + scroller.scrollTop];
    };
    const [startX, startY] = within(down);
    const before = this.selection;
    const band = byId("band");
    const listening = new AbortController();
    const drag = (event) => {
      const [x, y] = within(event);
      if (band.hidden && Math.hypot(x - startX, y - startY) < DRAG_PIXELS) return;
      band.hidden = false;
      band.style.left = `${Math.min(x, startX)}px`;
      band.style.top = `${Math.min(y, startY)}px`;
      band.style.width = `${Math.abs(x - startX)}px`;
      band.style.height = `${Math.abs(y - startY)}px`;
      this.select([...before, ...this.#touching(band.getBoundingClientRect())]);
    };
    const release = () => {
      listening.abort();
      if (band.hidden) this.#click(down);
      band.hidden = true;
    };
    addEventListener("pointermove", drag, { signal: listening.signal });
    addEventListener("pointerup", release, { signal: listening.signal });
  }

  #touching(area) {
    return this.objects.filter((object) => {
      const box = this.#cells.get(object).getBoundingClientRect();
      return box.left < area.right && area.left < box.right && box.top < area.bottom && area.top < box.bottom;
    });
  }

  #click(event) {
    const at = this.objects.findIndex((object) => this.#cells.get(object).contains(event.target));
    const clicked = this.objects[at];
    if (!clicked) return;
    if (event.shiftKey && this.#anchor !== null) {
      const range = this.objects.slice(Math.min(at, this.#anchor), Math.max(at, this.#anchor) + 1);
      this.select([...this.selection, ...range]);
    } else if (this.selected.has(clicked)) {
      this.select(this.selection.filter((object) => object !== clicked));
    } else {
      this.select([...this.selection, clicked]);
    }
    this.#anchor = at;
  }
}
