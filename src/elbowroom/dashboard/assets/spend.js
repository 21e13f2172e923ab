// Spend over time, and why it cost that.

const MODEL_COLORS = ["blue", "teal", "amber", "violet", "rose", "olive"];
const TOKEN_KINDS = [
  ["cache_read", "Cache reads", "sky"],
  ["cache_write", "Cache writes", "amber"],
  ["input", "Uncached input", "blue"],
  ["output", "Output", "violet"],
];
const MOST_PERIODS = 4000;

const allTokens = (usage) => sum(TOKEN_KINDS, ([key]) => usage[key]);
const costColumn = ["Cost", (row) => dollars(row.cost), "number"];

/** The rows with the idle periods between them put back, so that the axis is even. */
function everyPeriod(rows, by) {
  const named = new Map(rows.map((row) => [row[by], row]));
  const day = new Date(by === "month" ? `${rows[0][by]}-01` : rows[0][by]);
  const periods = [];
  for (let found = 0; found < rows.length; ) {
    if (Number.isNaN(day.getTime()) || periods.length > MOST_PERIODS) return rows;
    const name = day.toISOString().slice(0, by === "month" ? 7 : 10);
    found += named.has(name);
    periods.push(named.get(name) ?? { [by]: name, models: {} });
    if (by === "month") day.setUTCMonth(day.getUTCMonth() + 1);
    else day.setUTCDate(day.getUTCDate() + (by === "week" ? 7 : 1));
  }
  return periods;
}

/** One usage for each model, dearest first. */
function byModel(rows) {
  const models = new Map();
  for (const [name, usage] of rows.flatMap((row) => Object.entries(row.models))) {
    const total = models.get(name) ?? { name, cost: null, tokens: 0 };
    total.tokens += allTokens(usage);
    if (known(usage.cost)) total.cost += usage.cost;
    models.set(name, total);
  }
  const ranked = [...models.values()].sort((a, b) => b.cost - a.cost || b.tokens - a.tokens);
  return ranked.map((model, index) => ({ ...model, color: MODEL_COLORS[index] }));
}

function modelLayers(periods, models) {
  const priced = models.filter((model) => known(model.cost));
  const layer = (name, color, members) => {
    return { name, color, values: periods.map((row) => sum(members, (model) => row.models[model.name]?.cost ?? 0)) };
  };
  const others = priced.filter((model) => !model.color);
  const layers = priced.filter((model) => model.color).map((model) => layer(model.name, model.color, [model]));
  return others.length ? [...layers, layer("Other models", "slate", others)] : layers;
}

function spendChart({ rows, by }, models, unit) {
  const periods = everyPeriod(rows, by);
  const kindLayers = () => TOKEN_KINDS.map(([key, name, color]) => ({ name, color, values: periods.map((row) => row[key] ?? 0) }));
  const layers = unit === "cost" ? modelLayers(periods, models) : kindLayers();
  const format = unit === "cost" ? dollars : whole;
  const totals = periods.map((_, index) => sum(layers, ({ values }) => values[index]));
  const picture = chart({
    name: `Spend by ${by}`,
    count: periods.length,
    top: 1.08 * largest(totals),
    format: unit === "cost" ? axisDollars : short,
    labelAt: (index) => periods[index][by],
    stops: periods.flatMap((row, index) => (row.requests ? [index] : [])),
    draw: (scale) => stackedBars(layers, scale),
    describe(index) {
      const { requests = 0, unpriced_requests: unpriced, cost } = periods[index];
      const parts = layers.filter(({ values }) => values[index]).reverse();
      return {
        title: periods[index][by],
        remark: joined(counted(requests, "request"), unpriced && `${whole(unpriced)} unpriced`),
        rows: [
          ["In all", format(unit === "cost" && cost === null ? null : totals[index])],
          ...parts.map(({ name, values, color }) => [name, format(values[index]), color]),
        ],
      };
    },
  });
  return [picture, legend(layers)];
}

function spendTiles({ totals, extra, why }) {
  const prompt = totals.input + totals.cache_read + totals.cache_write;
  const unpriced = totals.unpriced_requests > 0 && `${whole(totals.unpriced_requests)} unpriced`;
  const beside = Object.values(extra).filter((usage) => usage.cost > 0);
  const more = beside.length > 0 && `${dollars(sum(beside, (usage) => usage.cost))} more for compaction and side requests`;
  const { saved, cache_misses: misses, resident } = why;
  return tiles(
    ["Estimated cost", dollars(totals.cost), joined(counted(totals.requests, "request"), unpriced, more)],
    ["Tokens", short(allTokens(totals)), `${share(totals.cache_read, prompt)} of input was cached`],
    ["Cache misses", misses.count ? dollars(misses.cost) : "None", misses.count > 0 && `in ${counted(misses.count, "request")}`],
    known(resident.share) && ["Resident share", share(resident.share, 1), "of input is the set-up"],
    saved && [
      "Saved by Elbowroom",
      known(saved.net_cost) ? dollars(saved.net_cost) : `${short(saved.net_tokens)} tokens`,
      known(saved.net_cost) ? "net of recalls, rewrites and notes" : "net of recalls",
      (saved.net_cost ?? saved.net_tokens) >= 0 ? "good" : "bad",
    ],
  );
}

