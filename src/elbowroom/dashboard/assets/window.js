// A conversation's window, request by request.

const KINDS = [
  ["unlogged", "Not in the log", "mist"],
  ["system", "System", "slate"],
  ["tools", "Tool definitions", "stone"],
  ["digest", "Digest", "teal"],
  ["notices", "Client's notices", "olive"],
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

const isCut = (turn) => turn.cut === "fold" || turn.cut === "compaction";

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
      ...(turn.miss ? [["Cache miss", dollars(turn.miss.cost)]] : []),
      ...(known(turn.before) ? [["Before the cut", whole(turn.before)]] : []),
      ...(turn.history > turn.tokens ? [["Untrimmed", whole(turn.history)]] : []),
    ],
  };
}

const missMarks = (turns, scale) =>
  turns.map((turn, index) => turn.miss && svg("circle", { class: "miss", cx: scale.x(index + 0.5), cy: scale.y(turn.tokens) - 6, r: 3.5 }));

const digestReading = (title, ref) => textReading(title, "The digest that the model saw", ref);

/** Lets each request open what stood for the old turns in it. */
function offerDigests(turns) {
  turns.forEach(({ digest, summary }, index) => {
    const title = `Request ${whole(index + 1)}`;
    const ofClient = summary && textReading(title, "The client's summary", summary);
    readings.set(`request-${index + 1}`, digest && digest !== summary ? digestReading(title, digest) : ofClient);
    readings.set(`summary-${index + 1}`, ofClient);
  });
}

function showDigest(index) {
  if (readings.get(`request-${index + 1}`)) openReading(`request-${index + 1}`);
}

function windowChart(turns) {
  offerDigests(turns);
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
    markers: turns.flatMap((turn, index) => (isCut(turn) ? [index] : [])),
    describe: (index) => describeTurn(turns, layers, index),
    onPick: showDigest,
    draw: (scale) => [
      stackedSteps(layers, scale),
      trimmed && untrimmedLine(turns, scale, top),
      cutMarks(turns, scale, top),
      budgetLine(turns, scale, top),
      missMarks(turns, scale),
    ],
  });
  const signs = cuts.map(([, { sign, name }]) => `${sign} ${name}`);
  return [picture, legend(layers, ...signs, turns.some((turn) => turn.miss) && [swatch("alarm", "round"), "Cache miss"], trimmed && "⋯ Untrimmed")];
}

/** `compactions` are digests that were written for a host and that no request shows. */
function cutsCard(turns, compactions = []) {
  const placed = turns.flatMap((turn, index) => {
    if (!isCut(turn)) return [];
    const { cut, time, before, tokens, kinds, digest, summary } = turn;
    const name = `${CUTS[cut].name} at request ${whole(index + 1)}`;
    return [{ name, time, before, after: tokens, size: kinds.digest, digest: digest !== summary && digest, summary: cut === "compaction" && summary && `summary-${index + 1}` }];
  });
  const others = compactions.map(({ time, data }) => ({ name: "Compaction", time, size: data.tokens, digest: data.digest }));
  const cuts = [...placed, ...others];
  for (const { name, digest } of cuts) readings.set(`digest-${digest}`, digestReading(name, digest));
  const opener = (title, name) => name && link(title, () => openReading(name));
  const size = (key) => (cut) => (known(cut[key]) ? whole(cut[key]) : "–");
  const columns = [
    ["", (cut) => cut.name],
    ["Read", (cut) => h("div", { class: "row" }, opener("The digest", cut.digest && `digest-${cut.digest}`), opener("The client's summary", cut.summary)), "prose"],
    ["When", (cut) => moment(cut.time)],
    ["Before", size("before"), "number"],
    ["After", size("after"), "number"],
    ["Digest", size("size"), "number"],
  ];
  const meaning = soft("In tokens. Before is the size that the request would have had without the cut.");
  return cuts.length > 0 && card("Folds and compactions", meaning, table(columns, cuts, { name: "cuts" }));
}

/** A column that opens each output. `readingOf` gives what it opens, under a name that starts with `prefix`. */
function outputColumn(outputs, prefix, readingOf) {
  const nameOf = (output) => `${prefix}-${output.shown}`;
  const shorten = placeNames(outputs.map((output) => output.label));
  for (const output of outputs) readings.set(nameOf(output), readingOf(output));
  return ["Output of", (output) => link(shorten(output.label), () => openReading(nameOf(output))), "wide"];
}

function compressedCard(outputs) {
  if (!outputs.length) return null;
  const removed = (output) => output.tokens_before - output.tokens_after;
  const columns = [
    outputColumn(outputs, "compared", comparisonReading),
    ["Treated as", (output) => tag(output.kind)],
    ["Without Elbowroom", (output) => whole(output.tokens_before), "number"],
    ["Sent", (output) => whole(output.tokens_after), "number"],
    ["Removed", (output) => [share(removed(output), output.tokens_before), meter(removed(output), output.tokens_before, "teal")], "number"],
  ];
  const rows = outputs.toSorted((a, b) => removed(b) - removed(a));
  return card("What the model saw", soft("Open an output to see it beside the original"), table(columns, rows, { name: "compressed" }));
}

function heaviestCard(outputs) {
  const size = ({ tokens_before: tokens }) => [whole(tokens), meter(tokens, outputs[0].tokens_before)];
  const columns = [outputColumn(outputs, "output", (output) => textReading(output.label, "Output", output.ref)), ["Tokens", size, "number"]];
  return outputs.length > 0 && card("The largest outputs", null, table(columns, outputs, { name: "largest" }));
}
