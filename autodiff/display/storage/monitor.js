// The cache widget: the cache as it is, and sliders that replay its reads under other settings.

import { html } from "../web/dom.js";
import { paintOnChange, panel, send } from "./elements.js";

function formatBinary(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${Number((count / 1024 ** power).toFixed(1))} ${units[power]}`;
}

// A slider over the powers of two around a setting's first value.
function sizeSlider(model, name, label, below, above) {
  const power = () => Math.round(Math.log2(model.get(name)));
  const value = html("span.ads-position");
  const slider = html("input", {
    type: "range",
    min: Math.max(power() - below, 0),
    max: power() + above,
    "aria-label": label,
    oninput: () => (value.textContent = formatBinary(2 ** slider.value)),
    onchange: () => send(model, name, 2 ** slider.value),
  });
  function paint() {
    slider.value = power();
    value.textContent = formatBinary(model.get(name));
  }
  return { element: html("label.ads-slider", {}, html("span", {}, label), slider, value), paint };
}

function render({ model, el }) {
  const live = html("div.ads-live");
  const reads = html("div");
  const replay = html("div.ads-replay");
  const blockSize = sizeSlider(model, "block_size", "Block size", 5, 8);
  const budget = sizeSlider(model, "max_bytes", "Budget", 14, 5);

  function paintLive() {
    live.innerHTML = model.get("live").tiers;
    reads.innerHTML = model.get("live").reads;
  }

  const whatIf = html(
    "div",
    {},
    html("div.ads-heading", {}, "Replay with other settings"),
    blockSize.element,
    budget.element,
    replay,
  );
  el.append(panel(live, html("div.ads-columns.ads-halves", {}, reads, whatIf)));
  return paintOnChange(model, [
    ["live", paintLive],
    ["replayed", () => (replay.innerHTML = model.get("replayed"))],
    ["block_size", blockSize.paint],
    ["max_bytes", budget.paint],
  ]);
}

export default { render };
