// The views, and what the keys and buttons do. Nothing is shown as done until the server has saved it.

import { ClassList } from "./classes.js";
import { openDetail } from "./detail.js";
import { Grid } from "./grid.js";
import { ask, byId, counted, element, recall, remember, say, spell } from "./page.js";
import { picture } from "./thumbnails.js";

const PAGE_SIZE = 200;
const EXAMPLE_SIDE = 68;
const POLL_MILLISECONDS = 700;
const BRIGHT = 4; // what the key sets the brightness to

let view = recall("view", null);
let status = null;
let total = 0;
let naming = null; // what the user has confirmed, while they type its name
let queue = Promise.resolve();
let waiting = 0;
const undoable = recall("undoable", []); // each with the server's action, and the objects that were rejected
const grid = new Grid(drawButtons, (object) => act(() => openDetail(object)));
const classList = new ClassList(chooseClass);

/** Do the user's actions one after another, however fast they come. */
function act(action) {
  waiting += 1;
  document.body.classList.add("busy");
  queue = queue
    .then(action)
    .catch(async (error) => {
      if (error.isConflict) await show(view).catch(() => show({ kind: "groups" }));
      throw error;
    })
    .catch((error) => say(`${error.message[0].toUpperCase()}${error.message.slice(1)}.`, true))
    .finally(() => document.body.classList.toggle("busy", --waiting > 0));
}

// Views

function filters() {
  const depth = (id) => (byId(id).value === "" ? null : Number(byId(id).value));
  return {
    sort: byId("sort").value,
    reverse: byId("reverse").checked,
    sample: byId("sample").value,
    min_depth: depth("min-depth"),
    max_depth: depth("max-depth"),
    unsure: byId("unsure").checked,
    novel: byId("novel").checked,
  };
}

async function show(wanted) {
  const answer = await ask("show", { ...wanted, ...filters(), without: rejectedFrom(wanted.name) });
  naming = null;
  view = { ...wanted, page: answer.page ?? 0 };
  total = answer.total ?? answer.groups.length;
  remember("view", view);
  classList.current = view.kind === "class" ? view.name : null;
  takeStatus(answer.status);
  drawHeading(answer);
  grid.show(answer.objects ?? [], view.name);
  if (answer.groups) drawGroups(answer);
  byId("empty").hidden = total > 0;
  byId("empty").textContent = whyEmpty();
}

function whyEmpty() {
  if (status.unlabelled === 0 && !view.confirmed) return "Every object has a label.";
  if (view.kind === "groups" && (status.work || status.fault)) return status.work ?? status.fault;
  if (view.kind === "class" && !view.confirmed) return "Nothing here is suggested. Press M for more like this class, or L to learn.";
  return "There are no objects here, or none that pass the filters.";
}

function drawHeading({ check }) {
  const titles = {
    groups: "Groups of look-alikes",
    group: view.name ?? "A group of look-alikes",
    class: view.name,
    similar: `More like ${view.name ?? "these"}`,
    random: "Random sample",
    rest: "All unlabelled",
  };
  byId("title").textContent = titles[view.kind];
  byId("subtitle").textContent = view.kind === "groups" ? "Open one, and name it." : counted(total, "object");
  if (check?.[0]) {
    const [checked, right] = check;
    byId("subtitle").textContent = `${spell(right)} of the ${spell(checked)} checked were predicted rightly (${Math.round((100 * right) / checked)}%).`;
  }
  byId("tabs").hidden = byId("rename").hidden = view.kind !== "class";
  byId("sorting").hidden = byId("reversing").hidden = ["groups", "random"].includes(view.kind);
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.dataset.confirmed === String(Boolean(view.confirmed));
  for (const link of byId("views").children) link.ariaCurrent = link.dataset.kind === view.kind;
  const pages = Math.ceil(total / PAGE_SIZE);
  byId("pager").hidden = pages < 2;
  byId("page-number").textContent = `Page ${spell(view.page + 1)} of ${spell(pages)}`;
}

function drawGroups({ groups, grouping }) {
  const cards = groups.map(({ group, total: size, objects }) => {
    const examples = element("div", "examples", ...objects.map((each) => picture(each, EXAMPLE_SIDE, null, false)));
    const card = element("button", "group", counted(size, "object"), examples);
    card.addEventListener("click", () => act(() => show({ kind: "group", group, grouping })));
    return card;
  });
  byId("grid").className = "groups";
  byId("grid").replaceChildren(...cards);
}

