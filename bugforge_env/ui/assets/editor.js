// A transparent textarea overlays a highlighted copy of its text, so that typing, undo and selection stay native.

const INDENT = "    ";
const MAX_HIGHLIGHTED_CHARS = 60_000;
const KEYWORDS =
  "False None True and as assert async await break class continue def del elif else except finally for from " +
  "global if import in is lambda nonlocal not or pass raise return try while with yield";
const PATTERNS = {
  comment: /#.*/,
  string: /(?:\b[rbfuRBFU]{1,2})?(?:"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)/,
  defined: /(?<=\b(?:def|class) )\w+/,
  keyword: new RegExp(`\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b`),
  number: /\b\d[\w.]*/,
};
const CSS_CLASSES = Object.keys(PATTERNS);
const TOKEN = new RegExp(CSS_CLASSES.map((style) => `(${PATTERNS[style].source})`).join("|"), "g");

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children); // strings become text nodes, never HTML
  return element;
}

function highlightText(text) {
  const fragment = document.createDocumentFragment();
  let offset = 0;
  for (const match of text.length > MAX_HIGHLIGHTED_CHARS ? [] : text.matchAll(TOKEN)) {
    const style = CSS_CLASSES[match.slice(1).findIndex(Boolean)];
    fragment.append(text.slice(offset, match.index), createElement("span", style, match[0]));
    offset = match.index + match[0].length;
  }
  fragment.append(text.slice(offset));
  return fragment;
}

class Editor {
  constructor(parent) {
    this.textarea = Object.assign(createElement("textarea", ""), { spellcheck: false, wrap: "off", autocapitalize: "off" });
    this.highlightLayer = createElement("div", "highlight-layer");
    this.gutter = createElement("div", "gutter");
    this.errorMessage = Object.assign(createElement("p", "error-message"), { role: "alert" });
    this.highlightLayer.ariaHidden = this.gutter.ariaHidden = "true";
    const frame = createElement("div", "frame", this.gutter, createElement("div", "text-pane", this.highlightLayer, this.textarea));
    parent.append(createElement("div", "bf bf-editor", frame, this.errorMessage));
    this.textarea.addEventListener("beforeinput", (event) => this.rejectOversizedInput(event));
    this.textarea.addEventListener("input", () => this.renderText());
    this.textarea.addEventListener("scroll", () => this.syncScroll());
    this.textarea.addEventListener("pointerdown", () => (this.tabIndents = true));
    this.textarea.addEventListener("blur", () => {
      this.tabIndents = false;
      this.sendText();
    });
    this.textarea.addEventListener("keydown", (event) => this.handleKeyDown(event));
  }

  update(component) {
    const { text, revision, label, placeholder } = component.data;
    this.component = component;
    Object.assign(this.textarea, { ariaLabel: label, placeholder });
    if (revision !== this.revision) {
      this.revision = revision;
      this.textarea.value = text;
      this.sentText = this.textarea.value; // the browser normalizes line endings
      this.textarea.scrollTo(0, 0);
      this.renderText();
    }
  }

  renderText() {
    const text = this.textarea.value;
    this.highlightLayer.replaceChildren(highlightText(text));
    this.gutter.textContent = Array.from(text.split("\n"), (_, index) => index + 1).join("\n");
    this.errorMessage.textContent = "";
    this.syncScroll();
  }

  syncScroll() {
    const { scrollLeft, scrollTop } = this.textarea;
    this.highlightLayer.style.translate = `${-scrollLeft}px ${-scrollTop}px`;
    this.gutter.style.translate = `0 ${-scrollTop}px`;
  }

  sendText() {
    if (this.textarea.value !== this.sentText) {
      this.sentText = this.textarea.value;
      this.component.setStateValue("typed", { text: this.sentText, revision: this.revision });
    }
  }

  rejectOversizedInput(event) {
    const { value, selectionStart, selectionEnd } = this.textarea;
    const added = event.data ?? event.dataTransfer?.getData("text/plain") ?? "";
    const length = value.length - (selectionEnd - selectionStart) + added.length;
    const { limit } = this.component.data;
    if (added && length > limit) {
      event.preventDefault();
      const [lengthText, limitText] = [length, limit].map((number) => number.toLocaleString("en"));
      this.errorMessage.textContent = `Not pasted: ${lengthText} characters is over the limit of ${limitText}.`;
    }
  }

  handleKeyDown(event) {
    // To avoid a keyboard trap, Tab indents only after typing or clicking in the editor, and not after Escape.
    if (event.isComposing || event.key === "Shift") return;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      this.sendText();
      this.component.setTriggerValue("submit", true);
    } else if (event.key === "Enter") {
      const line = this.textarea.value.slice(this.getLineStart(), this.textarea.selectionStart);
      this.insertText("\n" + line.match(/^\s*/)[0] + (line.trimEnd().endsWith(":") ? INDENT : ""));
    } else if (event.key === "Tab" && this.tabIndents) {
      this.indentSelection(event.shiftKey);
    } else {
      this.tabIndents = !["Escape", "Tab"].includes(event.key);
      return;
    }
    event.preventDefault();
  }

  getLineStart() {
    return this.textarea.value.slice(0, this.textarea.selectionStart).lastIndexOf("\n") + 1;
  }

  indentSelection(isDedent) {
    const { value, selectionStart, selectionEnd } = this.textarea;
    if (selectionStart === selectionEnd && !isDedent) return this.insertText(INDENT);
    const start = this.getLineStart();
    const lines = value.slice(start, selectionEnd);
    const reindented = isDedent ? lines.replace(/^( {1,4}|\t)/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
    if (reindented === lines) return;
    this.textarea.setSelectionRange(start, selectionEnd);
    this.insertText(reindented);
    if (selectionStart !== selectionEnd) this.textarea.setSelectionRange(start, start + reindented.length);
  }

  insertText(text) {
    document.execCommand("insertText", false, text); // no other API preserves the undo history
  }
}

export default function (component) {
  const parent = component.parentElement;
  if (!parent.editor?.textarea.isConnected) parent.editor = new Editor(parent);
  parent.editor.update(component);
}
