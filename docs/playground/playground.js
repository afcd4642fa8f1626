// Joins the editor, Python and the pictures. Only our own examples ever run without a click.

import { Editor } from "./editor.js";
import EXAMPLES from "./examples.json"; // The build gathers it from examples/.
import { codeIn, fragmentOf, holdsCode } from "./link.js";
import { Pictures } from "./pictures.js";
import { Python } from "./python.js";

const DRAFT_KEY = "autodiff-playground-draft-v1";
const STATUSES = { loading: "Loading Python…", running: "Running…", ready: "Ready", failed: "" };

const element = (id) => document.getElementById(id);
const [menu, output, notice] = ["examples", "output", "notice"].map(element);
const editor = new Editor(element("editor"), { onEdit: keepDraft });
const pictures = new Pictures(element("pictures"));
let draft = withStorage((storage) => storage.getItem(DRAFT_KEY));
let python;
let codeOfRun;

/** A browser may forbid storage, and the playground then works without it. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function keepDraft() {
  draft = editor.code;
  withStorage((storage) => storage.setItem(DRAFT_KEY, draft));
  element("draft").hidden = false;
  menu.value = "draft";
  forgetLink();
}

function forgetLink() {
  if (location.hash) history.replaceState(null, "", location.pathname + location.search);
}

function say(text) {
  notice.textContent = text;
}

function print(text, className = "") {
  output.append(Object.assign(document.createElement("span"), { textContent: text, className }));
  requestAnimationFrame(() => (output.scrollTop = output.scrollHeight));
}

function receive(message) {
  if (message.kind === "status") {
    element("status").textContent = STATUSES[message.status];
    element("stop").disabled = !message.isBusy;
  } else if (message.kind === "output") {
    print(message.text);
  } else if (message.kind === "picture") {
    pictures.add(message.name, message.page);
  } else if (message.kind === "no tape") {
    if (pictures.isStale) pictures.clear();
  } else if (message.kind === "error") {
    print(message.text, "error");
    if (message.line && editor.code === codeOfRun) editor.markError(message.line, message.summary);
  }
}

function run() {
  say("");
  output.replaceChildren();
  editor.clearError();
  pictures.markStale();
  python.run((codeOfRun = editor.code));
}

function stop() {
  python.stop();
  print("Stopped.\n", "error");
}

function show(choice, code) {
  if (python.isBusy) python.stop();
  menu.value = choice;
  editor.code = code;
  output.replaceChildren();
  pictures.clear();
  say("");
}

function choose(choice) {
  forgetLink();
  if (choice === "draft") return show(choice, draft);
  show(choice, EXAMPLES[choice].code);
  run();
}

async function openLink() {
  try {
    show("link", await codeIn(location.hash));
    say("This code came from a link. Read it, then press Run.");
  } catch (error) {
    show("link", "");
    say(error.message);
  }
}

async function copyLink() {
  try {
    history.replaceState(null, "", await fragmentOf(editor.code));
  } catch (error) {
    return say(error.message);
  }
  try {
    await navigator.clipboard.writeText(location.href);
    say("Link copied. It carries this code.");
  } catch {
    say("Copy the link from the address bar. It carries this code.");
  }
}

function start() {
  python = new Python(receive);
  menu.prepend(...EXAMPLES.map(({ title }, i) => new Option(title, i)));
  element("draft").hidden = draft === null;
  menu.onchange = () => choose(menu.value);
  element("run").onclick = run;
  element("stop").onclick = stop;
  element("share").onclick = copyLink;
  addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  });
  addEventListener("hashchange", () => holdsCode(location.hash) && openLink());
  if (holdsCode(location.hash)) openLink();
  else choose(draft ? "draft" : 0);
}

if (location.protocol === "file:") {
  say("A browser runs Python only from a web server. In the site's folder, run: python -m http.server");
} else {
  start();
}
