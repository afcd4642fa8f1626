// Arrays on screen: a grid of numbers if there is room, and otherwise a heat map.

import { html } from "../../web/dom.js";
import {
  arrayOf,
  formatIndex,
  formatNumber,
  formatShape,
  onLane,
  sizeOf,
  toNumber,
} from "../../web/numbers.js";
import { mathName, maths } from "./maths.js";

const MOST_NUMBERED_COLUMNS = 6;
const MOST_NUMBERED_ROWS = 8;

// A titled array, or scalar, or one of those per replica. `onPoint` hears of the cell pointed at.
export function card(doc, title, reference, { tone = "value", onPoint } = {}) {
  const array = arrayOf(doc, onLane(reference, 0));
  const shape = array && html("span.shape", {}, formatShape(array.shape));
  const body = reference.lanes
    ? reference.lanes.map((part, lane) =>
        html("div.replica", {}, html("span.shape", {}, `replica ${lane}`), numbersOf(doc, part)),
      )
    : numbersOf(doc, reference, onPoint);
  return html(`figure.card.${tone}`, {}, html("figcaption", {}, title, shape), body);
}

export function termCard(doc, term) {
  const title = maths(mathName(term.name, term.accent));
  return card(doc, title, term.reference, { tone: term.tone });
}

function numbersOf(doc, reference, onPoint) {
  const array = arrayOf(doc, reference);
  if (array) return array.data ? grid(array, onPoint) : heatMap(array);
  return grid({ shape: [], data: [reference] }, onPoint);
}

export function grid({ shape, data }, onPoint, isNumbered) {
  if (!data.length) return html("div.shape", {}, "no elements");
  const columns = shape.length === 1 && data.length > 24 ? 20 : (shape.at(-1) ?? 1);
  isNumbered ??= columns <= MOST_NUMBERED_COLUMNS && data.length / columns <= MOST_NUMBERED_ROWS;
  const sizes = data.map((x) => Math.abs(toNumber(x))).filter(Number.isFinite);
  const largest = Math.max(...sizes) || 1;
  const slab = shape.length > 2 ? columns * shape.at(-2) : Infinity;
  const cells = data.map((x, i) => {
    const title = `${formatIndex(shape, i)} ${formatNumber(x)}`.trim();
    const text = isNumbered ? formatNumber(x, shape.length ? 4 : 5) : null;
    const cell = html("span.cell", { title, "aria-label": title }, text);
    shade(cell, toNumber(x) / largest);
    cell.classList.toggle("new-slab", i >= slab && i % slab < columns);
    if (onPoint) {
      cell.tabIndex = 0;
      for (const event of ["pointerenter", "focus"]) cell.addEventListener(event, () => onPoint(i));
    }
    return cell;
  });
  const style = `grid-template-columns: repeat(${columns}, auto)`;
  return html(`div.grid.${isNumbered ? "numbered" : "tiles"}`, { style }, cells);
}

function shade(cell, level) {
  if (!Number.isFinite(level)) return cell.classList.add("not-finite");
  cell.style.setProperty("--level", Math.abs(level).toFixed(2));
  cell.classList.toggle("negative", level < 0);
}

function heatMap({ heat, columns, shape, statistics }) {
  const { min, mean, max } = statistics;
  if (min === max && min !== "NaN") return html("div", {}, `all ${formatNumber(min)}`);
  const levels = Int8Array.from(atob(heat), (character) => character.charCodeAt(0));
  const rows = levels.length / columns;
  const canvas = html("canvas.heat", { width: columns, height: rows, role: "img" });
  canvas.title = canvas.ariaLabel = "Heat map: red is above zero, and blue is below";
  const scale = Math.min(128 / columns, 96 / rows, 12);
  canvas.style.width = `${columns * scale}px`;
  canvas.style.height = `${Math.max(rows * scale, 12)}px`;
  const image = new ImageData(columns, rows);
  levels.forEach((level, i) => {
    const colour = level < 0 ? [58, 132, 214] : [224, 96, 64];
    image.data.set(level === -128 ? [200, 40, 190, 255] : [...colour, 2 * Math.abs(level)], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const isPooled = levels.length < sizeOf(shape);
  return [
    canvas,
    html("div.shape", {}, `${formatNumber(min, 4)} to ${formatNumber(max, 4)}`),
    html("div.shape", {}, `mean ${formatNumber(mean, 4)}`),
    isPooled && html("div.shape", {}, "largest of each block"),
  ];
}
