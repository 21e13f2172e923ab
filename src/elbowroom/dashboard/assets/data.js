// Where the views get their data: from the server, or from the page itself when it is a saved file.

const PAGE = JSON.parse(document.getElementById("data").textContent);
const SOURCES = { ...PAGE.clients, proxy: "Proxy", store: "Archive" };
const STOPPED = "The dashboard has stopped. Run elbowroom dashboard again and open its new address.";
const embeddedTexts = new Map();
const embeddedAlignments = new Map();

/** An answer may bring texts that are not in the archive, such as those of a replay. */
function keepTexts(answer) {
  for (const [ref, text] of Object.entries(answer.texts ?? answer.conversation?.texts ?? {})) embeddedTexts.set(ref, text);
  for (const [pair, blocks] of Object.entries(answer.alignments ?? {})) embeddedAlignments.set(pair, blocks);
  return answer;
}

async function ask(name, parameters = {}) {
  if (!PAGE.live) return PAGE.answers[name];
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const response = await fetch(`api/${name}?${query}`).catch(() => null);
  // Whatever answers on this port in any other form is not the dashboard.
  const answer = await response?.json().catch(() => null);
  if (!answer || !response.ok) throw new Error(answer?.error ?? STOPPED);
  return keepTexts(answer);
}

/** Gives {text, chars, whole, first_line}. Of a very long text, `line` and `words` choose the part. */
async function readText(ref, { line, words } = {}) {
  const embedded = embeddedTexts.get(ref);
  if (embedded && (embedded.whole || !line || !PAGE.live)) return embedded;
  if (PAGE.live) return ask("text", { ref, line, words });
  throw new Error(`This file does not hold ${ref}. Replay with --store, then use elbowroom recall.`);
}

/** Gives blocks of [kind, lines of the shown text, lines of the original]. */
const readAlignment = async ({ shown, ref }) => embeddedAlignments.get(`${shown} ${ref}`) ?? ask("alignment", { shown, ref });

Object.values(PAGE.answers).forEach(keepTexts);
