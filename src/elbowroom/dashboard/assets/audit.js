// What fills the window before the first prompt.

const COMPONENT_COLORS = new Map([
  ["instructions", "amber"],
  ["rule", "rose"],
  ["memory", "olive"],
  ["agent", "violet"],
  ["skill", "blue"],
  ["command", "sky"],
  ["output-style", "lilac"],
  ["mcp-server", "teal"],
]);
const BUCKET_COLORS = new Map([["always", "teal"], ["sometimes", "amber"], ["rarely", "rose"]]);
const BUCKET_NAMES = { always: "Always needed", sometimes: "Sometimes needed", rarely: "Rarely needed" };

function componentDetails(component) {
  const fact = (name, value) => (value ? h("dl", null, h("dt", null, name), h("dd", null, value)) : null);
  const tokens = (count) => `${component.estimated ? "about " : ""}${counted(count, "token")}`;
  const parts = component.parts.toSorted((a, b) => b.tokens - a.tokens).slice(0, 6);
  const part = ({ name, tokens: count }) => h("div", { class: "row spread" }, h("span", null, name), short(count));
  return [
    h("h3", null, component.name),
    h("div", { class: "row" }, [component.kind, component.scope, component.state].map(tag)),
    fact("In every request", tokens(component.resident_tokens)),
    fact("More on use", component.on_use_tokens && tokens(component.on_use_tokens)),
    fact(BUCKET_NAMES[component.bucket], component.evidence.join("; ")),
    fact("After compaction", component.after_compaction),
    fact("Path", component.path && h("code", null, component.path)),
    fact("Heaviest parts", parts.length && parts.map(part)),
  ];
}

function treemapCard(components) {
  const body = h("div", { class: "stack" });
  const state = {};
  function update(change) {
    const { size, group } = Object.assign(state, change);
    if (!group) return null;
    const colorOf = (name) => (group === "kind" ? COMPONENT_COLORS : BUCKET_COLORS).get(name) ?? "stone";
    const items = components
      .filter((component) => component[size] > 0)
      .map((component) => ({ component, name: component.name, value: component[size], group: component[group], color: colorOf(component[group]) }));
    if (!items.length) return replace(body, soft("Nothing here takes any room."));
    const details = h("div", { class: "details", "aria-live": "polite" });
    const idOf = ({ component }) => `${component.kind} ${component.name}`;
    const map = treemap("Components by size", items, items.find((item) => idOf(item) === here().parameters.component), (item, isByUser) => {
      if (isByUser) remember({ component: idOf(item) });
      replace(details, componentDetails(item.component));
    });
    const key = [...new Set(items.map((item) => item.group))].map((name) => {
      const total = sum(items, (item) => (item.group === name ? item.value : 0));
      return { name: `${name} ${short(total)}`, color: colorOf(name), total };
    });
    return replace(body, h("div", { class: "beside" }, map, details), legend(key.sort((a, b) => b.total - a.total)));
  }
  const sizes = keptChoice("Size", "size", [["resident_tokens", "Resident"], ["on_use_tokens", "On use"]], (size) => update({ size }));
  const groups = keptChoice("Group", "group", [["kind", "By kind"], ["bucket", "By need"]], (group) => update({ group }));
  return card("Where the tokens are", h("div", { class: "row" }, sizes, groups), body);
}

function periodOf({ requests, first_day: first, last_day: last, in_this_project: isHere }) {
  const when = first === last ? `on ${last}` : `from ${first} to ${last}`;
  return `over your ${counted(requests, "request")} ${isHere ? "here" : "in other projects"} ${when}`;
}

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function fixCard({ fix, rate, directory, score }) {
  if (!fix.switches) return soft(withCode("`elbowroom audit --fix` finds nothing to switch off here."));
  const money = fix.saves_usd_a_month ? `At your rate of use, that is about ${dollars(fix.saves_usd_a_month)} a month.` : fix.saves_usd > 0 && `That is ${dollars(fix.saves_usd)} ${periodOf(rate)}.`;
  return card(
    "What audit --fix would save",
    null,
    h("p", null, h("b", null, `${counted(fix.saves_tokens, "token")} in every request.`), money && ` ${money}`, fix.score_after !== score && ` The score becomes ${fix.score_after}.`),
    fix.descriptions_restored > 0 && h("p", null, `The skill list gains ${counted(fix.descriptions_restored, "description")}.`),
    fix.descriptions_lost > 0 && h("p", null, `The skill list is still full, and loses ${counted(fix.descriptions_lost, "description")}.`),
    commandLine(`elbowroom audit --fix ${shellWord(directory)}`),
    soft("It shows the change and asks before it writes. ", h("code", null, "--undo"), " takes it back."),
    fix.spared.map(({ name, detail }) => soft(`${name} stays, because ${detail}.`)),
  );
}

function findingsCards({ actions, findings, score_checks: checks, advice }) {
  const saves = ["Tokens saved", (row) => (row.saves_tokens ? [h("p", null, whole(row.saves_tokens)), row.saves_usd > 0 && soft(dollars(row.saves_usd))] : "–"), "number"];
  const finding = (row) => [h("p", null, withCode(row.message)), soft(withCode(joined(row.advice, row.path)))];
  const points = (row) => [`${Math.round(row.points)} of ${row.out_of}`, meter(row.points, row.out_of, "teal")];
  const findingColumns = [["Finding", finding, "prose"], ["", (row) => row.fixable && tag("audit --fix")], saves];
  const checkColumns = [["Check", (row) => [h("p", null, row.name), soft(row.detail)], "prose"], ["Points", points, "number"]];
  return [
    actions.length > 0 && card("Do these first", null, table([["Action", (row) => withCode(row.text), "prose"], saves], actions)),
    findings.length > 0 && card("Findings", null, table(findingColumns, findings, { name: "findings" })),
    h(
      "div",
      { class: "columns" },
      checks.length > 0 && card("The score", null, table(checkColumns, checks)),
      advice.length > 0 && card("Advice", null, advice.map((text) => h("p", { class: "small" }, withCode(text)))),
    ),
  ];
}

async function auditView(parameters) {
  const report = await ask("audit", { client: parameters.client });
  const { resident_tokens: resident, window: room, components, findings } = report;
  const rarely = sum(components, (each) => (each.bucket === "rarely" ? Math.max(0, each.resident_tokens) : 0));
  const options = ["claude-code", "codex"].map((client) => [client, SOURCES[client]]);
  const clients = PAGE.live && choice("Client", options, report.client, (client) => go("audit", { client }));
  return [
    heading("Before the first prompt", joined(report.directory, SOURCES[report.client], report.model), clients),
    notices(report.warnings),
    tiles(
      ["In every request", short(resident), room ? `tokens, ${percent((100 * resident) / room)} of the window` : "tokens"],
      ["More on use", short(report.on_use_tokens), `tokens, in ${counted(components.length, "component")}`],
      ["Rarely needed", short(rarely), `resident tokens; ${counted(findings.length, "finding")}`],
      report.rate && resident > 0 && ["Cost", dollars(report.resident_usd), periodOf(report.rate)],
      ["Score", whole(report.score), joined("out of 100", report.project_score !== report.score && `${report.project_score} for the project's own files`)],
    ),
    fixCard(report),
    components.length ? treemapCard(components) : empty("Nothing is loaded", "This set-up adds nothing to the first request."),
    findingsCards(report),
  ];
}
