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

function hasWords(text, words) {
  return words.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));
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
      hasWords(Object.values(row.dataset).join(" "), get("q")) &&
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
  for (const tile of all(".tiles a")) tile.ariaCurrent = tile.hash.slice(1) === `${wanted}`;
  for (const item of get("view") === "coverage" ? all("[data-name]") : []) {
    item.hidden = !hasWords(item.dataset.name, get("name")) || (Boolean(get("gaps")) && !("gap" in item.dataset));
  }
  showFindings(get);
}

function arrive() {
  show();
  rows.find((row) => row.open)?.scrollIntoView();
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
addEventListener("popstate", arrive);
arrive();