function takeStatus(newer) {
  status = newer;
  classList.update(status.classes);
  const all = status.labelled + status.unlabelled;
  byId("progress").value = status.labelled / Math.max(all, 1);
  byId("progress-text").textContent = `${spell(status.labelled)} of ${spell(all)} labelled`;
  byId("work").textContent = status.work ?? "";
  byId("notice").textContent = status.notice ?? "";
  byId("undo").disabled = undoable.length === 0;
}

/** The class that confirming gives an object: that of the view, or else its own suggestion. */
function classFor(object) {
  const name = view.name ?? (["random", "rest"].includes(view.kind) ? object.suggested : null);
  return rejectedFrom(name).includes(object.row) ? null : name;
}

/** The objects that were left selected when others were confirmed as this class. */
function rejectedFrom(name) {
  return undoable.flatMap(({ rejected }) => rejected.filter(([, from]) => from === name).map(([row]) => row));
}

function drawButtons() {
  const named = grid.rest.filter(classFor);
  const text = named.length
    ? `Confirm ${spell(named.length)} as ${view.name ?? "suggested"}`
    : `Name ${spell(grid.rest.length)} unselected`;
  byId("confirm").replaceChildren(`${text} `, element("kbd", "", "Enter"));
  byId("confirm").hidden = grid.rest.length === 0;
  byId("more").hidden = grid.selected.size === 0 && !view?.name;
}

// Actions

function keepForUndo(action, rejected = []) {
  undoable.push({ action, rejected });
  remember("undoable", undoable);
}

/** Save objects' classes. `others` are those that the user has said are not of the class they were offered for. */
async function label(objects, names, others = []) {
  const rows = objects.map((object) => object.row);
  const answer = rows.length ? await ask("label", { rows, names, shown: objects.map((object) => object.label) }) : {};
  objects.forEach((object, at) => (object.label = answer.labels[at]));
  keepForUndo(answer.action, others.map((object) => [object.row, classFor(object) ?? answer.labels?.[0]]));
  takeStatus(answer.status ?? status);
  const classes = [...new Set(answer.labels)];
  const as = classes.length === 1 ? ` as ${classes[0] ?? "unlabelled"}` : "";
  say(rows.length ? `Saved ${counted(rows.length, "object")}${as}.` : `Set ${counted(others.length, "object")} aside.`);
}

function moveSelection(name) {
  const objects = grid.take();
  if (!objects.length) return;
  act(async () => {
    await label(objects, objects.map(() => name));
    if (view.kind !== "groups") grid.draw();
  });
}

function chooseClass(name) {
  const confirmed = naming;
  naming = null;
  if (name === null) return;
  if (confirmed) {
    act(async () => {
      await label(confirmed.rest, confirmed.rest.map(() => name), confirmed.others);
      await show(["group", "similar"].includes(view.kind) ? { ...view, name: confirmed.rest[0].label } : view);
    });
  } else if (grid.selected.size) {
    moveSelection(name);
  } else {
    act(async () => {
      const suggested = status.classes.find((each) => each.name === name)?.suggested;
      if (suggested === undefined) return say("Select the objects of the new class first.", true);
      await show({ kind: "class", name, confirmed: suggested === 0 });
    });
  }
}

function confirmTheRest() {
  if (view.kind === "groups" || view.confirmed) return;
  const { objects, rest, selection: others } = grid;
  const named = rest.filter(classFor);
  if (rest.length && !named.length) {
    naming = { rest, others };
    say(`Type a name for the ${counted(rest.length, "object")} in view that you have not selected.`);
    return byId("class-search").focus();
  }
  act(async () => {
    // An earlier action may have brought another page since, which nobody has looked at.
    if (grid.objects !== objects) return;
    if (named.length || others.length) await label(named, named.map(classFor), others);
    await show(view);
  });
}

async function showMore() {
  const like = grid.selection.map((object) => object.row);
  if (like.length) await show({ kind: "similar", like });
  else if (view.name) await show({ kind: "similar", name: view.name });
}

async function learn() {
  say("Learning from your labels…");
  takeStatus((await ask("learn")).status);
  say("Classes are suggested for the rest. Open each, and confirm or correct them.");
  await show(view.kind === "class" || view.kind === "random" ? { ...view, confirmed: false, page: 0 } : firstView());
}

async function undo() {
  if (!undoable.length) return;
  const { action } = undoable.at(-1);
  try {
    if (action) await ask("undo", { action });
    undoable.pop();
  } catch (error) {
    if (error.isConflict) undoable.pop();
    throw error;
  } finally {
    remember("undoable", undoable);
  }
  await show(view);
  say("Undone.");
}

function startRenaming() {
  byId("rename-title").textContent = `Rename ${view.name}`;
  byId("class-names").replaceChildren(...status.classes.map(({ name }) => new Option(name)));
  byId("new-name").value = "";
  byId("renaming").showModal();
}

