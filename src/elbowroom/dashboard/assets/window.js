// A conversation's window, request by request.

const KINDS = [
  ["unlogged", "Not in the log", "mist"],
  ["system", "System", "slate"],
  ["tools", "Tool definitions", "stone"],
  ["digest", "Digest", "teal"],
  ["user", "User", "amber"],
  ["assistant", "Assistant", "violet"],
  ["thinking", "Thinking", "lilac"],
  ["calls", "Tool calls", "sky"],
  ["results", "Tool results", "blue"],
  ["media", "Media", "rose"],
];
const CUTS = {
  fold: { name: "Fold", sign: "▼", shape: "m-5,-9 h10 l-5,8 z" },
  compaction: { name: "Compaction", sign: "◆", shape: "m0,-11 l5,5 l-5,5 l-5,-5 z" },
  rewrite: { name: "Cache rewritten", sign: "▮", shape: "m-1,-8 h2 v6 h-2 z" },
};

function cutMarks(turns, scale, top) {
  return turns.map((turn, index) => {
    if (!turn.cut) return null;
    const [x, y] = [scale.x(index), scale.y(top)];
    const stem = turn.cut !== "rewrite" && svg("line", { x1: x, x2: x, y1: y, y2: scale.y(0) });
    const head = svg("path", { d: `M${x},${y} ${CUTS[turn.cut].shape}` });
    return svg("g", { class: "mark", "data-cut": turn.cut }, stem, head);
  });
}

function budgetLine(turns, scale, top) {
  const last = turns.at(-1).budget;
  if (!last || last > top) return null;
  const level = (turn) => scale.y(Math.min(top, turn.budget || last));
  const steps = turns.map((turn, index) => `V${level(turn)}H${scale.x(index + 1)}`);
  const label = { class: "limit-label", x: scale.x(0) + 6, y: scale.y(last) - 6 };
  return [
    svg("path", { class: "limit", fill: "none", d: `M${scale.x(0)},${level(turns[0])}${steps.join("")}` }),
    svg("text", label, `Budget ${short(last)}`),
  ];
}

/** The history as it would have been sent untrimmed, until it leaves the chart. */
function untrimmedLine(turns, scale, top) {
  const leaves = turns.findIndex((turn) => turn.history > top);
  const inside = leaves < 0 ? turns : turns.slice(0, leaves + 1);
  const points = staircase(inside.map((turn) => Math.min(top, turn.history)), scale);
  return svg("polyline", { class: "ghost", points: (leaves < 0 ? points : points.slice(0, -1)).join(" ") });
}

function describeTurn(turns, layers, index) {
  const turn = turns[index];
  const kinds = layers.filter(({ values }) => values[index]).reverse();
  return {
    title: joined(`Request ${whole(index + 1)}`, CUTS[turn.cut]?.name),
    remark: joined(moment(turn.time), turn.label),
    rows: [
      ["In the window", whole(turn.tokens)],
      ...kinds.map(({ name, values, color }) => [name, whole(values[index]), color]),
      ...(known(turn.cached) ? [["Cached prefix", share(turn.cached, turn.tokens)]] : []),
      ...(turn.history > turn.tokens ? [["Untrimmed", whole(turn.history)]] : []),
    ],
  };
}

function showDigest(turns, index) {
  const start = turns.findLastIndex((turn, at) => at <= index && turn.cut && turn.digest === turns[index].digest);
  const name = turns[start]?.cut === "compaction" ? "The client's summary" : "The digest that the model saw";
  if (turns[index].digest) showText(`Request ${whole(index + 1)}`, name, turns[index].digest);
}

function windowChart(turns) {
  const layers = KINDS.map(([key, name, color]) => {
    return { key, name, color, values: turns.map((turn) => turn.kinds[key] ?? 0) };
  }).filter(({ values }) => values.some(Boolean));
  const peak = largest(turns, (turn) => turn.tokens);
  // A budget far above the conversation would flatten it.
  const top = 1.12 * Math.max(peak, largest(turns, (turn) => (turn.budget < 3 * peak ? turn.budget : 0)));
  const trimmed = turns.some((turn) => turn.history > turn.tokens);
  const cuts = Object.entries(CUTS).filter(([key]) => turns.some((turn) => turn.cut === key));
  const picture = chart({
    name: "Tokens in the window, by request",
    count: turns.length,
    top,
    format: short,
    numbered: true,
    labelAt: (index) => whole(index + 1),
    stops: turns.flatMap((turn, index) => (turn.cut ? [index] : [])),
    describe: (index) => describeTurn(turns, layers, index),
    onPick: (index) => showDigest(turns, index),
    draw: (scale) => [
      stackedSteps(layers, scale),
      trimmed && untrimmedLine(turns, scale, top),
      cutMarks(turns, scale, top),
      budgetLine(turns, scale, top),
    ],
  });
  const signs = cuts.map(([, { sign, name }]) => `${sign} ${name}`);
  return [picture, legend(layers, ...signs, trimmed && "⋯ Untrimmed")];
}

function cutsCard(turns) {
  const cuts = turns.flatMap((turn, index) => (["fold", "compaction"].includes(turn.cut) ? [{ turn, index }] : []));
  if (!cuts.length) return null;
  const name = ({ turn, index }) => `${CUTS[turn.cut].name} at request ${whole(index + 1)}`;
  const columns = [
    ["", (cut) => (cut.turn.digest ? link(name(cut), () => showDigest(turns, cut.index)) : name(cut)), "wide"],
    ["When", ({ turn }) => moment(turn.time)],
    ["Before", ({ index }) => (index ? whole(turns[index - 1].tokens) : "–"), "number"],
    ["After", ({ turn }) => whole(turn.tokens), "number"],
    ["Digest", ({ turn }) => whole(turn.kinds.digest ?? 0), "number"],
  ];
  return card("What stood in for the old turns", soft("tokens"), table(columns, cuts));
}

const outputColumn = (open) => ["Output of", (output) => link(place(output.label), () => open(output)), "wide"];

function compressedCard(outputs) {
  if (!outputs.length) return null;
  const removed = (output) => output.tokens_before - output.tokens_after;
  const columns = [
    outputColumn(showBeside),
    ["Treated as", (output) => tag(output.kind)],
    ["Original", (output) => whole(output.tokens_before), "number"],
    ["Sent", (output) => whole(output.tokens_after), "number"],
    ["Removed", (output) => [share(removed(output), output.tokens_before), meter(removed(output), output.tokens_before, "teal")], "number"],
  ];
  const rows = outputs.toSorted((a, b) => removed(b) - removed(a));
  return card("What the model saw", soft("Open an output to see it beside the original"), table(columns, rows));
}

function heaviestCard(outputs) {
  const size = ({ tokens_before: tokens }) => [whole(tokens), meter(tokens, outputs[0].tokens_before)];
  const columns = [outputColumn((output) => showText(output.label, "Output", output.ref)), ["Tokens", size, "number"]];
  return outputs.length > 0 && card("The largest outputs", null, table(columns, outputs));
}
