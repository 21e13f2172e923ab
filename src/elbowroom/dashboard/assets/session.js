// One session: its cost, its window, and all that Elbowroom did in it.

function sessionTiles(session) {
  const { report, misses, saved, folds, recalls = 0, requests = 0, is_counted: isCounted, every_recall: everyRecall } = session;
  const unpriced = session.unpriced_requests > 0 && `${whole(session.unpriced_requests)} unpriced`;
  const more = report && extraCost(report.extra);
  const subagents = report?.parts.subagents.cost > 0 && `subagents ${dollars(report.parts.subagents.cost)}`;
  return tiles(
    ["Cost", isCounted ? dollars(session.cost) : "Not known", isCounted ? joined(counted(requests, "request"), unpriced, subagents, more && `and ${more}`) : "No usage was recorded"],
    isCounted && ["Cache misses", misses.count ? dollars(misses.cost) : "None", misses.count > 0 && `in ${counted(misses.count, "request")}`],
    ["Folds", whole(folds), "digests that Elbowroom wrote"],
    ["Recalls", whole(recalls), `${short(sum(everyRecall, (recall) => recall.tokens))} tokens read back`],
    saved && savedTile(saved),
  );
}

function missesCard({ every_miss: misses, report }) {
  const explanations = new Map(report?.why.cache_misses.causes.map((each) => [each.cause, each.explanation]));
  const isAnyPlaced = misses.some((miss) => miss.request);
  const columns = [
    ["When", (miss) => moment(Date.parse(miss.time) / 1000)],
    isAnyPlaced && ["Request", (miss) => (miss.request ? whole(miss.request) : "–"), "number"],
    ["Likely cause", (miss) => capitalised(explanations.get(miss.cause)), "prose"],
    ["Tokens", (miss) => whole(miss.tokens), "number"],
    ["Extra cost", (miss) => dollars(miss.cost), "number"],
  ].filter(Boolean);
  const dearestFirst = misses.toSorted((a, b) => b.cost - a.cost);
  return misses.length > 0 && card("Every cache miss", soft("dearest first"), table(columns, dearestFirst, { limit: 6, name: "misses" }));
}

function recallsCard(recalls) {
  const asked = ({ ref, query }) => (ref ? ["Read ", link(ref, () => openReading(ref))] : ["Searched for ", h("q", null, query)]);
  const columns = [
    ["When", (recall) => moment(recall.time)],
    ["The model", asked, "wide"],
    ["", (recall) => recall.hit === false && tag("found nothing")],
    ["Tokens", (recall) => whole(recall.tokens), "number"],
  ];
  return recalls.length > 0 && card("Recalls", null, table(columns, recalls, { name: "recalls" }));
}

/** Marks each request that missed the cache. The report gives times in whole seconds, so some stay unsure. */
function markMisses(turns, misses) {
  for (const miss of misses) {
    const second = Date.parse(miss.time) / 1000;
    const candidates = turns.filter((turn) => Math.floor(turn.answered) === second);
    if (candidates.length !== 1) continue;
    candidates[0].miss = miss;
    miss.request = turns.indexOf(candidates[0]) + 1;
  }
}

const conversationName = ({ id, title }, index) => `${index ? "Subagent" : "Main"}: ${title || id}`;

function conversationPicker({ conversations, key }) {
  const options = conversations.map((each, index) => h("option", { value: each.key, selected: each.key === key }, conversationName(each, index)));
  const onchange = (event) => go("session", { key: event.target.value });
  return conversations.length > 1 && h("select", { "aria-label": "Conversation", onchange }, options);
}

/** The page draws one conversation at a time, but the session's count of folds takes in the others. */
function foldsElsewhere({ conversations, key }) {
  const others = conversations.filter((each) => each.folds && each.key !== key);
  const columns = [
    ["Conversation", (each) => h("a", { href: address("session", { key: each.key }) }, conversationName(each, conversations.indexOf(each))), "wide"],
    ["Folds", (each) => whole(each.folds), "number"],
  ];
  return others.length > 0 && card("Folds in the session's other conversations", null, table(columns, others, { name: "elsewhere" }));
}

function windowCard(session) {
  const { turns, source } = session.conversation;
  const picker = conversationPicker(session);
  const title = "The window, request by request";
  if (!turns.length) {
    const why = source === "store" ? "The archive has this conversation's texts, but neither its requests nor a transcript." : "The transcript has no request.";
    return card(title, picker, h("p", { class: "soft" }, why));
  }
  markMisses(turns, session.every_miss);
  return card(title, picker || soft(`At most ${short(largest(turns, (turn) => turn.tokens))} tokens`), windowChart(turns));
}

async function sessionView({ id, key }) {
  const session = await ask("session", { id, key });
  const { conversation, report, recorders } = session;
  const models = Object.keys(session.models ?? {}).join(", ") || conversation?.model;
  const button = (title, view, parameters) => h("a", { class: "button", href: address(view, parameters) }, title);
  const actions = [
    recorders.some((name) => name === "store" || name === "proxy") && button("Search this session", "search", { session: session.session }),
    conversation && conversation.source !== "store" && button("Replay with Elbowroom", "replay", { key: session.key, budget: 64000 }),
  ];
  const about = joined(recorders.map((name) => SOURCES[name]).join(" + "), models, session.project, day(session.time), session.title !== session.session && session.session);
  return [
    heading(session.title, about, actions),
    notices([...session.warnings, ...(conversation?.warnings ?? [])]),
    sessionTiles(session),
    conversation && [windowCard(session), cutsCard(conversation.turns, conversation.compactions)],
    foldsElsewhere(session),
    recallsCard(session.every_recall),
    conversation && compressedCard(conversation.compressed),
    report && whyCards({ ...report.why, largest_outputs: [] }),
    missesCard(session),
    conversation && heaviestCard(conversation.largest_outputs),
    report && remediesCard(report.remedies),
    session.is_counted && soft(report.note),
  ];
}
