// Numbers as text, for widgets that compute them in the browser.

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

export function countOf(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

export function formatIndex(shape, flat) {
  const index = [];
  for (const size of [...shape].reverse()) {
    index.unshift(flat % size);
    flat = Math.floor(flat / size);
  }
  return shape.length ? `[${index.join(", ")}]` : "";
}
