// Spend over time, and why it cost that.

const MODEL_COLORS = ["blue", "teal", "amber", "violet", "rose", "olive"];
const TOKEN_KINDS = [
  ["cache_read", "Cache reads", "sky"],
  ["cache_write", "Cache writes", "amber"],
  ["input", "Uncached input", "blue"],
  ["output", "Output", "violet"],
];
const MOST_PERIODS = 4000;

/** The address of the sessions that make up a figure, in the range and source that Spend shows. */
function sessionsBehind(focus) {
  const { source, days, since, until } = here().parameters;
  return { source, days, since, until, ...focus };
}

const behind = (content, focus) => h("a", { class: "figure", href: address("sessions", sessionsBehind(focus)) }, content);

/** The first and last day of a period. A week is named by its Monday. */
function daysOf(period, by) {
  const since = by === "month" ? `${period}-01` : period;
  const last = new Date(since);
  if (by === "month") last.setUTCMonth(last.getUTCMonth() + 1, 0);
  if (by === "week") last.setUTCDate(last.getUTCDate() + 6);
  return { since, until: last.toISOString().slice(0, 10) };
}

/** The rows with the idle periods between them put back, so that the axis is even. */
function everyPeriod(rows, by) {
  const named = new Map(rows.map((row) => [row[by], row]));
  const date = new Date(by === "month" ? `${rows[0][by]}-01` : rows[0][by]);
  const periods = [];
  for (let found = 0; found < rows.length; ) {
    if (Number.isNaN(date.getTime()) || periods.length > MOST_PERIODS) return rows;
    const name = date.toISOString().slice(0, by === "month" ? 7 : 10);
    found += named.has(name);
    periods.push(named.get(name) ?? { [by]: name, models: {} });
    if (by === "month") date.setUTCMonth(date.getUTCMonth() + 1);
    else date.setUTCDate(date.getUTCDate() + (by === "week" ? 7 : 1));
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

function spendChart({ rows, by, since, until }, models, unit) {
  const periods = everyPeriod(rows, by);
  const kindLayers = () => TOKEN_KINDS.map(([key, name, color]) => ({ name, color, values: periods.map((row) => row[key] ?? 0) }));
  const layers = unit === "cost" ? modelLayers(periods, models) : kindLayers();
  const format = unit === "cost" ? dollars : whole;
  const totals = periods.map((_, index) => sum(layers, ({ values }) => values[index]));
  const bars = periods.flatMap((row, index) => (row.requests ? [index] : []));
  const picture = chart({
    name: `Spend by ${by}`,
    count: periods.length,
    top: 1.08 * largest(totals),
    format: unit === "cost" ? axisDollars : short,
    labelAt: (index) => periods[index][by],
    stops: bars,
    bars,
    draw: (scale) => stackedBars(layers, scale),
    onPick(index) {
      // The range may begin or end inside a period.
      const days = daysOf(periods[index][by], by);
      const focus = { days: "", since: since > days.since ? since : days.since, until: until < days.until ? until : days.until };
      if (periods[index].requests) go("sessions", sessionsBehind(focus));
    },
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
  return [picture, legend(layers, "A bar opens its sessions")];
}

function savedTile(saved, show = (text) => text) {
  const remark = known(saved.net_cost) ? "net of recalls, rewrites and notes" : "net of recalls";
  return ["Saved by Elbowroom", show(savedText(saved), { sort: "saved" }), remark, (saved.net_cost ?? saved.net_tokens) >= 0 ? "good" : "bad"];
}

function spendTiles({ totals, extra, why }) {
  const prompt = totals.input + totals.cache_read + totals.cache_write;
  const unpriced = totals.unpriced_requests > 0 && `${whole(totals.unpriced_requests)} unpriced`;
  const { saved, cache_misses: misses, resident } = why;
  return tiles(
    ["Estimated cost", behind(dollars(totals.cost)), joined(counted(totals.requests, "request"), unpriced, extraCost(extra) && `and ${extraCost(extra)}`)],
    ["Tokens", behind(short(allTokens(totals)), { sort: "tokens" }), `${share(totals.cache_read, prompt)} of input was cached`],
    ["Cache misses", misses.count ? behind(dollars(misses.cost), { sort: "misses" }) : "None", misses.count > 0 && `in ${counted(misses.count, "request")}`],
    known(resident.share) && ["Resident share", behind(share(resident.share, 1), { sort: "resident" }), ["of input is ", h("a", { href: address("audit") }, "the set-up")]],
    saved && savedTile(saved, behind),
  );
}

function rankingCard(title, column, rows, { nameOf, tokensOf, focusOf }) {
  const most = largest(rows, (row) => row.cost);
  const columns = [
    [column, (row) => behind(nameOf(row), focusOf(row)), "wide"],
    ["Tokens", (row) => short(tokensOf(row)), "number"],
    ["Cost", (row) => [behind(dollars(row.cost), focusOf(row)), meter(row.cost, most, row.color ?? "slate")], "number"],
  ];
  return rows.length > 0 && card(title, null, table(columns, rows, { limit: 6, name: title }));
}

function savingsCard(saved, show) {
  const rows = [
    { name: "Kept out of requests", tokens: saved.removed_tokens, cost: saved.gross_cost },
    { name: "Less recalls", tokens: saved.recalled_tokens, cost: saved.recall_cost },
    { name: "Less cache rewrites", tokens: saved.rewritten_tokens, cost: saved.rewrite_cost },
    ...(saved.notes ? [{ name: "Less calls for notes", tokens: saved.notes_tokens, cost: saved.notes_cost }] : []),
    ...(saved.summary_cost ? [{ name: "Less summaries", cost: saved.summary_cost }] : []),
    { name: "Net", cost: saved.net_cost },
  ];
  const columns = [["", (row) => row.name, "wide"], ["Tokens", (row) => known(row.tokens) && short(row.tokens), "number"], ["Cost", (row) => show(dollars(row.cost), { sort: "saved" }), "number"]];
  const counts = joined(...["compression", "fold", "recall"].map((noun) => saved[`${noun}s`] && counted(saved[`${noun}s`], noun)));
  return card("What Elbowroom saved", soft(counts), table(columns, rows, { rowClass: (row) => row.name === "Net" && "ours" }));
}

/** `show(figure, focus)` may make a link of each figure. */
function whyCards({ cache_misses: misses, largest_outputs: outputs, repeated_reads: reads, saved }, show = (text) => text) {
  const tokens = ["Tokens", (row) => short(row.tokens), "number"];
  const times = ["Times", (row) => whole(row.count), "number"];
  const list = (title, rows, cost, ...columns) => rows.length > 0 && card(title, null, table([...columns, tokens, ["Cost", cost, "number"]], rows, { limit: 6, name: title }));
  const labelOf = (row) => joined(row.tool, row.subject);
  const [output, file] = [placeNames(outputs.map(labelOf)), placeNames(reads.files.map((row) => row.path))];
  const carried = ["Carried", (row) => `${whole(row.requests)}×`, "number"];
  const cards = [
    list("Cache misses", misses.causes, (row) => show(dollars(row.cost), { cause: row.cause, sort: "misses" }), ["Likely cause", (row) => capitalised(row.explanation), "prose"], times),
    list("The largest outputs", outputs, (row) => sessionLink(dollars(row.cost), row.session), ["Output of", (row) => output(labelOf(row)), "wide"], carried),
    list("Repeated reads", reads.files, (row) => show(dollars(row.cost), { file: row.path, sort: "reads" }), ["File", (row) => file(row.path), "wide"], times),
    saved && savingsCard(saved, show),
  ].filter(Boolean);
  return cards.length > 0 && [h("h2", { class: "section" }, "Why it cost that"), h("div", { class: "columns" }, cards)];
}

// The order of the sessions behind a remedy. Any other cause is one of cache misses.
const REMEDY_SORTS = { length: "tokens", outputs: "tokens", repeats: "reads", resident: "resident" };

function remediesCard(remedies, show = (text) => text) {
  const advice = ({ problem, remedy, command }) => [h("p", null, h("b", null, `${capitalised(problem)}.`), " ", withCode(remedy)), command && commandLine(command)];
  const focusOf = ({ cause }) => (REMEDY_SORTS[cause] ? { sort: REMEDY_SORTS[cause] } : { cause, sort: "misses" });
  const columns = [["", advice, "prose"], ["Would have saved", (row) => show(dollars(row.saves), focusOf(row)), "number"]];
  return remedies.length > 0 && card("What to do", soft("The savings overlap, so they do not add up"), table(columns, remedies, { limit: 4, name: "remedies" }));
}

/** The library sees what it sends, but not what the provider bills. */
function savingsAlone(saved) {
  const why = "No usage was recorded, so there is no cost to show. The library sees its requests, but not the provider's replies.";
  return [h("p", { class: "soft" }, why), tiles(savedTile(saved, behind)), savingsCard(saved, behind)];
}

async function spendView(parameters) {
  const { source, days, since, until, by = "day" } = parameters;
  const report = await ask("spend", { source, days, since, until, by });
  const zone = report.timezone === "local" ? "local time" : report.timezone;
  const top = [heading("Spend", `By ${by}, in ${zone}`, scopeChoices("spend", parameters)), notices(report.warnings)];
  if (!report.rows.length) {
    if (report.why.saved) return [top, savingsAlone(report.why.saved), soft(report.note)];
    const isNarrowed = source || +days || since || until;
    const advice = isNarrowed ? "Try another source or a longer range." : ["Spend comes from the clients' transcripts and the proxy. ", h("a", { href: address("sessions") }, "Sessions"), " says how to begin."];
    return [top, empty("No requests here", advice)];
  }
  const models = byModel(report.rows);
  const plot = h("div", { class: "stack" });
  const isPriced = known(report.totals.cost);
  const units = keptChoice("Unit", "unit", [isPriced && ["cost", "Dollars"], ["tokens", "Tokens"]].filter(Boolean), (unit) => replace(plot, spendChart(report, models, unit)));
  const periods = choice("Period", [["day", "Day"], ["week", "Week"], ["month", "Month"]], by, (value) => go("spend", { ...here().parameters, by: value }));
  const project = placeNames(report.projects.map((row) => row.project));
  return [
    top,
    spendTiles(report),
    card("Spend over time", h("div", { class: "row" }, isPriced && units, periods), plot),
    h(
      "div",
      { class: "columns" },
      rankingCard("By model", "Model", models, { nameOf: (row) => row.name, tokensOf: (row) => row.tokens, focusOf: (row) => ({ model: row.name }) }),
      rankingCard("By project", "Project", report.projects, { nameOf: (row) => project(row.project), tokensOf: allTokens, focusOf: (row) => ({ project: row.project }) }),
    ),
    remediesCard(report.remedies, behind),
    whyCards(report.why, behind),
    soft(report.note),
  ];
}
