// One object, large, with its outline, recurrence plot, metadata and labelled neighbours.

import { ask, byId, element } from "./page.js";
import { cell, scaleBar } from "./thumbnails.js";

const NEIGHBOUR_SIDE = 104;
const BAR_PIXELS = 140;
const FACTS = {
  sample: "Sample",
  time: "Time",
  depth_m: "Depth (m)",
  esd_um: "Diameter (µm)",
  biovolume_um3: "Biovolume (µm³)",
  status: "Status",
  source: "Source",
};

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function drawPicture({ image, width, height, outline, pixelSize }) {
  const figure = byId("detail-picture");
  if (!image) return figure.replaceChildren();
  const line = drawing("polygon", { points: (outline ?? []).map(([x, y]) => `${x + 0.5},${y + 0.5}`).join(" ") });
  const showLine = () => (line.style.display = byId("show-outline").checked ? "" : "none");
  byId("show-outline").onchange = showLine;
  showLine();
  const zoom = Math.min(figure.clientWidth / width, figure.clientHeight / height) / (pixelSize ?? 1);
  figure.replaceChildren(
    drawing("svg", { viewBox: `0 0 ${width} ${height}` }, drawing("image", { href: image, width, height }), line),
    scaleBar(zoom, pixelSize !== null, BAR_PIXELS),
  );
}

export async function openDetail({ row }) {
  const object = await ask("detail", { row });
  const facts = [
    ["Label", object.label],
    ["Suggested", object.suggested && `${object.suggested} (${Math.floor(100 * object.confidence)}%)`],
    ["Pixels", object.image && `${object.width} × ${object.height}`],
    ...Object.entries(FACTS).map(([name, title]) => [title, object.facts[name]]),
    ["No outline", object.fault],
  ];
  const written = (value) => (typeof value === "number" ? value.toLocaleString("en", { maximumSignificantDigits: 4 }) : value);
  byId("detail-title").textContent = object.id;
  byId("detail-facts").replaceChildren(
    ...facts
      .filter(([, value]) => value !== null && value !== undefined)
      .flatMap(([title, value]) => [element("dt", "", title), element("dd", "", written(value))]),
  );
  byId("detail-plot").hidden = !object.plot;
  byId("detail-plot").src = object.plot ?? "data:,";
  const neighbours = object.neighbours.map((each) => cell(each, NEIGHBOUR_SIDE));
  byId("neighbours").replaceChildren(...(neighbours.length ? neighbours : [element("p", "caption", "None yet.")]));
  byId("detail").showModal();
  drawPicture(object);
}
