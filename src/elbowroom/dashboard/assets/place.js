// The reader's place. The address holds the view, its filters and the open text, so that Reload, Back and a
// bookmark all return to it. How far a page was scrolled is kept beside it, for each entry of the history.

/** A browser may refuse storage. Then only the scroll and the theme are forgotten. */
function stored(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(key, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

function address(view, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return `#${view}${query && `?${query}`}`;
}

function here() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view, parameters: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

const addressWith = (change) => address(here().view, { ...here().parameters, ...change });

/** Goes to another address. Back returns. */
const go = (view, parameters) => (location.hash = address(view, parameters));

// The parameters that name the open text. The page behind it does not depend on them.
const CLOSED = { open: "", cited: "" };
let drawnAddress = null;

/** Notes a choice that the view has drawn already. */
function remember(change) {
  history.replaceState(history.state, "", addressWith(change));
  drawnAddress = addressWith(CLOSED);
}

/** A choice that `draw(value)` shows at once, and that the address keeps under `key`. */
function keptChoice(name, key, options, draw) {
  const [current] = options.find(([value]) => value === here().parameters[key]) ?? options[0];
  draw(current);
  return choice(name, options, current, (value) => {
    remember({ [key]: value });
    draw(value);
  });
}

/** What is kept for this entry of the history, after an optional change. */
function position(change) {
  if (!history.state?.entry) history.replaceState({ ...history.state, entry: `entry ${Math.random()}` }, "");
  const kept = stored("sessionStorage", history.state.entry) ?? {};
  return change ? stored("sessionStorage", history.state.entry, { ...kept, ...change }) : kept;
}
