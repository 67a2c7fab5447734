// The list of classes, with its counts, its keys and its search.

import { byId, element, recall, remember, spell } from "./page.js";

const KEYS = [..."1234567890qwertyuiop"];
const fold = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

export class ClassList {
  classes = [];
  current = null;
  #keys = new Map(recall("keys", [])); // A class keeps its key for as long as it exists.
  #offered = [];
  #chosen = 0;

  constructor(onChoose) {
    this.onChoose = onChoose;
    const search = byId("class-search");
    search.addEventListener("input", () => {
      this.#chosen = 0;
      this.draw();
    });
    search.addEventListener("keydown", (event) => this.#key(event));
  }

  withKey(key) {
    return this.#keys.get(key);
  }

  update(classes) {
    this.classes = classes.toSorted((first, second) => first.name.localeCompare(second.name));
    const names = new Set(classes.map((each) => each.name));
    this.#keys = new Map([...this.#keys].filter(([, name]) => names.has(name)));
    const total = (each) => each.confirmed + each.suggested;
    for (const { name } of classes.toSorted((first, second) => total(second) - total(first))) {
      const free = KEYS.find((key) => !this.#keys.has(key));
      if (free && ![...this.#keys.values()].includes(name)) this.#keys.set(free, name);
    }
    remember("keys", [...this.#keys]);
    this.draw();
  }

  draw() {
    const typed = byId("class-search").value.trim();
    const found = this.classes.filter((each) => fold(each.name).includes(fold(typed)));
    const exact = found.filter((each) => fold(each.name) === fold(typed));
    // What was typed comes first, so that Enter never picks a longer name unasked.
    const first = exact.length || !typed ? exact : [{ name: typed, isNew: true }];
    this.#offered = [...first, ...found.filter((each) => !exact.includes(each))];
    byId("classes").replaceChildren(...this.#offered.map((each, at) => this.#item(each, typed && at === this.#chosen)));
  }

  #item({ name, confirmed, suggested, isNew }, isChosen) {
    const key = [...this.#keys].find(([, each]) => each === name)?.[0] ?? "";
    const counts = (isNew ? ["", "new"] : [spell(confirmed), spell(suggested)]).map((text) => element("span", "count", text));
    const item = element("li", isChosen ? "chosen" : "", element("kbd", "", key), element("span", "name", name), ...counts);
    item.title = name;
    item.ariaCurrent = name === this.current;
    item.addEventListener("click", () => this.#choose(name));
    return item;
  }

  #key(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      this.#chosen = Math.max(0, Math.min(this.#offered.length - 1, this.#chosen + step));
      this.draw();
    } else if (event.key === "Enter" && event.target.value.trim()) {
      this.#choose(this.#offered[this.#chosen].name);
    } else if (event.key === "Escape") {
      this.#choose(null);
    }
  }

  #choose(name) {
    byId("class-search").value = "";
    byId("class-search").blur();
    this.draw();
    this.onChoose(name);
  }
}
