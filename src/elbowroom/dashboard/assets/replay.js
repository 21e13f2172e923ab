// A replay: Elbowroom beside the usual policies.

const BUDGETS = [32000, 64000, 128000, 200000];
const POLICIES = {
  elbowroom: ["Elbowroom", "teal"],
  never: ["Never trimming", "slate"],
  sliding: ["Sliding", "rose"],
  halving: ["Halving", "amber"],
  masking: ["Masking", "violet"],
  clearing: ["Clearing", "blue"],
  recorded: ["As it ran", "stone"],
  install_default: ["Install", "olive"],
  install: ["Install, budget", "sky"],
};

function replayTiles(scores, budget) {
  const ours = scores.find((score) => score.policy === "elbowroom");
  const never = scores.find((score) => score.policy === "never");
  const money = known(ours.cost_usd) ? `${dollars(ours.cost_usd)} against ${dollars(never.cost_usd)}` : "at cache prices";
  return tiles(
    ["Largest window", short(ours.peak_tokens), `budget ${short(budget)}; untrimmed ${short(never.peak_tokens)}`],
    ["Cost against never trimming", percent(ours.cost_pct), money, ours.cost_pct < 100 && "good"],
    ["Steps missing a name", percent(ours.name_miss_pct), `${whole(ours.name_misses)} of ${whole(ours.name_steps)}`],
    ["Edits missing their source", percent(ours.edit_miss_pct), `${whole(ours.edit_misses)} of ${whole(ours.edit_steps)}`],
    ["Instructions lost", percent(ours.instructions_lost_pct), `after ${counted(ours.folds, "fold")}`],
  );
}

function scoresCard(title, scores, remark) {
  const dearest = largest(scores, (score) => score.cost_pct);
  const number = (name, content) => [name, content, "number"];
  const fault = (value) => h("span", { class: value > 0 && "bad" }, whole(value));
  const columns = [
    ["Policy", ({ policy }) => POLICIES[policy][0]],
    number("Tokens sent", (score) => short(score.tokens_sent)),
    number("Cost", (score) => [percent(score.cost_pct), meter(score.cost_pct, dearest, score.policy === "elbowroom" ? "teal" : "slate")]),
    number("Name misses", (score) => percent(score.name_miss_pct)),
    number("Edit misses", (score) => percent(score.edit_miss_pct)),
    number("Instructions lost", (score) => percent(score.instructions_lost_pct)),
    number("Repeated work", (score) => short(score.repeated_tokens)),
    number("Folds or cuts", (score) => whole(score.folds)),
    number("Rewrites", (score) => whole(score.rewrites)),
    number("Repairs", (score) => whole(score.repairs)),
    number("Over budget", (score) => fault(score.over_budget)),
    number("Invalid", (score) => fault(score.invalid)),
  ];
  const meaning =
    "A miss is a step that used something no longer in view, and repeated work is the tokens of the messages that it " +
    "would have had to fetch again. No model is in the loop. Costs are estimates, for input only.";
  return card(title, null, table(columns, scores, { rowClass: (score) => score.policy === "elbowroom" && "ours" }), soft(meaning, remark && ` ${remark}`));
}

function costCard(windows) {
  const priced = Object.values(windows).every((turns) => turns.every((turn) => known(turn.cost_usd)));
  const layers = Object.entries(windows).map(([policy, turns]) => {
    const [name, color] = POLICIES[policy];
    let total = 0;
    return { name, color, values: turns.map((turn) => (total += priced ? turn.cost_usd : turn.cost_tokens)) };
  });
  const format = priced ? dollars : short;
  const line = ({ values, color }, scale) => curve(values, scale, { class: "curve", style: { stroke: `var(--${color})` } });
  const picture = chart({
    name: "Cost so far, by request",
    count: layers[0].values.length,
    top: 1.05 * largest(layers, ({ values }) => values.at(-1)),
    height: 240,
    format: priced ? axisDollars : short,
    numbered: true,
    labelAt: (index) => whole(index + 1),
    draw: (scale) => layers.toReversed().map((layer) => line(layer, scale)),
    describe: (index) => ({
      title: `Up to request ${whole(index + 1)}`,
      rows: layers.map(({ name, values, color }) => [name, format(values[index]), color]),
    }),
  });
  return card("Spend over time", soft(priced ? "dollars" : "in uncached input tokens"), picture, legend(layers));
}

function replayedConversation({ scores, notes, repeated_calls: repeats, repeated_call_tokens: repeatTokens }, { windows, outputs }, budget) {
  const plot = h("div", { class: "stack" });
  const names = Object.keys(windows).map((policy) => [policy, POLICIES[policy][0]]);
  const policies = keptChoice("Policy", "policy", names, (policy) => replace(plot, windowChart(windows[policy])));
  const repeated = `As recorded, ${counted(repeats, "call")} only repeated an earlier output (${short(repeatTokens)} tokens).`;
  return [
    notices(notes),
    replayTiles(scores, budget),
    card("The window, request by request", policies, plot),
    scoresCard("Beside the usual policies", scores, repeats > 0 && repeated),
    costCard(windows),
    cutsCard(windows.elbowroom),
    compressedCard(outputs),
  ];
}

/** The rest of the page shows the first budget. This names the best of all that were tried. */
function adviceCard({ budgets, recommendation }) {
  if (!recommendation) return null;
  const tried = soft(`${counted(budgets.length, "budget")} tried`);
  const { rejected, text, command } = recommendation;
  return card("What to do", tried, rejected.map((reason) => soft(reason)), h("p", null, withCode(text)), commandLine(command));
}

async function replayView(parameters) {
  const { report, details } = await ask("replay", { key: parameters.key, budget: parameters.budget });
  const { budget, conversations } = report;
  const body = h("div", { class: "stack" });
  const show = (index) => replace(body, replayedConversation(conversations[index], details[index], budget));
  const picked = conversations[parameters.conversation - 1] ? parameters.conversation - 1 : 0;
  show(picked);
  if (conversations.length === 1) {
    const { id, model, requests } = conversations[0];
    const again = (chosen) => go("replay", { key: parameters.key, budget: chosen });
    const budgets = PAGE.live && choice("Budget", BUDGETS.map((each) => [each, short(each)]), budget, again);
    const name = PAGE.live ? h("a", { href: address("session", { key: parameters.key }) }, id) : id;
    return [heading(["Replay of ", name], joined(model, counted(requests, "request"), `budget ${whole(budget)} tokens`), budgets), adviceCard(report), body];
  }
  const options = conversations.map(({ id }, index) => h("option", { selected: index === picked }, id));
  const onchange = () => {
    remember({ conversation: picker.selectedIndex + 1 });
    show(picker.selectedIndex);
  };
  const picker = h("select", { "aria-label": "Conversation", onchange }, options);
  const requests = counted(sum(conversations, (each) => each.requests), "request");
  return [
    heading(`Replay of ${conversations.length} conversations`, joined(requests, `budget ${whole(budget)} tokens`)),
    adviceCard(report),
    scoresCard("All conversations", report.scores),
    h("div", { class: "row" }, h("h2", null, "One conversation"), picker),
    body,
  ];
}
