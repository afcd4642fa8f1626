// The lines of the learner's code that ran ops, with the running expression highlighted.

import { fill, html } from "../../web/dom.js";
import { aside } from "./pieces.js";

const LINES_AROUND = 12;

export function showSource(pane, { doc, scene: { nodes } }, step, selected) {
  const node = nodes[step.node ?? selected];
  const own = nodes[node?.origin]?.span ?? node?.span;
  // A step with no op of its own shows the code nearby, with nothing highlighted.
  const hasSpan = (each) => each.op && each.span;
  const nearby = step.kind === "seed" ? nodes.findLast(hasSpan) : nodes.find(hasSpan);
  showListing(pane, doc, own ?? (node?.op ? null : nearby?.span), Boolean(own));
}

function showListing(pane, doc, span, isActive) {
  if (!span) {
    return fill(pane, html("h2", "Source"), aside("This code has no source file."));
  }
  const [file, firstLine, firstColumn, lastLine, lastColumn] = span;
  const { title, lines } = doc.files[file];
  const isNear = (number) => number > firstLine - LINES_AROUND && number < lastLine + LINES_AROUND;
  const numbers = Object.keys(lines).map(Number).filter(isNear);
  const indents = numbers.filter((n) => lines[n]).map((n) => lines[n].search(/\S/));
  const indent = Math.min(...indents);

  const rows = numbers.map((number) => {
    const characters = [...lines[number]]; // Python counts code points.
    const piece = (from, to) => characters.slice(Math.max(from, indent), to).join("");
    const isLit = isActive && number >= firstLine && number <= lastLine;
    const from = number === firstLine ? firstColumn : lines[number].search(/\S/);
    const to = number === lastLine ? lastColumn : characters.length;
    const code = isLit ? [piece(0, from), html("mark", piece(from, to)), piece(to)] : piece(0);
    const row = html("div.line", html("span.line-number", String(number)), html("code", code));
    row.classList.toggle("lit", isLit);
    row.classList.toggle("after-gap", number > numbers[0] && !(number - 1 in lines));
    return row;
  });
  const listing = html("div.listing", rows);
  fill(pane, html("h2", "Source", html("span.file", title)), listing);
  const current = rows[numbers.indexOf(firstLine)];
  listing.scrollTop = current.offsetTop - (listing.clientHeight - current.offsetHeight) / 2;
}
