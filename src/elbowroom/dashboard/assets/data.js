// Where the views get their data: from the server, or from the page itself when it is a saved file.

const PAGE = JSON.parse(document.getElementById("data").textContent);
const embeddedTexts = new Map();

/** An answer may bring texts that are not in the archive, such as those of a replay. */
function keepTexts(answer) {
  for (const [ref, text] of Object.entries(answer.texts ?? {})) embeddedTexts.set(ref, text);
  return answer;
}

async function ask(name, parameters = {}) {
  if (!PAGE.live) return PAGE.answers[name];
  const response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`).catch(() => {
    throw new Error("The dashboard has stopped. Run elbowroom dashboard again and open its new address.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return keepTexts(answer);
}

/** Gives {text, chars}; `chars` is the full length, which is more than the text's when that was cut. */
async function readText(ref) {
  if (embeddedTexts.has(ref)) return embeddedTexts.get(ref);
  if (PAGE.live) return ask("text", { ref });
  throw new Error(`This file does not hold ${ref}. Replay with --store, then use elbowroom recall.`);
}

const address = (view, parameters) => `#${view}${parameters ? `?${new URLSearchParams(parameters)}` : ""}`;

const go = (view, parameters) => (location.hash = address(view, parameters));

Object.values(PAGE.answers).forEach(keepTexts);
