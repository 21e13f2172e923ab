// The frame around the views: tabs, theme, keys and the address.

const VIEWS = new Map([
  ["spend", { title: "Spend", render: spendView }],
  ["conversations", { title: "Conversations", render: conversationsView }],
  ["conversation", { title: "Conversation", render: conversationView, tab: "conversations" }],
  ["replay", { title: "Replay", render: replayView, tab: PAGE.live ? "conversations" : "replay" }],
  ["search", { title: "Search", render: searchView }],
  ["audit", { title: "Audit", render: auditView }],
]);

const main = h("main", { tabindex: -1 });
const progress = h("div", { class: "progress", role: "progressbar", "aria-label": "Loading", hidden: true });
const tabs = PAGE.tabs.map((name, index) =>
  h("a", { href: address(name), "aria-keyshortcuts": index + 1 }, VIEWS.get(name).title),
);
let latestVisit = 0;
let shownView = "";

async function visit() {
  const [asked, query] = location.hash.slice(1).split("?");
  const name = PAGE.tabs.includes(VIEWS.get(asked)?.tab ?? asked) ? asked : PAGE.tabs[0];
  const view = VIEWS.get(name);
  const current = ++latestVisit;
  tabs.forEach((tab, index) => {
    if (PAGE.tabs[index] === (view.tab ?? name)) tab.setAttribute("aria-current", "page");
    else tab.removeAttribute("aria-current");
  });
  main.setAttribute("aria-busy", "true");
  progress.hidden = false;
  const content = await view.render(Object.fromEntries(new URLSearchParams(query))).catch(failure);
  if (current !== latestVisit) return;
  // A choice that reloads its view keeps the keyboard's place.
  const group = name === shownView && document.activeElement.closest(".choice")?.getAttribute("aria-label");
  shownView = name;
  document.querySelector("dialog")?.close();
  document.title = `${view.title} · Elbowroom`;
  replace(main, content).setAttribute("aria-busy", "false");
  progress.hidden = true;
  if (!group) scrollTo(0, 0);
  const target = main.querySelector(group ? `[aria-label="${group}"] [aria-pressed="true"]` : "[data-focus]");
  (target ?? (current > 1 ? main : null))?.focus({ preventScroll: true });
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const label = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
  const onclick = () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    label();
  };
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
  if (location.hash.startsWith(address(name))) main.querySelector("[data-focus]")?.focus();
  if (name !== "search" || !location.hash.startsWith(address(name))) location.hash = address(name);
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
addEventListener("hashchange", visit);
document.addEventListener("keydown", onShortcut);
visit();
