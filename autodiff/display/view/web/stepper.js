// The stepper: it holds the mode, the scene, the step and the selection, and shows them.

import { fill, html, isPresent, svg } from "../../web/dom.js";
import { Camera } from "./camera.js";
import { legendOf, toolbar, zoomButtons } from "./controls.js";
import { GraphView } from "./graph.js";
import { showInspector } from "./inspector.js";
import { KEYS, onKey } from "./keys.js";
import { showStep } from "./panel.js";
import { definitions, notesOn } from "./pieces.js";
import { showSource } from "./source.js";
import { attachWithStyles } from "./styles.js";
import { Timeline } from "./timeline.js";
import { Transport } from "./transport.js";

export class Stepper {
  constructor(host, contents, { onChange = () => {}, makeQuiz } = {}) {
    Object.assign(this, { contents, onChange, makeQuiz, seed: 0, position: 0 });
    Object.assign(this, { selected: null, isColoured: false });
    this.mode = contents.mode ?? "reverse";
    this.positions = new Map(); // Where each scene was left.
    this.build(host);
    if (contents.theme) this.root.dataset.theme = contents.theme;
    this.load(this.doc.start);
    this.go(this.quiz?.next?.at ?? this.timeline.positionOf(contents.step ?? 0));
    this.watcher = new ResizeObserver(() => this.frame());
    this.watcher.observe(this.canvas);
  }

  get doc() {
    return this.mode === "ops" ? this.contents.ops : this.contents.tape;
  }

  get scene() {
    return this.doc.scenes[this.sceneIndex];
  }

  get isAtEnd() {
    return this.position === this.timeline.last;
  }

  build(host) {
    const layer = svg("g.layer");
    this.canvas = svg("svg.canvas", { role: "group", "aria-label": "The graph" }, layer);
    this.camera = new Camera(this.canvas, layer);
    this.graph = new GraphView(layer, {
      onPick: (index) => this.pick(index),
      onInspect: (index) => this.select(index),
      onFocus: (box) => this.camera.follow([box], true),
    });
    this.transport = new Transport(this);
    this.panes = {
      toolbar: html("header.toolbar"),
      notes: html("div.notes"),
      legend: html("div.legend"),
      help: html("div.help", { hidden: true }, definitions(KEYS)),
      source: html("section.source"),
      step: html("section.step", { "aria-live": "polite" }),
      inspector: html("aside.inspector", { hidden: true, "aria-label": "Inspector" }),
    };
    const { toolbar, notes, legend, help, source, step, inspector } = this.panes;
    const viewport = html("div.viewport", this.canvas, this.camera.minimap, help);
    this.transport.element.append(legend, zoomButtons(this));
    this.root = html(
      "div.stepper",
      { tabindex: 0, role: "group", "aria-label": "Stepper" },
      toolbar,
      notes,
      html("div.stage", viewport, inspector),
      this.transport.element,
      html("div.panes", source, step),
    );
    this.root.addEventListener("keydown", (event) => onKey(this, event));
    attachWithStyles(host, this.root);
  }

  load(sceneIndex, keepsCamera = false) {
    this.sceneIndex = sceneIndex;
    this.timeline = new Timeline(this.doc, this.scene, this.mode);
    this.quiz = this.makeQuiz?.(this);
    this.graph.draw(this.doc, this.scene);
    const { size } = this.graph.layout;
    const boxes = this.graph.shapes.map((shape) => shape.box);
    this.camera.load(size, boxes);
    this.root.style.setProperty("--graph-height", `${size[1]}px`);
    this.root.dataset.mode = this.mode;
    this.root.classList.toggle("with-arrays", this.doc.arrays.length > 0);
    fill(this.panes.notes, notesOn(this.doc, this.scene));
    this.showToolbar();
    this.position = Math.min(this.position, this.timeline.last);
    if (!keepsCamera) this.frame();
  }

  // New numbers for the same view, as when an input is dragged.
  update(contents) {
    const outline = () => JSON.stringify(this.doc.layouts[this.scene?.layout]);
    const [before, name] = [outline(), this.selectedName];
    const wasAtEnd = this.isAtEnd;
    this.contents = contents;
    if (!this.doc || this.seed >= Math.max(1, contents.tape.seeds.length)) {
      Object.assign(this, { mode: "reverse", seed: 0, sceneIndex: 0 });
    }
    this.load(this.scene ? this.sceneIndex : 0, outline() === before);
    this.selected = this.indexOf(name);
    this.position = wasAtEnd ? this.timeline.last : this.position;
    this.show();
  }

