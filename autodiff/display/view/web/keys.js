// The stepper's keyboard.

import { ZOOM_STEP } from "./camera.js";

export function onKey(stepper, event) {
  const { target, key } = event;
  const isTyping = target.matches("input[type=text], select");
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  const pressesButton = (key === " " || key === "Enter") && target !== stepper.root;
  if (isTyping || isShortcut || pressesButton) return;
  const next = () => stepper.seek(stepper.position + 1);
  const previous = () => stepper.seek(stepper.position - 1);
  const action = {
    ArrowRight: next,
    PageDown: next, // What a lecturer's clicker sends.
    Enter: next,
    ArrowLeft: previous,
    PageUp: previous,
    Home: () => stepper.seek(0),
    End: () => stepper.seek(Infinity),
    " ": () => stepper.transport.togglePlay(),
    "+": () => stepper.camera.zoom(ZOOM_STEP),
    "-": () => stepper.camera.zoom(1 / ZOOM_STEP),
    f: () => stepper.fit(),
    Escape: () => stepper.leave(),
  }[key];
  if (!action) return;
  event.preventDefault();
  action();
}
