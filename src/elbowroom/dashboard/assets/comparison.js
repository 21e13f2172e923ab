// What the model saw beside the original. Both scroll as one, with each line level with its source.

// Of a long stretch that was left out, so many lines are shown at each end.
const EDGE_LINES = 2;
// A stretch as short as one record of JSON is shown whole.
const RECORD_LINES = 30;

/** Lines `from` to `to` of a text, of which those after the first `room` wait behind a button. */
function stretch(lines, from, to, className, room, contentOf = (line) => line) {
  const rows = (first, last) => lines.slice(first, last).map((line, offset) => numberedLine(first + offset + 1, contentOf(line), className));
  if (to - from <= room + 2 * EDGE_LINES) return rows(from, to);
  const onclick = () => {
    const list = button.closest(".lines");
    button.replaceWith(...[stretch(lines, from + room, to - EDGE_LINES, className, PAGE_LINES, contentOf)].flat(Infinity));
    list.focus({ preventScroll: true });
  };
  const button = h("button", { type: "button", class: `more ${className}`, onclick }, `Show ${counted(to - from - room - EDGE_LINES, "more line")}`);
  return [rows(from, from + room), button, rows(to - EDGE_LINES, to)];
}

function comparedRows(shown, original, blocks) {
  const pair = (left, right, className) => h("div", { class: "pair" }, h("div", null, left), h("div", { class: className }, right));
  let [left, right] = [0, 0];
  return blocks.map(([kind, shownCount, originalCount]) => {
    const [start, first] = [left, right];
    [left, right] = [left + shownCount, right + originalCount];
    if (kind === "replaced") {
      const written = stretch(shown, start, left, "added", Infinity, withReferences);
      return pair(written, stretch(original, first, right, "cut", originalCount <= RECORD_LINES ? originalCount : Math.max(EDGE_LINES, Math.min(shownCount, PAGE_LINES))));
    }
    const className = kind === "reworded" && kind;
    const line = (lines, index) => numberedLine(index + 1, lines[index], className);
    return Array.from({ length: shownCount }, (_, offset) => pair(line(shown, start + offset), line(original, first + offset)));
  });
}

async function comparisonPane(output) {
  const sources = await Promise.all([readText(output.shown), readText(output.ref)]);
  const [shown, original] = sources.map(({ text }) => linesOf(text));
  const rows = comparedRows(shown, original, await readAlignment(output));
  const meanings = [["added", "Elbowroom's wording"], ["cut", "Left out or rewritten"], ["reworded", "Shortened"]];
  return h(
    "section",
    { class: "pane" },
    h("div", { class: "pair" }, paneHeader("What the model saw", joined(counted(shown.length, "line"), counted(output.tokens_after, "token"))), paneHeader("The original", counted(original.length, "line"))),
    notices(sources.map(cutNotice)),
    h("div", { class: "lines compared", tabindex: 0, role: "group", "aria-label": "Comparison" }, rows),
    h("footer", { class: "row legend" }, meanings.map(([className, meaning]) => h("span", null, h("i", { class: `swatch ${className}` }), meaning))),
  );
}

const comparisonReading = (output) => async () => {
  const pane = await comparisonPane(output).catch((error) => h("section", { class: "pane" }, failure(error)));
  return { title: output.label, panes: [pane] };
};
