// Search of the archive, or of the texts inside a saved page.

const MOST_HITS = 50;
const SNIPPET_CHARS = 240;
const ROLES = [["", "Anyone"], ["user", "User"], ["assistant", "Assistant"], ["tool", "Tools"]];
const SPEAKERS = { user: "User", assistant: "Assistant", call: "Assistant", tool: "Tool", result: "Tool", agent: "Another agent", order: "Standing order", client: "Client", system: "System" };

/** A query's words, in lower case. A phrase in quotes counts as one. */
const wordsOf = (query) => [...query.toLowerCase().matchAll(/["“]([^"”]+)["”]|[^\s"“”]+/g)].map(([word, phrase]) => (phrase ?? word).trim()).filter(Boolean);

const patternOf = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");

/** Every word and phrase must be there, so a saved page has no near misses. */
function searchEmbedded(query) {
  const patterns = wordsOf(query).map((word) => new RegExp(patternOf(word), "i"));
  const hits = [];
  for (const [ref, { text, kind, label, session }] of embeddedTexts) {
    if (kind === "shown" || !patterns.length || !patterns.every((pattern) => pattern.test(text))) continue;
    const lines = text.split("\n");
    const scores = lines.map((line) => patterns.filter((pattern) => pattern.test(line)).length);
    const score = largest(scores);
    // A phrase may run over the end of a line, so that no line holds it.
    const index = score ? scores.indexOf(score) : text.slice(0, text.search(patterns[0])).split("\n").length - 1;
    const column = patterns.map((pattern) => lines[index].search(pattern)).find((at) => at >= 0) ?? 0;
    const start = Math.max(0, column - SNIPPET_CHARS / 3);
    hits.push({ ref, kind, label, session, snippet: lines[index].slice(start, start + SNIPPET_CHARS).trim(), line: index + 1, score });
  }
  return { hits: hits.sort((a, b) => b.score - a.score).slice(0, MOST_HITS), scope: PAGE.answers.replay.scope };
}

function highlighted(text, query) {
  const patterns = wordsOf(query).sort((a, b) => b.length - a.length).map(patternOf);
  if (!patterns.length) return [text];
  return text.split(new RegExp(`(${patterns.join("|")})`, "i")).map((piece, index) => (index % 2 ? h("mark", null, piece) : piece));
}

/** The longest piece of a snippet's first line that stands in the original as it is. */
const anchorOf = (snippet) => snippet.split("\n")[0].split(/…|\[secret\]/).map((piece) => piece.trim()).sort((a, b) => b.length - a.length)[0];

/** Marks the query in the line that was found. A line can fill many screens, so the snippet says where to look. */
function markedLine(line, anchor, query) {
  const start = Math.max(0, line.indexOf(anchor));
  const end = line.includes(anchor) ? start + anchor.length : 0;
  const words = highlighted(line.slice(start), query);
  // The archive also finds other forms of a word. If the query's own are not in the snippet, all of it is marked.
  const isInSnippet = words.length > 1 && (!end || start + words[0].length < end);
  const rest = isInSnippet ? words : [end > 0 && h("mark", null, line.slice(start, end)), ...highlighted(line.slice(end), query)];
  rest.find((piece) => piece instanceof Element)?.classList.add("best");
  return [highlighted(line.slice(0, start), query), rest];
}

function hitCard(hit, query, nameOfProject, titles) {
  const speaker = SPEAKERS[hit.speaker ?? hit.kind];
  const name = hit.label || (speaker ? `${speaker}'s message` : hit.ref);
  const anchor = anchorOf(hit.snippet);
  const found = { line: hit.line, words: anchor, mark: (line) => markedLine(line, anchor, query) };
  readings.set(hit.ref, textReading(name, "The original", hit.ref, found));
  const tags = [hit.partial && `lacks ${hit.missing.join(" ")}`, hit.failed && "failed", speaker ?? hit.kind];
  const session = PAGE.live && hit.session ? h("a", { href: address("session", { key: `store:${hit.session}` }), title: hit.session }, titles[hit.session]) : hit.session;
  const project = hit.project && h("a", { href: addressWith({ ...CLOSED, session: "", project: hit.project }), "aria-description": "Search only this project" }, nameOfProject(hit.project));
  const facts = [moment(hit.time), project, session, `line ${whole(hit.line)}`, hit.similar?.length && `${hit.similar.length} older like it`];
  return h(
    "li",
    { class: "card" },
    h("div", { class: "row spread" }, h("h3", null, link(name, () => openReading(hit.ref))), h("div", { class: "row" }, tags.filter(Boolean).map(tag))),
    h("pre", null, highlighted(hit.snippet, query)),
    soft(facts.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact])),
  );
}

function searchResults({ hits, scope, titles }, query) {
  const nameOfProject = placeNames(hits.map((hit) => hit.project ?? ""));
  const list = (name, some) => h("ol", { class: "hits", "aria-label": name }, some.map((hit) => hitCard(hit, query, nameOfProject, titles)));
  const [found, near] = [hits.filter((hit) => !hit.partial), hits.filter((hit) => hit.partial)];
  const count = found.length === MOST_HITS ? `The best ${MOST_HITS} matches` : `${found.length} found`;
  const advice = PAGE.live && [" To search the clients' transcripts too, run ", h("code", null, "elbowroom import"), "."];
  return [
    found.length ? [soft(`${count} in ${scope}.`), list("Matches", found)] : empty("Nothing found", `Searched ${scope}.`, advice),
    near.length > 0 && [h("h2", { class: "section" }, "Near misses"), soft("Each of these lacks a part of the query."), list("Near misses", near)],
  ];
}

async function searchView({ q = "", session = "", project = "", role = "" }) {
  const placeholder = "Words, a \"phrase in quotes\", a path or a reference";
  const input = h("input", { class: "wide", type: "search", value: q, placeholder, "aria-label": "Search for", "data-focus": true });
  const onsubmit = (event) => {
    event.preventDefault();
    const query = input.value.trim();
    if (query.match(REFERENCE)?.[0] === query) openReading(query);
    else go("search", { q: query, session, project, role });
  };
  const roles = PAGE.live && choice("Written by", ROLES, role, (value) => go("search", { q: input.value.trim(), session, project, role: value }));
  const form = h("form", { class: "row", role: "search", onsubmit }, input, h("button", { class: "primary" }, "Search"));
  const widen = (session || project) && h("a", { class: "button", href: address("search", { q, role }) }, "Search every session");
  const answer = q && (PAGE.live ? await ask("search", { q, session, project, role }).catch((error) => error) : searchEmbedded(q));
  const inSession = session && ["In the session ", sessionLink(answer.titles?.[session] ?? session, session)];
  const subtitle = inSession || (project && `In ${project}`) || "Every original, however long ago it left the window";
  return [heading("Search", subtitle, widen, roles), form, q && (answer instanceof Error ? failure(answer) : searchResults(answer, q))];
}