function rankingCard(title, column, rows, nameOf, tokensOf) {
  const most = largest(rows, (row) => row.cost);
  const columns = [
    [column, nameOf, "wide"],
    ["Tokens", (row) => short(tokensOf(row)), "number"],
    ["Cost", (row) => [dollars(row.cost), meter(row.cost, most, row.color ?? "slate")], "number"],
  ];
  return rows.length > 0 && card(title, null, table(columns, rows, { limit: 6 }));
}

function savingsCard(saved) {
  const rows = [
    { name: "Kept out of requests", tokens: saved.removed_tokens, cost: saved.gross_cost },
    { name: "Less recalls", tokens: saved.recalled_tokens, cost: saved.recall_cost },
    { name: "Less cache rewrites", tokens: saved.rewritten_tokens, cost: saved.rewrite_cost },
    ...(saved.notes ? [{ name: "Less calls for notes", tokens: saved.notes_tokens, cost: saved.notes_cost }] : []),
    { name: "Net", cost: saved.net_cost },
  ];
  const columns = [["", (row) => row.name, "wide"], ["Tokens", (row) => known(row.tokens) && short(row.tokens), "number"], costColumn];
  const counts = joined(counted(saved.compressions, "compression"), counted(saved.folds, "fold"), counted(saved.recalls, "recall"));
  return card("What Elbowroom saved", soft(counts), table(columns, rows, { rowClass: (row) => row.name === "Net" && "ours" }));
}

function whyCards({ cache_misses: misses, largest_outputs: outputs, repeated_reads: reads, saved }) {
  const tokens = ["Tokens", (row) => short(row.tokens), "number"];
  const times = ["Times", (row) => whole(row.count), "number"];
  const list = (title, rows, ...columns) => rows.length > 0 && card(title, null, table([...columns, tokens, costColumn], rows, { limit: 6 }));
  const cause = (row) => row.explanation[0].toUpperCase() + row.explanation.slice(1);
  const cards = [
    list("Cache misses", misses.causes, ["Likely cause", cause, "prose"], times),
    list("The largest outputs", outputs, ["Output of", (row) => place(joined(row.tool, row.subject)), "wide"], ["Carried", (row) => `${whole(row.requests)}×`, "number"]),
    list("Repeated reads", reads.files, ["File", (row) => place(row.path), "wide"], times),
    saved && savingsCard(saved),
  ].filter(Boolean);
  return cards.length > 0 && [h("h2", { class: "section" }, "Why it cost that"), h("div", { class: "columns" }, cards)];
}

async function spendView({ days = "0", by = "day", source = "" }) {
  const chosen = { days, by, source };
  const report = await ask("spend", chosen);
  const filter = (name, key, options) => choice(name, options, chosen[key], (value) => go("spend", { ...chosen, [key]: value }));
  const top = [
    heading(
      "Spend",
      `By ${by}, in ${report.timezone === "local" ? "local time" : report.timezone}`,
      filter("Source", "source", [["", "All"], ["claude-code", "Claude Code"], ["codex", "Codex"], ["proxy", "Proxy"]]),
      filter("Range", "days", [["7", "7 days"], ["30", "30 days"], ["90", "90 days"], ["0", "Ever"]]),
    ),
    notices(report.warnings),
  ];
  if (!report.rows.length) {
    return [top, empty("No requests here", "Spend comes from the transcripts of Claude Code and Codex, and from the proxy's records.")];
  }
  const models = byModel(report.rows);
  const unit = known(report.totals.cost) ? "cost" : "tokens";
  const plot = h("div", { class: "stack" }, spendChart(report, models, unit));
  const units = choice("Unit", [["cost", "Dollars"], ["tokens", "Tokens"]], unit, (value) => replace(plot, spendChart(report, models, value)));
  const periods = filter("Period", "by", [["day", "Day"], ["week", "Week"], ["month", "Month"]]);
  const project = (row) => place(row.project || "(none)");
  return [
    top,
    spendTiles(report),
    card("Spend over time", h("div", { class: "row" }, unit === "cost" && units, periods), plot),
    h(
      "div",
      { class: "columns" },
      rankingCard("By model", "Model", models, (row) => row.name, (row) => row.tokens),
      rankingCard("By project", "Project", report.projects, project, allTokens),
    ),
    whyCards(report.why),
    soft(report.note),
  ];
}
