// The bar below the graph: stepping, scrubbing and playing.

import { fill, html, setText } from "../../web/dom.js";
import { icon, iconButton } from "./controls.js";

const PLAY_INTERVAL = 1300; // Milliseconds.

export class Transport {
  constructor(stepper) {
    this.stepper = stepper;
    this.timer = null;
    const by = (change) => () => stepper.seek(stepper.position + change);
    this.play = iconButton("play", "Play", () => this.togglePlay());
    this.slider = html("input.scrubber", { type: "range", min: 0, "aria-label": "Step" });
    this.slider.addEventListener("input", () => stepper.seek(this.slider.valueAsNumber));
    this.counter = html("span.counter");
    this.element = html(
      "div.transport",
      iconButton("first", "First step", () => stepper.seek(0)),
      iconButton("previous", "Previous step", by(-1)),
      this.play,
      iconButton("next", "Next step", by(1)),
      iconButton("last", "Last step", () => stepper.seek(Infinity)),
      this.slider,
      this.counter,
    );
  }

  show({ last, seedAt }, position) {
    this.slider.max = last;
    this.slider.value = position;
    this.slider.style.setProperty("--seed", `${Math.min(100, (100 * (seedAt - 0.5)) / last)}%`);
    this.slider.style.setProperty("--done", `${(100 * position) / last}%`);
    setText(this.counter, `${position} / ${last}`);
  }

  togglePlay() {
    if (this.timer) return this.pause();
    const { stepper } = this;
    const advance = () => {
      const before = stepper.position;
      stepper.go(before + 1); // A quiz may hold it back.
      if (stepper.position === before || stepper.isAtEnd) this.pause();
    };
    this.timer = setInterval(advance, PLAY_INTERVAL);
    this.showPlaying(true);
    if (stepper.isAtEnd) stepper.go(0);
    else advance();
  }

  pause() {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.timer = null;
    this.showPlaying(false);
  }

  showPlaying(isPlaying) {
    this.play.ariaLabel = this.play.title = isPlaying ? "Pause" : "Play";
    fill(this.play, icon(isPlaying ? "pause" : "play"));
  }
}
