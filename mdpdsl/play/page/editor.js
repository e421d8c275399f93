// The browser's half of editor.py.
//
// NiceGUI sends only differences, over a socket that drops large ones without telling the sender.
// So the whole text goes by HTTP instead, until the server has confirmed it.

import { EditorState, EditorView, StateEffect } from "nicegui-codemirror";

const RETRY_MS = 1000, PATIENCE_MS = 3000;
// What was typed into a version that has since been replaced, each with its address.
const late = [];

class Editor {
  constructor(element, { address, fileName, maxBytes }) {
    const view = element.editor;
    Object.assign(this, { view, address, fileName, sent: element.value, queue: Promise.resolve() });
    element.emitting = false;
    // Undo and redo skip filters, but they lead only to texts that have passed.
    const admit = (change) => {
      if (!change.docChanged) return change;
      if (!socket.connected) return [];
      if (new TextEncoder().encode(change.newDoc.toString()).length <= maxBytes) return change;
      const limit = maxBytes.toLocaleString("en");
      const message = `That was left out: the text would have more than ${limit} bytes.`;
      Quasar.Notify.create({ message, type: "negative" });
      return [];
    };
    const extensions = [
      EditorState.transactionFilter.of(admit),
      EditorView.updateListener.of((update) => update.docChanged && this.send()),
      EditorView.contentAttributes.of({ "aria-label": "The text of the model" }),
    ];
    view.dispatch({ effects: StateEffect.appendConfig.of(extensions) });
    // Keep the cursor in sight when errors take up room.
    const showCursor = () => view.hasFocus && view.dispatch({ scrollIntoView: true });
    new ResizeObserver(showCursor).observe(view.dom);
    this.send();
  }

  get text() {
    return this.view.state.doc.toString();
  }

  // One request at a time, so that none overtakes another. It answers whether the text arrived.
  send(evenIfSent = false) {
    return (this.queue = this.queue.then(async () => {
      const body = this.text;
      if (body === this.sent && !late.length && !evenIfSent) return true;
      clearTimeout(this.timer);
      this.timer = setTimeout(() => showCutOff(true), PATIENCE_MS);
      const { address } = this;
      while (late.length && (await put(...late[0]))) late.shift();
      const ok = !late.length && (await put(address, body));
      clearTimeout(this.timer);
      this.sent = ok ? body : null;
      if (!ok) this.timer = setTimeout(() => this.send(), RETRY_MS);
      showCutOff(!ok || !socket.connected);
      return ok;
    }));
  }

  // Only what differs is replaced, so the cursor stays where it was.
  replace(text) {
    const old = this.text, { head } = this.view.state.selection.main;
    if (old !== this.sent) late.push([this.address, old]);
    let from = 0, kept = 0;
    const shorter = Math.min(old.length, text.length);
    while (from < shorter && old[from] === text[from]) from++;
    while (from + kept < shorter && old.at(-1 - kept) === text.at(-1 - kept)) kept++;
    const to = old.length - kept, insert = text.slice(from, text.length - kept);
    const selection = from < head && head < to ? { anchor: Math.min(head, from + insert.length) } : undefined;
    this.sent = text;
    this.view.dispatch({ changes: { from, to, insert }, selection, userEvent: "disk" });
  }

  download() {
    download(new TextEncoder().encode(this.text), this.fileName, "text/plain");
  }
}

async function put(address, body) {
  return (await fetch(address, { method: "PUT", body }).catch(() => ({ ok: false }))).ok;
}

function showCutOff(isCutOff) {
  document.documentElement.classList.toggle("is-cut-off", isCutOff);
}

function watchConnection() {
  socket.on("disconnect", () => showCutOff(true));
  socket.on("connect", () => showCutOff(false));
  // NiceGUI would reload on most errors. This one comes from our own server, which has forgotten
  // the page after a long break, but not the text.
  socket.off("connect_error").on("connect_error", async ({ message }) => {
    if (message === "Implicit handshake failed" && (await editor.send())) {
      removeEventListener("beforeunload", askBeforeLeaving);
      location.reload();
    }
  });
  addEventListener("beforeunload", askBeforeLeaving);
}

function askBeforeLeaving(event) {
  const isUnsaved = document.querySelector(".saved").textContent;
  if (late.length || editor.text !== editor.sent || (isUnsaved && !socket.connected)) event.preventDefault();
}

window.attachEditor = async (element, settings) => {
  await element.editorPromise;
  if (!window.editor) watchConnection();
  window.editor = new Editor(element, settings);
};

window.followDraft = async (element, { address, fileName, text }) => {
  await element.editorPromise;
  if (text !== null) editor.replace(text);
  Object.assign(editor, { address, fileName });
  editor.send();
};
