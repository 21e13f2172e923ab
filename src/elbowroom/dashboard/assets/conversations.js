// The list of conversations, and one of them in full.

const SOURCES = { store: "Elbowroom", "claude-code": "Claude Code", codex: "Codex" };
const BUDGETS = [32000, 64000, 128000, 200000];

async function conversationsView() {
  const { conversations, warnings } = await ask("conversations");
  const title = "Conversations";
  const subtitle = "Sessions in Elbowroom's archive, and the transcripts of Claude Code and Codex";
  if (!conversations.length) {
    const advice = ["Use Claude Code or Codex, or start an agent with ", h("code", null, "elbowroom run"), "."];
    return [heading(title, subtitle), notices(warnings), empty("No conversations yet", advice)];
  }
  const columns = [
    ["Conversation", (row) => h("a", { href: address("conversation", { key: row.key }) }, row.title), "wide"],
    ["Project", (row) => place(row.project)],
    ["Source", (row) => tag(SOURCES[row.source])],
    ["Last used", (row) => moment(row.time), "number"],
  ];
  const list = h("section", { class: "card" });
  const state = { words: "", source: "" };
  function update(change) {
    const { words, source } = Object.assign(state, change);
    const matches = (row) => `${row.title} ${row.id} ${row.project}`.toLowerCase().includes(words);
    const rows = conversations.filter((row) => (!source || row.source === source) && matches(row));
    replace(list, rows.length ? table(columns, rows, { limit: 30 }) : soft("No conversation matches."));
  }
  update({});
  const oninput = (event) => update({ words: event.target.value.trim().toLowerCase() });
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput });
  const sources = choice("Source", [["", "All"], ...Object.entries(SOURCES)], "", (source) => update({ source }));
  return [heading(title, subtitle, filter, sources), notices(warnings), list];
}

function conversationTiles({ turns, compressed: outputs, recalls, source }) {
  const count = (cut) => turns.filter((turn) => turn.cut === cut).length;
  const sent = sum(turns, (turn) => turn.tokens);
  const size = ["Largest window", short(largest(turns, (turn) => turn.tokens)), "tokens"];
  const requests = ["Requests", whole(turns.length), `${short(sent)} tokens sent in all`];
  const removed = sum(outputs, (output) => output.tokens_before - output.tokens_after);
  const results = ["Tool results", share(sum(turns, (turn) => turn.kinds.results ?? 0), sent), "of all that was sent"];
  const cuts =
    source === "store"
      ? [["Folds", whole(count("fold")), `${share(sum(turns, (turn) => turn.cached), sent)} of tokens in a cached prefix`]]
      : [results, ["Compactions", whole(count("compaction")), "by the client"]];
  const ours = [
    ["Removed from outputs", short(removed), `tokens, from ${counted(outputs.length, "output")}`, "good"],
    ["Recalls", whole(recalls.length), `${short(sum(recalls))} tokens read back`],
  ];
  return tiles(...(turns.length ? [requests, size, ...cuts] : []), ...(source === "store" || outputs.length ? ours : []));
}

async function conversationView({ key }) {
  const conversation = await ask("conversation", { key });
  const { id, title, source, model, project, turns, compressed, largest_outputs: heaviest, warnings } = conversation;
  const action =
    source === "store"
      ? h("a", { class: "button", href: address("search", { session: id }) }, "Search this session")
      : h("a", { class: "button", href: address("replay", { key, budget: 64000 }) }, "Replay with Elbowroom");
  const keys = soft("Arrows move; Shift and an arrow jump to a cut; Enter opens its digest");
  return [
    heading(title, joined(SOURCES[source], model, project), action),
    notices(warnings),
    conversationTiles(conversation),
    turns.length
      ? card("The window, request by request", keys, windowChart(turns))
      : empty("No requests were recorded", "Hooks see outputs but not requests. The client's transcript has the window."),
    cutsCard(turns),
    compressedCard(compressed),
    heaviestCard(heaviest),
  ];
}
