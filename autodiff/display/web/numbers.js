// Reading and writing numbers. A reference is what summaries.py made of a value: a number, a text
// such as "NaN", [i] for one of the document's arrays, or {lanes} with one of those per replica.

import { isPresent } from "./dom.js";

const SPECIAL_NUMBERS = { "∞": Infinity, "−∞": -Infinity, True: 1, False: 0 };

export function formatNumber(x, digits = 5) {
  if (typeof x === "string") return x;
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "∞" : "−∞";
  const [mantissa, exponent] = x
    .toExponential(digits - 1)
    .split("e")
    .map(Number);
  const isPlain = exponent >= -4 && exponent < 5;
  const text = isPlain ? String(Number(x.toPrecision(digits))) : `${mantissa}e${exponent}`;
  return text.replaceAll("-", "−");
}

export function toNumber(x) {
  return typeof x === "string" ? (SPECIAL_NUMBERS[x] ?? Number(x.replace("−", "-"))) : x;
}

export function isScalar(reference) {
  return typeof reference === "number" || typeof reference === "string";
}

export function onLane(reference, lane) {
  return reference?.lanes && isPresent(lane) ? reference.lanes[lane] : reference;
}

export function arrayOf(doc, reference) {
  return Array.isArray(reference) ? doc.arrays[reference[0]] : null;
}

export function sizeOf(shape) {
  return shape.reduce((a, b) => a * b, 1);
}

export function formatShape(shape) {
  return `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
}

// A scalar in full, and an array by its length.
export function formatBrief(doc, reference) {
  if (reference.lanes) return reference.lanes.map((r) => formatBrief(doc, r)).join(" | ");
  const array = arrayOf(doc, reference);
  return array ? `norm ${formatNumber(array.norm)}` : formatNumber(reference);
}

export function formatIndex(shape, flat) {
  const index = [];
  for (const size of [...shape].reverse()) {
    index.unshift(flat % size);
    flat = Math.floor(flat / size);
  }
  return shape.length ? `[${index.join(", ")}]` : "";
}

export function formatBytes(bytes) {
  if (bytes < 1000) return countOf(bytes, "byte");
  const power = Math.min(3, Math.floor(Math.log10(bytes) / 3));
  return `${formatNumber(bytes / 1000 ** power, 3)} ${["", "kB", "MB", "GB"][power]}`;
}

export function countOf(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}
