// A dialog that shows archived texts: one alone, or what the model saw beside the original.

const REFERENCE = /\b(er_[0-9a-f]{16})\b/;
const PAGE_LINES = 1500;

function withReferences(line, open) {
  return line.split(REFERENCE).map((piece, index) => (index % 2 ? link(piece, () => open(piece)) : piece));
}

function lineList(name, lines, { classOf, found, open }) {
  const list = h("div", { class: "lines", tabindex: 0, role: "group", "aria-label": name });
  const rows = (from, to) =>
    lines.slice(from, to).map((line, offset) => {
      const number = from + offset + 1;
      const attributes = { "data-number": number, class: number === found ? "found" : classOf?.(line) };
      return h("div", attributes, h("span", null, withReferences(line, open)));
    });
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
    replace(
      list,
      first > 0 && turn(`${counted(first, "earlier line")}`, first - PAGE_LINES),
      rows(first, last),
      last < lines.length && turn(`${counted(lines.length - last, "more line")}`, last),
    );
  }
  showPage(found ? Math.floor((Math.min(found, lines.length) - 1) / PAGE_LINES) * PAGE_LINES : 0);
  return list;
}

/** `source` is what `readText` gave, or the error that it raised. */
function pane(name, source, { remark, ...options }) {
  const frame = (facts, ...body) =>
    h("section", { class: "pane" }, h("header", { class: "row spread" }, h("h3", null, name), soft(facts)), body);
  if (source instanceof Error) return frame("", failure(source));
  const lines = source.text.split("\n");
  const cut = source.whole ? null : `Only the start of its ${whole(source.chars)} characters is shown here.`;
  return frame(joined(counted(lines.length, "line"), remark), notices([cut]), lineList(name, lines, options));
}

const attempt = (ref) => readText(ref).catch((error) => error);

function openDialog(title, build) {
  const panes = h("div", { class: "panes" });
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const header = h("header", { class: "row spread" }, h("h2", null, title), close);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, header, panes);
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  // A reference opens in the right-hand pane, so that the text that cites it stays in view.
  async function open(ref) {
    const opened = pane(`Original ${ref}`, await attempt(ref), { open });
    panes.children[1]?.remove();
    panes.append(opened);
    opened.querySelector(".lines")?.focus();
  }
  replace(panes, build(open));
  document.body.append(dialog);
  dialog.showModal();
  panes.querySelector(".lines")?.focus();
  panes.querySelector(".found")?.scrollIntoView({ block: "center" });
}

async function showText(title, name, ref, found) {
  const source = await attempt(ref);
  openDialog(title, (open) => pane(name, source, { remark: ref, found, open }));
}

async function showBeside(output) {
  const [shown, original] = await Promise.all([attempt(output.shown), attempt(output.ref)]);
  const linesOf = (source) => new Set(source.text?.split("\n").map((line) => line.trim()).filter(Boolean));
  const [sent, archived] = [linesOf(shown), linesOf(original)];
  // Where the whole text was respelled, as JSON is, colouring every line would say nothing.
  const comparable = [...sent].filter((line) => archived.has(line)).length > sent.size / 5;
  const side = (name, source, tokens, other, className, meaning, open) =>
    pane(name, source, {
      remark: joined(counted(tokens, "token"), comparable && meaning),
      classOf: (line) => comparable && line.trim() !== "" && !other.has(line.trim()) && className,
      open,
    });
  openDialog(output.label, (open) => [
    side("What the model saw", shown, output.tokens_after, archived, "added", "green is Elbowroom's wording", open),
    side("The original", original, output.tokens_before, sent, "cut", "red was left out or reworded", open),
  ]);
}
