"use strict";
// The part of the URL after # says all that is shown. A control only changes that, and `show` follows it.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rows = all("#findings > details");
const FILTERS = ["state", "kind", "engine"];
const idOf = (row) => row.dataset.ids.split(" ")[0];

function asked() {
  const hash = location.hash.slice(1);
  return new URLSearchParams(hash && !hash.includes("=") ? `id=${hash}` : hash);
}

function go(changes, replace = false) {
  const wanted = asked();
  for (const [key, value] of Object.entries(changes)) value ? wanted.set(key, value) : wanted.delete(key);
  history[replace ? "replaceState" : "pushState"](null, "", `#${wanted}`);
  show();
}

// The findings that have an id or an alias that starts so. A finding's own id beats another's alias.
function linked(start) {
  const own = rows.filter((row) => idOf(row) === start);
  return own.length ? own : rows.filter((row) => start && ` ${row.dataset.ids}`.includes(` ${start}`));
}

// Each word must stand whole in the text, so that "Mod" does not find "model". A * stands for any ending.
function hasWords(text, words) {
  const edge = "[\\p{L}\\p{N}]";
  return words.split(/\s+/).filter(Boolean).every((word) => {
    const pattern = word.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replaceAll("*", `${edge}*`);
    const [before, after] = [word[0], word.at(-1)].map((end) => new RegExp(edge, "u").test(end));
    return new RegExp(`${before ? `(?<!${edge})` : ""}${pattern}${after ? `(?!${edge})` : ""}`, "iu").test(text);
  });
}

// The start of an id finds its finding, once it is too long to be an operator such as "Add".
// Ids with commas between them find each of their findings.
function isFound(row, query) {
  const { ids, title, words, state, kind, engine } = row.dataset;
  const text = [title, words, state, kind, engine].join(" ");
  const isId = (word) => word.length > 3 && ` ${ids}`.includes(` ${word.toLowerCase()}`);
  return query.split(/\s+/).every((word) => hasWords(text, word) || word.split(",").some(isId));
}

// A name is found by any part of it, unless some item has exactly that name.
function showNamed(items, query, wanted) {
  const name = (item) => item.dataset.name.toLowerCase(), words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const whole = new Set(items.map(name));
  const fits = (item, word) => (whole.has(word) ? name(item) === word : name(item).includes(word));
  for (const item of items) item.hidden = !wanted(item) || (words.length > 0 && !words.some((word) => fits(item, word)));
}

// A tile sets the state and the verdict, and keeps the search, the engine and the order.
function aimTiles(wanted) {
  for (const tile of all(".tiles a")) {
    const own = new URLSearchParams(tile.dataset.filter), target = new URLSearchParams(wanted);
    for (const key of ["state", "kind", "id"]) own.has(key) ? target.set(key, own.get(key)) : target.delete(key);
    tile.href = `#${target}`;
    tile.ariaCurrent = ["state", "kind"].every((key) => own.get(key) === wanted.get(key));
  }
}

function showFindings(get) {
  const start = get("id").toLowerCase(), opened = linked(start);
  const unknown = document.getElementById("unknown");
  unknown.hidden = !start || opened.length === 1;
  unknown.textContent = opened.length
    ? `${opened.length} findings have an id that starts with ${start}.`
    : `No finding on this page has an id that starts with ${start}.`;
  if (!rows.length) return;
  for (const row of rows) {
    const matches =
      isFound(row, get("q")) &&
      FILTERS.every((key) => !get(key) || row.dataset[key].split("|").includes(get(key)));
    row.hidden = !opened.includes(row) && (opened.length > 1 || !matches);
    row.open = opened.length === 1 && opened[0] === row;
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${rows.length}`;
  document.getElementById("none").hidden = shown > 0;
  sort(get("sort") || "urgency");
}

function sort(order) {
  const list = document.getElementById("findings"), key = order.replace(/^-/, ""), sign = key === order ? 1 : -1;
  if (order === (list.dataset.sorted ?? "") || !(key in rows[0].dataset)) return;
  list.dataset.sorted = order;
  for (const button of all("[data-sort]")) button.dataset.order = button.dataset.sort === key ? sign : "";
  list.append(...[...rows].sort((a, b) => sign * a.dataset[key].localeCompare(b.dataset[key])));
}

function show() {
  const wanted = asked(), get = (key) => wanted.get(key) ?? "";
  for (const key of ["view", "of"]) {
    const parts = all(`[data-${key}]`);
    const chosen = parts.some((part) => part.dataset[key] === get(key)) ? get(key) : "";
    for (const part of parts) part.hidden = part.dataset[key] !== chosen;
    for (const tab of all(`button[name=${key}]`)) tab.ariaPressed = tab.value === chosen;
  }
  for (const control of all("input, select")) {
    if (control.type === "checkbox") control.checked = Boolean(get(control.name));
    else if (control.value !== get(control.name)) control.value = get(control.name);
  }
  aimTiles(wanted);
  if (get("view") === "coverage") {
    showNamed(all(".code li"), get("name"), (item) => !get("gaps") || "gap" in item.dataset);
  } else if (get("view") === "conformance") {
    showNamed(all(".matrix details"), get("op"), (item) => item.dataset.results.includes(get("result")));
    document.getElementById("no-operator").hidden = all(".matrix details").some((item) => !item.hidden);
  }
  showFindings(get);
}

function arrive() {
  show();
  const opened = rows.find((row) => row.open);
  opened?.scrollIntoView();
  opened?.querySelector("summary").focus({ preventScroll: true });
}

async function copy(button) {
  const source = button.closest("details").querySelector(`pre.${button.dataset.copy}`);
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = button.dataset.label), 1200);
  } catch {
    // A page served over plain HTTP has no clipboard, and a browser may refuse it.
    source.hidden = false;
    getSelection().selectAllChildren(source);
    button.textContent = "Not copied: it is selected, press Ctrl+C";
  }
}

for (const control of all("input, select")) {
  control.addEventListener("input", () => {
    const value = control.type === "checkbox" ? (control.checked ? "1" : "") : control.value;
    // One search is one step back, however many keys it took.
    go({ [control.name]: value, id: "" }, control.type === "search" && asked().has(control.name));
  });
}
for (const tab of all(".tabs button")) tab.addEventListener("click", () => go({ [tab.name]: tab.value }));
for (const button of all("[data-sort]")) {
  button.addEventListener("click", () => go({ sort: (button.dataset.order === "1" ? "-" : "") + button.dataset.sort }));
}
for (const row of rows) {
  row.querySelector("summary").addEventListener("click", (event) => {
    event.preventDefault();
    const top = row.getBoundingClientRect().top;
    go({ id: row.open ? "" : idOf(row) });
    scrollBy(0, row.getBoundingClientRect().top - top); // A finding above it may have closed.
  });
}
for (const button of all("[data-copy]")) button.addEventListener("click", () => copy(button));
// A browser leaves an element alone if it is in view, even where a sticky header or column covers it.
document.querySelector(".matrix")?.addEventListener("focusin", (event) => {
  if (event.target.matches(":focus-visible")) event.target.scrollIntoView({ block: "nearest", inline: "nearest" });
});
addEventListener("popstate", arrive);
arrive();