async function rename(name) {
  const answer = await ask("rename", { old: view.name, new: name });
  keepForUndo(answer.action);
  await show({ ...view, name: answer.name });
  say(`Saved as ${answer.name}.`);
}

const turnPage = (step) => view.kind !== "groups" && show({ ...view, page: Math.max(view.page + step, 0) });

function redraw() {
  const exponent = 0.8 ** Number(byId("brightness").value);
  for (const channel of document.querySelectorAll("#gamma [type=gamma]")) channel.setAttribute("exponent", exponent);
  document.body.classList.toggle("brightened", exponent !== 1);
  if (view.kind !== "groups") grid.draw();
}

// Keys and buttons

// These take note of the selection as the key goes down. The other commands wait their turn.
const AT_ONCE = {
  enter: confirmTheRest,
  delete: () => moveSelection(null),
  backspace: () => moveSelection(null),
  escape: () => grid.select([]),
  a: () => grid.selectSeen(),
  "/": () => byId("class-search").focus(),
};

const COMMANDS = {
  m: showMore,
  l: learn,
  z: undo,
  g: () => show({ kind: "groups" }),
  " ": () => grid.hovered && openDetail(grid.hovered),
  arrowleft: () => turnPage(-1),
  arrowright: () => turnPage(1),
  s: () => byId("shared-scale").click(),
  b: () => {
    byId("brightness").value = byId("brightness").value === "0" ? BRIGHT : 0;
    redraw();
  },
  "?": () => byId("help").showModal(),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const isTyping = event.target.matches("input:not([type=checkbox], [type=range]), select");
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "a"].includes(key));
  if (isTyping || isBrowsers || document.querySelector("dialog[open]")) return;
  const name = classList.withKey(key);
  if (!name && !AT_ONCE[key] && !COMMANDS[key]) return;
  event.preventDefault();
  if (event.repeat && !key.startsWith("arrow")) return; // A key that is held down would confirm page after page.
  if (name) chooseClass(name);
  else if (AT_ONCE[key]) AT_ONCE[key]();
  else act(COMMANDS[key]);
}

function connect() {
  const onClick = (id, action) => byId(id).addEventListener("click", () => act(action));
  addEventListener("keydown", onKey);
  const listSamples = async () => {
    const { samples } = await ask("samples");
    byId("samples").replaceChildren(...samples.map((name) => new Option(name)));
  };
  byId("sample").addEventListener("focus", () => act(listSamples), { once: true });
  addEventListener("hashchange", () => location.reload());
  byId("confirm").addEventListener("click", (event) => event.detail < 2 && confirmTheRest());
  onClick("more", showMore);
  onClick("learn", learn);
  onClick("undo", undo);
  onClick("rename", startRenaming);
  onClick("help-button", COMMANDS["?"]);
  onClick("previous", () => turnPage(-1));
  onClick("next", () => turnPage(1));
  byId("renaming").addEventListener("submit", () => act(() => rename(byId("new-name").value)));
  byId("scroller").addEventListener("pointerdown", () => (naming = null));
  for (const link of byId("views").children) {
    link.addEventListener("click", () => act(() => show({ kind: link.dataset.kind })));
  }
  for (const tab of byId("tabs").children) {
    tab.addEventListener("click", () => act(() => show({ ...view, page: 0, confirmed: tab.dataset.confirmed === "true" })));
  }
  for (const id of ["sort", "reverse", "sample", "min-depth", "max-depth", "unsure", "novel"]) {
    byId(id).addEventListener("change", (event) => {
      event.target.blur();
      act(() => show({ ...view, page: 0 }));
    });
  }
  for (const id of ["shared-scale", "cell-size", "brightness"]) byId(id).addEventListener("input", redraw);
}

function firstView() {
  const [most] = status.classes.toSorted((first, second) => second.suggested - first.suggested);
  return most?.suggested ? { kind: "class", name: most.name } : { kind: "groups" };
}

/** Follow the work in the background, and fill the first view once there is something for it. */
async function followWork() {
  while (status.work) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    takeStatus(await ask("status"));
    if (view.kind === "groups" && (total === 0 || !status.work)) act(() => view.kind === "groups" && show(firstView()));
  }
  if (status.fault) say(status.fault, true);
}

act(async () => {
  const about = await ask("about");
  document.title = `${about.table} – gpurqa review`;
  byId("table-name").textContent = about.table;
  byId("depths").hidden = !about.hasDepths;
  takeStatus(await ask("status"));
  connect();
  await show(view ?? firstView()).catch(() => show(firstView()));
  say(`Labels are saved in ${about.file}`);
  followWork().catch(() => {});
});
