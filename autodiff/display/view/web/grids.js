// Arrays on screen: numbers with their indices if there is room, and otherwise colours alone.

import { html } from "../../web/dom.js";
import { mathName, maths } from "./maths.js";
import { arrayOf, indexText, indicesOf, onLane } from "./references.js";

const NOT_FINITE = -128;
const MOST_NUMBERED_ROWS = 16;
const SMALLEST_ZOOM = 0.85;
const TILES_HEIGHT = 160;
const VECTOR_COLUMNS = 10;

// A titled array, or scalar, or one of those for each replica. `options` go to `grid`.
export function card(doc, title, reference, { tone = "value", ...options } = {}) {
  const array = arrayOf(doc, onLane(reference, 0));
  const shape = array && html("span.shape", array.shapeText);
  const body = reference.lanes
    ? reference.lanes.map((part, lane) =>
        html("div.replica", html("span.shape", `replica ${lane}`), numbersOf(doc, part)),
      )
    : numbersOf(doc, reference, options);
  return html(`figure.card.${tone}`, html("figcaption", title, shape), body);
}

export function gradientCard(doc, title, reference, options) {
  return card(doc, title, reference, { tone: "gradient", ...options });
}

export function termCard(doc, term, options) {
  return card(doc, maths(mathName(term)), term.reference, { tone: term.tone, ...options });
}

function numbersOf(doc, reference, options) {
  const array = arrayOf(doc, reference);
  if (!array) return html("div.grid.numbered", html("span.cell", reference));
  const { shape, cells } = array;
  if (!cells) return heatMap(array);
  if (!cells.length) return html("div.shape", "no elements");
  // A long vector is wrapped, with the index of each row's first element beside it.
  const isWrapped = shape.length === 1 && cells.length > VECTOR_COLUMNS;
  const columns = indicesOf([isWrapped ? VECTOR_COLUMNS : shape.at(-1)]);
  const rows = isWrapped
    ? indicesOf([Math.ceil(cells.length / VECTOR_COLUMNS)]).map(([i]) => [i * VECTOR_COLUMNS])
    : indicesOf(shape.slice(0, -1));
  const titles = indicesOf(shape).map(indexText);
  return grid({ ...array, levels: levelsOf(array), rows, columns, titles }, options);
}

export function levelsOf({ levels }) {
  return Int8Array.from(atob(levels), (character) => character.charCodeAt(0));
}

// `marked` lists cells to outline. `onPoint` hears of the cell under the pointer or the focus.
export function grid({ cells, levels, scale, rows, columns, titles }, { onPoint, marked } = {}) {
  const elements = cells.map((text, i) => {
    const cell = html("span.cell", { title: `${titles[i]} ${text}` }, text);
    cell.style.setProperty("--level", (Math.abs(levels[i]) / 127).toFixed(2));
    cell.classList.toggle("not-finite", levels[i] === NOT_FINITE);
    cell.classList.toggle("negative", levels[i] < 0);
    cell.classList.toggle("zero", text === "0");
    cell.classList.toggle("marked", Boolean(marked?.includes(i)));
    return cell;
  });
  const label = (index) => html("span.index", index.join(","));
  const line = (index, row) => [
    label(index),
    elements.slice(row * columns.length, (row + 1) * columns.length),
  ];
  const tile = Math.max(2, Math.min(12, Math.floor(TILES_HEIGHT / rows.length)));
  const style = `grid-template-columns: repeat(${columns.length + 1}, auto); --tile: ${tile}px`;
  const kind = rows.length <= MOST_NUMBERED_ROWS ? "numbered" : "tiles";
  const whole = html(`div.grid.${kind}`, { style }, label([]), columns.map(label), rows.map(line));
  if (onPoint) makePointable(elements, columns.length, onPoint);
  return [whole, cells.length > 1 && colourScale(scale)];
}

// A grid is one stop for the Tab key, and the arrow keys move within it.
function makePointable(cells, columns, onPoint) {
  const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
  cells.forEach((cell, i) => {
    cell.tabIndex = i ? -1 : 0;
    for (const event of ["pointerenter", "focus"]) cell.addEventListener(event, () => onPoint(i));
    cell.addEventListener("keydown", (event) => {
      if (!(event.key in moves)) return;
      event.preventDefault();
      event.stopPropagation();
      cells[i + moves[event.key]]?.focus();
    });
  });
}

function colourScale(ends) {
  if (!ends) return null;
  const [low, high] = ends;
  return html("div.scale", low, html(`span.ramp.${low === "0" ? "sizes" : "signs"}`), high);
}

// Whether numbers have room is known only once their grid is on the page.
export function fitGrids(pane) {
  for (const each of pane.querySelectorAll(".grid.numbered:has(.index)")) {
    const room = each.closest(".words, .body").clientWidth;
    if (each.scrollWidth > room) each.classList.replace("numbered", "tiles");
  }
  // An equation of arrays reads better a little smaller than broken over lines.
  for (const row of pane.querySelectorAll(".cards:has(> .operator)")) {
    const needed = [...row.children].reduce((sum, child) => sum + child.offsetWidth + 10, 0);
    const ratio = row.parentElement.clientWidth / needed;
    row.style.zoom = ratio < 1 && ratio > SMALLEST_ZOOM ? 0.98 * ratio : "";
  }
}

function heatMap(array) {
  const notes = array.notes.map((note) => html("div.shape", note));
  if (!array.levels) return notes;
  const [levels, { columns }] = [levelsOf(array), array];
  const rows = levels.length / columns;
  const canvas = html("canvas.heat", { width: columns, height: rows, role: "img" });
  canvas.ariaLabel = `Heat map, ${array.notes.join(", ")}`;
  const scale = Math.min(128 / columns, 96 / rows, 12);
  canvas.style.width = `${columns * scale}px`;
  canvas.style.height = `${Math.max(rows * scale, 12)}px`;
  const image = new ImageData(columns, rows);
  levels.forEach((level, i) => {
    const colour = level < 0 ? [58, 132, 214] : [224, 96, 64];
    const pixel = level === NOT_FINITE ? [200, 40, 190, 255] : [...colour, 2 * Math.abs(level)];
    image.data.set(pixel, 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return [canvas, colourScale(array.scale), notes];
}
