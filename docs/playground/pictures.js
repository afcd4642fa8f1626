// The tabs on the right. Each picture has a sandboxed frame, so it cannot reach the page.

const NAMES = ["Result", "Stepper", "Table", "Tutor"];

export class Pictures {
  #pages = new Map();
  #frames = new Map();
  #preferred = "Stepper";

  constructor(root) {
    this.root = root;
    this.tabs = NAMES.map((name) => {
      const tab = Object.assign(document.createElement("button"), { textContent: name, role: "tab" });
      tab.onclick = () => this.#select((this.#preferred = name));
      return tab;
    });
    root.querySelector("[role=tablist]").append(...this.tabs);
    this.#select(null);
  }

  get isStale() {
    return this.root.classList.contains("stale");
  }

  /** Dim what is shown, until the first picture of the next run replaces it. */
  markStale() {
    this.root.classList.add("stale");
  }

  add(name, page) {
    if (this.isStale) this.clear();
    this.#pages.set(name, page);
    const isWanted = name === this.#preferred && this.selected !== "Result";
    this.#select(isWanted ? name : (this.selected ?? name));
  }

  clear() {
    this.root.classList.remove("stale");
    for (const frame of this.#frames.values()) frame.remove();
    this.#frames.clear();
    this.#pages.clear();
    this.#select(null);
  }

  #select(selected) {
    this.selected = selected;
    // A frame is made when it is first shown, since a hidden stepper cannot measure itself.
    if (selected && !this.#frames.has(selected)) {
      const frame = document.createElement("iframe");
      const srcdoc = this.#pages.get(selected);
      Object.assign(frame, { title: selected, sandbox: "allow-scripts", allow: "fullscreen *", srcdoc });
      this.#frames.set(selected, frame);
      this.root.querySelector("[role=tabpanel]").append(frame);
    }
    for (const [name, frame] of this.#frames) frame.hidden = name !== selected;
    NAMES.forEach((name, i) => {
      this.tabs[i].ariaSelected = name === selected;
      this.tabs[i].disabled = !this.#pages.has(name);
      this.tabs[i].hidden = name === "Result" && !this.#pages.has(name);
    });
  }
}
