// Objects as pictures with scale bars.

import { element } from "./page.js";

const MAX_ENLARGEMENT = 4;
const SHARE_THAT_FITS = 0.9; // At one scale, the largest tenth are shrunk, and get bars of their own.

/** An object's longer side in µm, or in pixels where their size is unknown. */
const extent = (object) => Math.max(object.width, object.height) * (object.pixelSize ?? 1);

/** Draw a bar of a round length, at so many screen pixels to a µm or to an image's pixel. */
export function scaleBar(zoom, hasMicrometres, longest) {
  const power = 10 ** Math.floor(Math.log10(longest / zoom));
  const length = power * [5, 2, 1].find((digit) => digit * power * zoom <= longest * 1.0001);
  const bar = element("i", "");
  bar.style.width = `${length * zoom}px`;
  const [number, unit] = !hasMicrometres ? [length, "px"] : length >= 1000 ? [length / 1000, "mm"] : [length, "µm"];
  return element("div", "scale", `${Number(number.toPrecision(1))} ${unit}`, bar);
}

/** Choose one scale for some objects, or none if only some have a pixel size. */
export function sharedScale(objects, side) {
  const shown = objects.filter((object) => object.image);
  const units = new Set(shown.map((object) => object.pixelSize !== null));
  if (units.size !== 1) return null;
  const extents = shown.map(extent).sort((first, second) => first - second);
  const fitting = extents[Math.floor(SHARE_THAT_FITS * (extents.length - 1))];
  return { zoom: side / fitting, hasMicrometres: units.has(true) };
}

/** Draw an object in a square, which it fills unless there is a shared scale. */
export function picture(object, side, shared = null, hasBar = true) {
  if (!object.image) return element("div", "picture", element("span", "fault", object.fault));
  const pixelSize = object.pixelSize ?? 1;
  const filling = side / extent(object);
  const zoom = Math.min(filling, shared?.zoom ?? MAX_ENLARGEMENT / pixelSize);
  const image = Object.assign(new Image(), { src: object.image, alt: object.id });
  image.style.width = `${object.width * pixelSize * zoom}px`;
  image.style.height = `${object.height * pixelSize * zoom}px`;
  const bars = hasBar && zoom !== shared?.zoom ? [scaleBar(zoom, object.pixelSize !== null, side / 2.5)] : [];
  const ground = element("div", "ground", image);
  ground.style.background = object.background;
  return element("div", "picture", ground, ...bars);
}

/** Draw an object with its class below it. The view's own class is not repeated. */
export function cell(object, side, shared = null, viewedClass = null) {
  const suggestion = object.suggested && object.suggested !== viewedClass ? `${object.suggested}?` : "";
  const confidence = object.label || !object.suggested ? "" : `${Math.floor(100 * object.confidence)}%`;
  const name = element("span", "", object.label ?? (suggestion || (object.novel ? "novel" : "")));
  const tag = element("div", "tag", name, element("span", "", confidence));
  const made = element("div", object.label ? "cell labelled" : "cell", picture(object, side, shared), tag);
  made.title = [object.id, object.label ?? suggestion].filter(Boolean).join("\n");
  made.dataset.id = object.id;
  return made;
}
