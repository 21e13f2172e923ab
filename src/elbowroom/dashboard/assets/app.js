// The frame around the views: tabs, theme, keys and the address.

const VIEWS = new Map([
  ["sessions", { title: "Sessions", render: sessionsView }],
  ["session", { title: "Session", render: sessionView, tab: "sessions" }],
  ["spend", { title: "Spend", render: spendView }],
  ["replay", { title: "Replay", render: replayView, tab: PAGE.live ? "sessions" : "replay" }],
  ["search", { title: "Search", render: searchView }],
  ["audit", { title: "Audit", render: auditView }],
]);

// As release 0.1.0 named them.
const OLD_NAMES = new Map([["conversations", "sessions"], ["conversation", "session"]]);

const main = h("main", { tabindex: -1 });
const progress = h("div", { class: "progress", role: "progressbar", "aria-label": "Loading", hidden: true });
const tabs = PAGE.tabs.map((name, index) =>
  h("a", { href: address(name), "aria-keyshortcuts": index + 1 }, VIEWS.get(name).title),
);
let latestVisit = 0;
let shownView = "";

async function visit() {
  const { view: given, parameters } = here();
  const asked = OLD_NAMES.get(given) ?? given;
  const name = PAGE.tabs.includes(VIEWS.get(asked)?.tab ?? asked) ? asked : PAGE.tabs[0];
  if (name !== given) history.replaceState(history.state, "", address(name, parameters));
  if (addressWith(CLOSED) === drawnAddress) return drawReading();
  drawnAddress = null;
  removeDialog();
  readings.clear();
  const view = VIEWS.get(name);
  const current = ++latestVisit;
  tabs.forEach((tab, index) => {
    if (PAGE.tabs[index] === (view.tab ?? name)) tab.setAttribute("aria-current", "page");
    else tab.removeAttribute("aria-current");
  });
  main.setAttribute("aria-busy", "true");
  progress.hidden = false;
  const content = await view.render(parameters).catch(failure);
  if (current !== latestVisit) return null;
  // A choice that reloads its view keeps the keyboard's place.
  const group = name === shownView && document.activeElement.closest(".choice, select")?.getAttribute("aria-label");
  shownView = name;
  replace(main, content).setAttribute("aria-busy", "false");
  document.title = `${main.querySelector("h1")?.textContent ?? view.title} · Elbowroom`;
  progress.hidden = true;
  drawnAddress = addressWith(CLOSED);
  scrollTo(0, position().scroll ?? (group ? scrollY : 0));
  position({ scroll: scrollY });
  const target = main.querySelector(group ? `[aria-label="${group}"] [aria-pressed="true"], select[aria-label="${group}"]` : "[data-focus]");
  (target ?? (current > 1 ? main : null))?.focus({ preventScroll: true });
  return drawReading();
}

/** Between two views the old page is still there, and its scroll says nothing of the new one's. */
function keepScroll() {
  if (addressWith(CLOSED) === drawnAddress) position({ scroll: scrollY });
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const label = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
  const onclick = () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    stored("localStorage", "elbowroom theme", root.dataset.theme);
    label();
  };
  root.dataset.theme = stored("localStorage", "elbowroom theme") ?? "";
  const button = h("button", { type: "button", onclick });
  system.addEventListener("change", label);
  label();
  return button;
}

function onShortcut(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.closest("input, select, dialog")) return;
  const name = event.key === "/" ? "search" : /^[1-9]$/.test(event.key) && PAGE.tabs[event.key - 1];
  if (!PAGE.tabs.includes(name)) return;
  event.preventDefault();
  if (name === "search" && here().view === name) main.querySelector("[data-focus]")?.focus();
  else go(name);
}

const logo = svg(
  "svg",
  { width: 22, height: 22, viewBox: "0 0 22 22", fill: "none", stroke: "currentColor", "stroke-width": 2.4, "aria-hidden": "true" },
  svg("path", { d: "M9 2H6a4 4 0 0 0-4 4v3M13 20h3a4 4 0 0 0 4-4v-3", "stroke-linecap": "round" }),
  svg("rect", { x: 7.5, y: 7.5, width: 7, height: 7, rx: 2, fill: "currentColor", stroke: "none" }),
);
document.body.append(
  h("button", { class: "skip", type: "button", onclick: () => main.focus() }, "Skip to the content"),
  progress,
  h("header", { class: "top" }, h("div", null, h("span", { class: "brand" }, logo, "Elbowroom"), h("nav", { "aria-label": "Views" }, tabs), themeButton())),
  main,
);
history.scrollRestoration = "manual";
addEventListener("hashchange", visit);
addEventListener("scroll", keepScroll, { passive: true });
// A scroll is reported at the next frame, by which time a click may have left this entry of the history.
addEventListener("click", keepScroll, { capture: true });
document.addEventListener("keydown", onShortcut);
visit();
