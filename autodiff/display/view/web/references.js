// Reading the document's numbers. A reference is what summaries.py made of a value: the text of a
// scalar, [i] for one of the document's arrays, or {lanes} with one of those for each replica.

import { isPresent } from "../../web/dom.js";

export function isScalar(reference) {
  return typeof reference === "string";
}

export function onLane(reference, lane) {
  return reference?.lanes && isPresent(lane) ? reference.lanes[lane] : reference;
}

export function arrayOf(doc, reference) {
  return Array.isArray(reference) ? doc.arrays[reference[0]] : null;
}

// A scalar in full, and an array by its norm.
export function briefOf(doc, reference) {
  if (reference.lanes) return reference.lanes.map((part) => briefOf(doc, part)).join(" | ");
  return arrayOf(doc, reference)?.brief ?? reference;
}

// A value, or with an accent its gradient ("bar") or its tangent ("dot").
export function termOf(doc, id, accent, seed = 0) {
  const { name, markup, value, gradient, tangents } = doc.values[id];
  const reference = accent === "bar" ? gradient : accent === "dot" ? tangents[seed] : value;
  const tone = { bar: "gradient", dot: "tangent" }[accent] ?? "value";
  return { id, name, markup, accent, tone, reference: reference ?? "?" };
}

// The index of each element, in order: [0, 0], [0, 1] and so on.
export function indicesOf(shape) {
  const extend = (heads, size) =>
    heads.flatMap((head) => Array.from({ length: size }, (_, i) => [...head, i]));
  return shape.reduce(extend, [[]]);
}

export function indexText(index) {
  return index.length ? `[${index.join(", ")}]` : "";
}
