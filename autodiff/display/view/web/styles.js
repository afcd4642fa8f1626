// The stepper's styles as one text, to go into a shadow root.

import theme from "../../web/theme.css" with { type: "text" };
import frame from "./frame.css" with { type: "text" };
import graph from "./graph.css" with { type: "text" };
import panels from "./panels.css" with { type: "text" };

export const STYLES = theme + frame + graph + panels;
