// A dialog that shows a text over the page. The address names it, so Reload keeps it open and Back closes it.

const REFERENCE = /\b(er_[0-9a-f]{16})\b/;
const PAGE_LINES = 1500;

// What the view on the page can open: for each name, a function that gives {title, panes}.
const readings = new Map();
let shownReading = null;

function openReading(name) {
  const { scroll, rows } = position();
  history.pushState({ overPage: true }, "", addressWith({ ...CLOSED, open: name }));
  position({ scroll, rows });
  return drawReading();
}

function closeReading() {
  if (history.state?.overPage) return history.back();
  remember(CLOSED);
  return drawReading();
}

/** A reference opens in the right-hand pane, so that the text that cites it stays in view. */
function cite(ref) {
  remember({ cited: ref });
  drawReading();
}

const linesOf = (text) => text.replace(/\n$/, "").split("\n");
const withReferences = (line) => line.split(REFERENCE).map((piece, index) => (index % 2 ? link(piece, () => cite(piece)) : piece));

const numberedLine = (number, content, className) => h("div", { class: ["line", className].filter(Boolean).join(" "), "data-number": number }, h("span", null, content));

/** `found` is {line, mark}, where `mark(text)` gives that line's content. */
function lineList(name, lines, firstNumber, found) {
  const list = h("div", { class: "lines", tabindex: 0, role: "group", "aria-label": name });
  const row = (line, number) => (number === found?.line ? numberedLine(number, found.mark(line), "found") : numberedLine(number, withReferences(line)));
  function showPage(first) {
    const last = Math.min(lines.length, first + PAGE_LINES);
    const turn = (label, to) => {
      const onclick = () => {
        showPage(to);
        list.scrollTop = to < first ? list.scrollHeight : 0;
        list.focus();
      };
      return h("button", { type: "button", onclick }, label);
    };
    list.dataset.first = first;
    replace(
      list,
      first > 0 && turn(counted(first, "earlier line"), first - PAGE_LINES),
      lines.slice(first, last).map((line, offset) => row(line, firstNumber + first + offset)),
      last < lines.length && turn(counted(lines.length - last, "more line"), last),
    );
  }
  const foundAt = found ? Math.min(Math.max(found.line - firstNumber, 0), lines.length - 1) : 0;
  const kept = position().read?.[name]?.first;
  showPage(kept < lines.length ? kept : foundAt - (foundAt % PAGE_LINES));
  return list;
}

const paneHeader = (name, facts) => h("header", { class: "row spread" }, h("h3", null, name), soft(facts));
const cutNotice = (source) => !source.whole && `Only a part of its ${whole(source.chars)} characters is shown. elbowroom recall prints it all.`;

async function textPane(name, ref, found) {
  const source = await readText(ref, found).catch((error) => error);
  if (source instanceof Error) return h("section", { class: "pane" }, paneHeader(name), failure(source));
  const lines = linesOf(source.text);
  const header = paneHeader(name, joined(counted(lines.length, "line"), ref));
  return h("section", { class: "pane" }, header, notices([cutNotice(source)]), lineList(name, lines, source.first_line, found));
}

const textReading = (title, name, ref, found) => async () => ({ title, panes: [await textPane(name, ref, found)] });

/** Returns to where the reader had scrolled, or else to the words that were found. */
function settle(pane) {
  const list = pane.querySelector(".lines");
  if (!list) return;
  const name = list.getAttribute("aria-label");
  const kept = position().read?.[name];
  list.focus();
  if (kept) list.scrollTop = kept.top;
  else (list.querySelector("mark.best") ?? list.querySelector(".found"))?.scrollIntoView({ block: "center" });
  list.addEventListener("scroll", () => position({ read: { ...position().read, [name]: { top: list.scrollTop, first: +(list.dataset.first ?? 0) } } }));
}

function openDialog({ title, panes }) {
  const oncancel = (event) => {
    event.preventDefault();
    closeReading();
  };
  const header = h("header", { class: "row spread" }, h("h2", null, title), h("button", { type: "button", onclick: closeReading }, "Close"));
  const onclick = (event) => event.target === dialog && closeReading();
  // A browser may close a dialog without asking, when no click or key has opened it.
  const onkeydown = (event) => event.key === "Escape" && oncancel(event);
  const dialog = h("dialog", { "aria-label": title, oncancel, onclick, onkeydown }, header, h("div", { class: "panes" }, panes));
  document.body.append(dialog);
  dialog.showModal();
  settle(panes[0]);
  return dialog;
}

function removeDialog() {
  shownReading?.dialog.close();
  shownReading?.dialog.remove();
  shownReading = null;
}

/** Makes the dialog agree with the address. */
async function drawReading() {
  const asked = location.hash;
  const { open, cited } = here().parameters;
  if (shownReading?.open !== open) {
    removeDialog();
    const reading = readings.get(open) ?? (REFERENCE.test(open) && textReading(open, "The original", open));
    const content = reading && (await reading());
    if (!content || location.hash !== asked || shownReading) return;
    shownReading = { open, dialog: openDialog(content) };
  }
  if (!shownReading || shownReading.cited === cited) return;
  const pane = cited && (await textPane("What the reference stands for", cited));
  if (location.hash !== asked || !shownReading) return;
  shownReading.citedPane?.remove();
  Object.assign(shownReading, { cited, citedPane: pane || null });
  if (!pane) return;
  shownReading.dialog.querySelector(".panes").append(pane);
  settle(pane);
}
