// The code editor, and the mark on a line that raised an error.

import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { bracketMatching, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

export class Editor {
  #view;
  #isReplacing = false;

  constructor(parent, { onEdit }) {
    // The page takes Ctrl+Enter for Run.
    const keys = defaultKeymap.filter(({ key }) => key !== "Mod-Enter");
    const extensions = [
      [python(), indentUnit.of("    "), indentOnInput(), bracketMatching(), history()],
      [lineNumbers(), lintGutter(), syntaxHighlighting(classHighlighter), EditorView.lineWrapping],
      keymap.of([...keys, ...historyKeymap, indentWithTab]),
      EditorView.contentAttributes.of({ "aria-label": "Python code" }),
      EditorView.updateListener.of((update) => update.docChanged && !this.#isReplacing && onEdit()),
    ];
    this.#view = new EditorView({ parent, extensions });
  }

  get code() {
    return this.#view.state.doc.toString();
  }

  set code(insert) {
    this.#isReplacing = true;
    const changes = { from: 0, to: this.#view.state.doc.length, insert };
    this.#view.dispatch({ changes, selection: { anchor: 0 }, scrollIntoView: true });
    this.#isReplacing = false;
    this.clearError();
  }

  markError(lineNumber, message) {
    const { state } = this.#view;
    const line = state.doc.line(Math.min(lineNumber, state.doc.lines));
    const from = line.to - line.text.trimStart().length;
    const marks = setDiagnostics(state, [{ from, to: line.to, severity: "error", message }]);
    this.#view.dispatch(marks, { effects: EditorView.scrollIntoView(from, { yMargin: 40 }) });
  }

  clearError() {
    this.#view.dispatch(setDiagnostics(this.#view.state, []));
  }
}
