// The stepper's keyboard.

import { isPresent } from "../../web/dom.js";
import { ZOOM_STEP } from "./camera.js";

export const KEYS = [
  ["← →", "Step. Page Up and Page Down do the same."],
  ["Home End", "First and last step"],
  ["[ ]", "Previous and next pass"],
  ["Space", "Play or pause"],
  ["↑ ↓", "Move from node to node. Enter opens or inspects it."],
  ["o i", "Open or inspect the current node"],
  ["Esc", "Close the inspector, or leave the fold"],
  ["1 2 3", "Reverse mode, forward mode, backward ops"],
  ["j e", "Show the Jacobian; go to the elements"],
  ["g", "Colour by gradient size"],
  ["+ − f", "Zoom in, zoom out, fit"],
];

export function onKey(stepper, event) {
  const { target, key } = event;
  const { root, graph, position, timeline, currentNode } = stepper;
  const isTyping = target.matches("input[type=text], select");
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  const pressesButton = (key === " " || key === "Enter") && target.matches("button");
  if (isTyping || isShortcut || pressesButton) return;
  const by = (change) => () => stepper.seek(position + change);
  const onNode = (action) => () => isPresent(currentNode) && action.call(stepper, currentNode);
  const press = (selector) => () => root.querySelector(selector)?.click();
  const passes = [0, Math.min(timeline.seedAt, timeline.last), timeline.last];
  const action = {
    ArrowRight: by(1),
    PageDown: by(1), // What a lecturer's clicker sends.
    Enter: graph.focused ? onNode(stepper.pick) : by(1),
    ArrowLeft: by(-1),
    PageUp: by(-1),
    Home: () => stepper.seek(0),
    End: () => stepper.seek(Infinity),
    "[": () => stepper.seek(passes.findLast((at) => at < position) ?? 0),
    "]": () => stepper.seek(passes.find((at) => at > position) ?? Infinity),
    " ": () => stepper.transport.togglePlay(),
    ArrowDown: () => graph.moveFocus(1, currentNode),
    ArrowUp: () => graph.moveFocus(-1, currentNode),
    o: onNode(stepper.pick),
    i: onNode(stepper.select),
    Escape: () => stepper.leave(),
    1: press(".tabs :nth-child(1)"),
    2: press(".tabs :nth-child(2)"),
    3: press(".tabs :nth-child(3)"),
    j: press(".jacobian-button"),
    e: () => root.querySelector(".cell[tabindex]")?.focus(),
    g: press(".toolbar .chip.colours"),
    "+": () => stepper.camera.zoom(ZOOM_STEP),
    "-": () => stepper.camera.zoom(1 / ZOOM_STEP),
    f: () => stepper.fit(),
    "?": () => stepper.toggleHelp(),
  }[key];
  if (!action) return;
  event.preventDefault();
  action();
  // An action may redraw the element that had the focus, or move on from the focused node.
  const hasMovedOn = stepper.position !== position && graph.focused;
  if (hasMovedOn || !root.matches(":focus-within")) stepper.focus();
}
