// Building blocks. Strings only ever become text nodes; the page's policy forbids parsing them as HTML.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === undefined || value === null || value === false) continue;
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function replace(node, ...children) {
  node.replaceChildren();
  return fill(node, null, children);
}

const sum = (items, value = (item) => item) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value = (item) => item) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const known = (value) => value !== null && value !== undefined;

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const whole = (value) => Math.round(value).toLocaleString("en");
const short = (value) => COMPACT.format(Math.round(value)).replace("K", "k");
const percent = (value) => (known(value) ? `${value.toFixed(1)}%` : "–");
const share = (part, total) => (total ? `${Math.round((100 * part) / total)}%` : "–");
const moment = (seconds) => (seconds ? MOMENT.format(seconds * 1000) : "");
const day = (seconds) => (seconds ? DAY.format(seconds * 1000) : "");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const ABSOLUTE_PATH = /(?<![^\s"'])(?:[A-Z]:)?(?:[\\/][^\s\\/]+){3,}/g;

/** Gives a function that shows one of `texts`. A long path keeps only as much of its end as tells it from the others. */
function placeNames(texts) {
  const endings = (path) => [...path.matchAll(/[\\/]/g)].slice(1, -1).reverse().map(({ index }) => path.slice(index));
  const uses = new Map();
  for (const text of new Set(texts.flatMap((each) => each.match(ABSOLUTE_PATH) ?? []))) {
    for (const ending of endings(text)) uses.set(ending, (uses.get(ending) ?? 0) + 1);
  }
  const shortened = (path) => {
    const ending = endings(path).find((each) => uses.get(each) === 1);
    return ending ? `…${ending}` : path;
  };
  return (text) => h("span", { title: text }, text.replace(ABSOLUTE_PATH, shortened));
}

function dollars(value) {
  if (!known(value)) return "unpriced";
  if (value < 0) return `−${dollars(-value)}`;
  if (value > 0 && value < 0.005) return "<$0.01";
  return value.toLocaleString("en", { style: "currency", currency: "USD" });
}

const axisDollars = (value) => `$${value < 1000 ? +value.toFixed(4) : short(value)}`;

const soft = (...children) => h("p", { class: "soft small" }, children);
const tag = (text) => h("span", { class: "tag" }, text);
const swatch = (color, shape = "") => h("i", { class: `swatch ${shape}`, style: { background: `var(--${color})` } });
const link = (text, onclick) => h("button", { class: "link", type: "button", onclick }, text);
const commandLine = (command) => h("pre", { class: "command" }, command);
const withCode = (text) => text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", null, piece) : piece));
const failure = (error) => h("p", { class: "notice failure", role: "alert" }, error.message);
const empty = (title, ...advice) => h("div", { class: "card empty" }, h("div", null, h("h2", null, title), advice));

function notices(texts) {
  const shown = texts.filter(Boolean);
  const lines = shown.map((text) => h("p", null, text));
  if (shown.length <= 3) return shown.length ? h("div", { class: "notice" }, lines) : null;
  return h("details", { class: "notice" }, h("summary", null, counted(shown.length, "warning")), lines);
}

function heading(title, subtitle, ...controls) {
  const words = h("div", null, h("h1", null, title), h("p", { class: "soft" }, subtitle));
  return h("div", { class: "row spread heading" }, words, h("div", { class: "row" }, controls));
}

function card(title, aside, ...children) {
  const header = h("div", { class: "row spread" }, h("h2", null, title), aside);
  return h("section", { class: "card", "aria-label": title }, header, children);
}

/** Each entry is [name, value, remark, class of the value]. */
function tiles(...entries) {
  const tile = ([name, value, remark, tone]) =>
    h("dl", { class: "card tile" }, h("dt", null, name), h("dd", { class: tone }, value), h("dd", null, remark));
  return h("div", { class: "tiles" }, entries.filter(Boolean).map(tile));
}

function meter(value, most, color = "blue") {
  const width = `${most > 0 ? Math.max(0, Math.min(100, (100 * value) / most)) : 0}%`;
  return h("span", { class: "meter" }, h("i", { style: { width, background: `var(--${color})` } }));
}

/** Buttons of which one is pressed. `options` is a list of [value, label]. */
function choice(name, options, current, onChange) {
  const buttons = options.map(([value, label]) => {
    const onclick = (event) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === event.currentTarget);
      onChange(value);
    };
    return h("button", { type: "button", "aria-pressed": String(value === current), onclick }, label);
  });
  return h("div", { class: "choice", role: "group", "aria-label": name }, buttons);
}

/**
 * Each column is [title, row => content, class], and a title may be {content, isSorted}.
 * A long table grows on request. With a `name`, it is as long again after Reload or Back.
 */
function table(columns, rows, { limit = 10, rowClass = () => null, name, footer } = {}) {
  const body = h("tbody");
  const more = h("button", { type: "button" });
  const grow = (count) => {
    for (const row of rows.slice(body.children.length, body.children.length + count)) {
      const cells = columns.map(([, content, kind]) => h("td", { class: kind }, content(row)));
      for (const cell of cells) if (cell.className === "wide") cell.title = cell.firstChild?.textContent ?? "";
      body.append(h("tr", { class: rowClass(row) }, cells));
    }
    more.textContent = `Show more (${whole(rows.length - body.children.length)} left)`;
    more.hidden = body.children.length === rows.length;
  };
  more.addEventListener("click", () => {
    const next = body.children.length;
    grow(100);
    if (name) position({ rows: { ...position().rows, [name]: body.children.length } });
    fill(body.children[next], { tabindex: -1 }, []).focus();
  });
  grow(position().rows?.[name] ?? (rows.length > limit + 2 ? limit : rows.length));
  const titles = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind, "aria-sort": title.isSorted && "descending" }, title.content ?? title));
  const totals = footer && h("tfoot", null, h("tr", null, footer.map((content, index) => h("td", { class: columns[index][2] }, content))));
  const grid = h("table", null, h("thead", null, h("tr", null, titles)), body, totals);
  return [h("div", { class: "scroll" }, grid), !more.hidden && h("div", null, more)];
}

/** Calls `draw(width)` once the node has a size, and again when its width changes. */
function onWidth(node, draw) {
  let drawn = 0;
  new ResizeObserver(() => {
    if (node.clientWidth && node.clientWidth !== drawn) draw((drawn = node.clientWidth));
  }).observe(node);
}
