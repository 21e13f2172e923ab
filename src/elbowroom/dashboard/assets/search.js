// Search of the archive, or of the texts inside a saved page.

const MOST_HITS = 50;
const SNIPPET_CHARS = 240;

const wordsOf = (query) => query.toLowerCase().split(/[\s"]+/).filter(Boolean);

function searchEmbedded(query) {
  const words = wordsOf(query);
  const hits = [];
  for (const [ref, { text, kind, label, session }] of embeddedTexts) {
    const lower = kind === "shown" ? "" : text.toLowerCase();
    if (!words.length || !words.every((word) => lower.includes(word))) continue;
    const scores = lower.split("\n").map((line) => words.filter((word) => line.includes(word)).length);
    const best = largest(scores);
    const index = scores.indexOf(best);
    const line = text.split("\n")[index];
    const start = Math.max(0, line.toLowerCase().indexOf(words[0]) - SNIPPET_CHARS / 3);
    const snippet = line.slice(start, start + SNIPPET_CHARS).trim();
    hits.push({ ref, kind, label, session, snippet, line: index + 1, score: best });
  }
  return { hits: hits.sort((a, b) => b.score - a.score).slice(0, MOST_HITS), scope: PAGE.answers.replay.scope };
}

function highlighted(text, query) {
  const escaped = wordsOf(query).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!escaped.length) return text;
  const pieces = text.split(new RegExp(`(${escaped.join("|")})`, "i"));
  return pieces.map((piece, index) => (index % 2 ? h("mark", null, piece) : piece));
}

function hitCard(hit, query) {
  const name = hit.label || hit.ref;
  const title = h("h3", null, link(name, () => showText(name, "The original", hit.ref, hit.line)));
  const facts = h("div", { class: "row" }, soft(joined(hit.session, `line ${whole(hit.line)}`)), tag(hit.kind));
  return h("li", { class: "card" }, h("div", { class: "row spread" }, title, facts), h("pre", null, highlighted(hit.snippet, query)));
}

async function searchView({ q = "", session = "" }) {
  const placeholder = "A name, a path, a phrase or a reference";
  const input = h("input", { class: "wide", type: "search", value: q, placeholder, "aria-label": "Search for", "data-focus": true });
  const onsubmit = (event) => {
    event.preventDefault();
    const query = input.value.trim();
    if (query.match(REFERENCE)?.[0] === query) showText(query, "The original", query);
    else go("search", { q: query, session });
  };
  const form = h("form", { class: "row", role: "search", onsubmit }, input, h("button", { class: "primary" }, "Search"));
  const widen = session && h("a", { class: "button", href: address("search", { q }) }, "Search every session");
  const top = [heading("Search", session ? `In the session ${session}` : "Every original, however long ago it left the window", widen), form];
  if (!q) return top;
  const { hits, scope } = PAGE.live ? await ask("search", { q, session }) : searchEmbedded(q);
  if (!hits.length) return [top, empty("Nothing found", `Searched ${scope}.`)];
  const count = hits.length === MOST_HITS ? `The best ${MOST_HITS} matches` : `${hits.length} found`;
  return [top, soft(`${count} in ${scope}.`), h("ol", { class: "hits" }, hits.map((hit) => hitCard(hit, q)))];
}
