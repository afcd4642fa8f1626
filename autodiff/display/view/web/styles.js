// The stepper's styles. A shadow root keeps them apart from those of the notebook.

import { html } from "../../web/dom.js";
import theme from "../../web/theme.css" with { type: "text" };
import frame from "./frame.css" with { type: "text" };
import graph from "./graph.css" with { type: "text" };
import panels from "./panels.css" with { type: "text" };

export function attachWithStyles(host, root) {
  host.attachShadow({ mode: "open" }).append(html("style", theme, frame, graph, panels), root);
}
