// The list of sessions. Every figure of spend elsewhere leads here, to the sessions that make it up.

const RANGES = [["7", "7 days"], ["30", "30 days"], ["90", "90 days"], ["", "Ever"]];
const NO_FOCUS = { project: "", model: "", cause: "", file: "", since: "", until: "" };

const sessionLink = (content, id) => h("a", { href: address("session", { id }) }, content);
const allTokens = (usage) => sum(["cache_read", "cache_write", "input", "output"], (key) => usage[key] ?? 0);

/** The choices of source and range, which the server applies. */
function scopeChoices(view, { source = "", days = "", since, until }) {
  const change = (chosen) => go(view, { ...here().parameters, ...chosen });
  const sources = [["", "All"], ...Object.entries(SOURCES).filter(([name]) => name !== "store")];
  const range = since || until ? null : days.replace(/^0$/, "");
  return [
    choice("Source", sources, source, (value) => change({ source: value })),
    choice("Range", RANGES, range, (value) => change({ days: value, since: "", until: "" })),
  ];
}

function firstSteps() {
  const step = (command, purpose) => h("li", null, h("p", null, purpose), commandLine(command));
  return card(
    "No sessions yet",
    null,
    h("p", { class: "soft" }, `Sessions of ${Object.values(PAGE.clients).join(", ")} appear here by themselves, as do those that use the proxy or the library.`),
    h(
      "ol",
      { class: "steps" },
      step("elbowroom install claude-code", "Add Elbowroom to your agent. In place of claude-code you can name codex, pi or opencode."),
      h("li", null, "Work with the agent as usual, then reload this page."),
      step("elbowroom replay --example --html example.html", "To see a session now, write the example to a file and open it."),
    ),
    h("p", null, "The ", h("a", { href: address("audit") }, "audit"), " needs no session: it shows what fills the window before the first prompt."),
  );
}

/** What was saved, in dollars if they are known. */
const savedText = (saved) => (known(saved.net_cost) ? dollars(saved.net_cost) : `${short(saved.net_tokens)} tokens`);

/** The list's figures as {key, title, value, format}. A focus on a model, cause or file narrows one of them. */
function sessionFigures({ model, cause, file, sort }) {
  const usage = (row) => (model ? row.models[model] : row);
  const figure = (key, title, value, format, text) => ({ key, title, value, format, text });
  const ifKnown = (format) => (value) => (value ? format(value) : "–");
  return [
    figure("requests", "Requests", (row) => usage(row).requests, ifKnown(whole)),
    figure("tokens", "Tokens", (row) => allTokens(usage(row)), ifKnown(short)),
    figure("folds", "Folds", (row) => row.folds, ifKnown(whole)),
    figure("recalls", "Recalls", (row) => row.recalls, ifKnown(whole)),
    (file || sort === "reads") && figure("reads", "Repeated reads", (row) => (file ? row.files[file] : sum(Object.values(row.files ?? {}))), ifKnown(dollars)),
    sort === "resident" && figure("resident", "Set-up", (row) => row.resident, ifKnown(dollars)),
    figure("misses", "Cache misses", (row) => (cause ? row.causes[cause] : row.misses?.cost), ifKnown(dollars), (row) => row.misses?.cost === null && `${whole(row.misses.count)} unpriced`),
    figure("saved", "Saved", (row) => row.saved?.net_cost, ifKnown(dollars), (row) => row.saved && savedText(row.saved)),
    figure("cost", "Cost", (row) => usage(row).cost, dollars, (row) => !row.is_counted && h("span", { title: "No usage was recorded" }, "–")),
  ].filter(Boolean);
}

function sessionsTable(rows, nameOfProject, redraw) {
  const { parameters } = here();
  const figures = sessionFigures(parameters);
  const sorts = new Map([["time", (row) => row.time], ...figures.map(({ key, value }) => [key, value])]);
  const sort = sorts.has(parameters.sort) ? parameters.sort : "cost";
  const sorted = rows.toSorted((a, b) => (sorts.get(sort)(b) ?? 0) - (sorts.get(sort)(a) ?? 0));
  const header = (key, title) => {
    const onclick = () => {
      remember({ sort: key });
      redraw();
      document.querySelector("[aria-sort] button").focus();
    };
    return { content: h("button", { type: "button", class: "sort", onclick }, title), isSorted: key === sort };
  };
  const about = (row) => [
    h("p", null, sessionLink(row.title, row.session)),
    soft(nameOfProject(row.project), row.project && " · ", joined(row.recorders.map((name) => SOURCES[name]).join(" + "), row.title !== row.session && row.session)),
  ];
  const total = ({ value, format }) => {
    const values = rows.map(value).filter(known);
    return values.length ? format(sum(values)) : "–";
  };
  const columns = [
    ["Session", about, "wide"],
    [header("time", "Last used"), (row) => day(row.time), "number"],
    ...figures.map(({ key, title, value, format, text }) => [header(key, title), (row) => text?.(row) || format(value(row)), `number ${key}`]),
  ];
  return table(columns, sorted, { limit: 30, name: "sessions", footer: [`In all, ${counted(rows.length, "session")}`, "", ...figures.map(total)] });
}

function focusNotice({ project, model, cause, file, since, until }, causes) {
  const explanation = causes.find((each) => each.cause === cause)?.explanation ?? cause;
  const days = since === until ? since && `on ${since}` : [since && `from ${since}`, until && `to ${until}`].filter(Boolean).join(" ");
  const parts = [days, project && `in ${project}`, model && `on ${model}`, cause && `with cache misses because ${explanation}`, file && `that read ${file} again`];
  const onclick = () => go("sessions", { ...here().parameters, ...NO_FOCUS });
  return parts.some(Boolean) && h("div", { class: "row spread notice focus" }, h("p", null, `Sessions ${parts.filter(Boolean).join(", ")}`), link("Show all", onclick));
}

async function sessionsView(parameters) {
  const { source, days, since, until, project, model, cause, file } = parameters;
  const { rows, recorded, warnings, why, note, extra } = await ask("sessions", { source, days, since, until });
  const title = ["Sessions", "What each cost, and what Elbowroom did in it"];
  if (!recorded && !rows.length) return [heading(...title), notices(warnings), firstSteps()];
  const holds = (table, key) => !key || Object.hasOwn(table ?? {}, key);
  const focused = rows.filter((row) => (!project || row.project === project) && holds(row.models, model) && holds(row.causes, cause) && holds(row.files, file));
  const nameOfProject = placeNames(rows.map((row) => row.project));
  const list = h("section", { class: "card", "aria-label": "Sessions" });
  function draw() {
    const words = wordsOf(here().parameters.filter ?? "");
    const matching = focused.filter((row) => words.every((word) => `${row.title} ${row.session} ${row.project}`.toLowerCase().includes(word)));
    replace(list, matching.length ? sessionsTable(matching, nameOfProject, draw) : soft("No session matches."));
  }
  draw();
  const oninput = (event) => {
    remember({ filter: event.target.value });
    draw();
  };
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: parameters.filter, oninput });
  return [
    heading(...title),
    h("div", { class: "row spread" }, filter, h("div", { class: "row" }, scopeChoices("sessions", parameters))),
    notices(warnings),
    focusNotice(parameters, why.cache_misses.causes),
    list,
    soft(note, extraCost(extra) && ` The clients also logged ${extraCost(extra)}, which no session's cost includes.`),
  ];
}

/** What a client logs outside any message. */
function extraCost(extra) {
  const cost = sum(Object.values(extra), (usage) => usage.cost ?? 0);
  return cost > 0 && `${dollars(cost)} for compaction and side requests`;
}
