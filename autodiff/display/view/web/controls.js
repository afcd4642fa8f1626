// The bar above the graph, the zoom buttons, and the icons that all controls use.

import { html, joined, svg } from "../../web/dom.js";
import { ZOOM_STEP } from "./camera.js";

const ICONS = {
  first: "M4 3.5v9M12 3.5L7 8l5 4.5",
  previous: "M10.5 3.5L5.5 8l5 4.5",
  play: "M5 3l8 5-8 5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  next: "M5.5 3.5l5 4.5-5 4.5",
  last: "M12 3.5v9M4 3.5L9 8l-5 4.5",
  in: "M8 3.5v9M3.5 8h9",
  out: "M3.5 8h9",
  fit: "M2.5 6V3.5h3M13.5 6V3.5h-3M2.5 10v2.5h3M13.5 10v2.5h-3",
  theme: "M13 9.5A5.5 5.5 0 0 1 6.5 3 5.5 5.5 0 1 0 13 9.5z",
  screen: "M9.5 3H13v3.5M13 3L9 7M6.5 13H3V9.5M3 13l4-4",
  keys: "M5.5 6a2.5 2.5 0 1 1 3.6 2.2C8.4 8.6 8 9 8 10M8 12.6v.1",
  close: "M4 4l8 8M12 4l-8 8",
};
const MODES = { reverse: "Reverse mode", forward: "Forward mode", ops: "Backward ops" };

export function icon(name) {
  const path = svg("path", { d: ICONS[name] });
  return svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, path);
}

export function iconButton(name, label, onclick) {
  return html(`button.icon.${name}`, { "aria-label": label, title: label, onclick }, icon(name));
}

export function zoomButtons(stepper) {
  return html(
    "div.zoom",
    iconButton("out", "Zoom out", () => stepper.camera.zoom(1 / ZOOM_STEP)),
    iconButton("in", "Zoom in", () => stepper.camera.zoom(ZOOM_STEP)),
    iconButton("fit", "Fit the graph", () => stepper.fit()),
  );
}

export function toolbar(stepper) {
  const { contents, doc, mode, quiz } = stepper;
  const reasons = {
    ops: contents.noOps,
    forward: !contents.tape.seeds.length && "No input is a float.",
  };
  const tabs = Object.entries(MODES).map(([name, label]) => {
    const state = { "aria-pressed": String(name === mode), disabled: Boolean(reasons[name]) };
    const onclick = () => stepper.setMode(name);
    return html("button", { ...state, title: reasons[name], onclick }, label);
  });
  const option = ({ name }, i) => html("option", { selected: i === stepper.seed }, name);
  const onchange = (event) => stepper.setSeed(event.target.selectedIndex);
  const seeds = html("select", { onchange }, doc.seeds.map(option));
  const colours = {
    "aria-pressed": String(stepper.isColoured),
    onclick: () => stepper.toggleColours(),
  };
  return [
    quiz ? quiz.scoreboard : html("div.tabs", { role: "group", "aria-label": "Mode" }, tabs),
    mode === "forward" && html("label.seed", "seed", seeds),
    breadcrumbs(stepper),
    !quiz && mode !== "ops" && html("button.chip.colours", colours, "Gradient size"),
    iconButton("keys", "Show the keys", () => stepper.toggleHelp()),
    iconButton("theme", "Switch between light and dark", () => toggleTheme(stepper.root)),
    document.fullscreenEnabled &&
      iconButton("screen", "Full screen", () => toggleFullScreen(stepper.root)),
  ];
}

// What the colours and the two numbers on a compact node mean.
export function legendOf({ scene, mode, isColoured, graph }) {
  const [low, high] = scene.decades;
  const words = {
    reverse: [html("b.gradient", "gradient"), html("b.gradient.partial", "partial sum")],
    forward: html("b.tangent", "tangent"),
  }[mode];
  return [
    graph.layout.isCompact && [html("span.value", "value"), words],
    isColoured &&
      mode !== "ops" &&
      html("span.scale", `gradient size ${low}`, html("span.ramp"), high),
  ];
}

function toggleTheme(root) {
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

function toggleFullScreen(root) {
  if (document.fullscreenElement) document.exitFullscreen();
  else root.requestFullscreen();
}

function breadcrumbs(stepper) {
  const { scenes } = stepper.doc;
  const crumbs = [];
  for (let index = stepper.sceneIndex; index !== null; index = scenes[index].parent) {
    const here = index === stepper.sceneIndex;
    const state = { disabled: here, "aria-current": here && "true" };
    const onclick = () => stepper.open(index);
    crumbs.unshift(html("button", { ...state, onclick }, scenes[index].title));
  }
  const trail = crumbs.length > 1 && joined(crumbs, () => "›");
  return html("nav.crumbs", { "aria-label": "Open folds" }, trail);
}