  showToolbar() {
    const hadFocus = this.panes.toolbar.matches(":focus-within");
    fill(this.panes.toolbar, toolbar(this));
    fill(this.panes.legend, legendOf(this));
    if (hadFocus) this.focus();
  }

  show() {
    const { timeline, position, seed, selected, panes, quiz } = this;
    const step = timeline.steps[position];
    const isAsking = quiz?.next?.at === position;
    const known = isAsking ? position - 1 : position;
    const hadFocus =
      panes.step.matches(":focus-within") || panes.inspector.matches(":focus-within");
    const isBackward =
      position >= timeline.seedAt || this.scene.nodes[step.node]?.role === "backward";
    this.root.dataset.phase = isBackward ? "backward" : "forward";
    this.graph.show(timeline, { position, known, seed, selected, isColoured: this.isColoured });
    this.transport.show(timeline, position);
    if (isAsking) {
      const field = quiz.ask(panes.step);
      if (hadFocus || this.root.matches(":focus-within")) field.focus({ preventScroll: true });
    } else {
      showStep(panes.step, timeline, position, seed);
      quiz?.remark(panes.step, position);
    }
    showInspector(panes.inspector, timeline, selected, seed, () => this.select(null));
    if (hadFocus && !isAsking) this.focus();
    showSource(panes.source, timeline, step, selected);
    this.onChange(this);
  }

  go(position) {
    const limit = this.quiz?.next?.at ?? this.timeline.last;
    this.position = Math.max(0, Math.min(position, limit));
    this.show();
    this.follow(true);
  }

  // A move by the reader, which ends playing.
  seek(position) {
    this.transport.pause();
    this.go(position);
  }

  follow(glides) {
    const nodes =
      this.selected === null || glides ? this.timeline.focusAt(this.position) : [this.selected];
    this.camera.follow(this.graph.boxesOf(nodes), glides);
  }

  frame() {
    this.camera.measure();
    if (!this.camera.width) return;
    this.camera.fit();
    this.follow(false);
  }

  fit() {
    this.camera.fit({ mustFit: true });
  }

  pick(index) {
    const { scene } = this.scene.nodes[index];
    if (isPresent(scene) && !this.quiz) this.open(scene);
    else this.select(index === this.selected ? null : index);
  }

  select(index) {
    if (this.quiz?.next) return; // The inspector would give the answers away.
    this.selected = index;
    this.show();
  }

  get currentNode() {
    return this.graph.focused?.index ?? this.timeline.steps[this.position].node;
  }

  get selectedName() {
    return this.scene.nodes[this.selected]?.name ?? null;
  }

  indexOf(name) {
    const index = this.scene.nodes.findIndex((node) => node.name === name);
    return index < 0 ? null : index;
  }

  open(sceneIndex) {
    const { kind } = this.timeline.steps[this.position];
    const isBackward = this.position >= this.timeline.seedAt;
    const isDeeper = this.doc.scenes[sceneIndex].parent === this.sceneIndex;
    this.transport.pause();
    this.positions.set(this.sceneIndex, this.position);
    Object.assign(this, { selected: null, position: 0 });
    this.load(sceneIndex);
    let entry = isBackward ? this.timeline.seedAt : 0;
    if (kind === "end") entry = Infinity;
    this.go(isDeeper ? entry : (this.positions.get(sceneIndex) ?? entry));
    this.focus();
  }

  // Back out by one level: first of the help or the inspector, and then of the fold.
  leave() {
    if (!this.panes.help.hidden) this.toggleHelp();
    else if (this.selected !== null) this.select(null);
    else if (this.scene.parent !== null) this.open(this.scene.parent);
  }

  setMode(mode) {
    const staysInScene = mode !== "ops" && this.mode !== "ops";
    this.transport.pause();
    this.positions.clear();
    Object.assign(this, { mode, selected: null, position: 0 });
    this.load(staysInScene ? this.sceneIndex : 0);
    this.go(0);
  }

  toggleHelp() {
    this.panes.help.hidden = !this.panes.help.hidden;
  }

  setSeed(seed) {
    this.seed = seed;
    this.show();
  }

  toggleColours() {
    this.isColoured = !this.isColoured;
    this.showToolbar();
    this.show();
  }

  focus() {
    const quizField = this.panes.step.querySelector("input");
    (quizField ?? this.root).focus({ preventScroll: true });
  }

  close() {
    this.transport.pause();
    this.watcher.disconnect();
  }
}
