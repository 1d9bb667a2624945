"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rows = all("#findings > details");
const search = document.getElementById("search");

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const choices = all("[data-filter]").filter((choice) => choice.value);
  for (const row of rows) {
    const text = [row.id, ...Object.values(row.dataset)].join(" ").toLowerCase();
    row.hidden = !(
      words.every((word) => text.includes(word)) &&
      choices.every((choice) => row.dataset[choice.dataset.filter] === choice.value)
    );
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = shown < rows.length ? `${shown} of ${rows.length}` : "";
}

function sort(button) {
  const key = button.dataset.sort;
  const sign = button.dataset.order === "up" ? -1 : 1;
  for (const other of all("[data-sort]")) delete other.dataset.order;
  button.dataset.order = sign > 0 ? "up" : "down";
  const sorted = [...rows].sort((a, b) => sign * a.dataset[key].localeCompare(b.dataset[key]));
  document.getElementById("findings").append(...sorted);
}

async function copy(button) {
  const text = button.closest("details").querySelector(`pre.${button.dataset.copy}`).textContent;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // The clipboard API is missing from pages served over plain HTTP.
    const area = document.body.appendChild(document.createElement("textarea"));
    area.value = text;
    area.style.cssText = "position: fixed; top: 0; opacity: 0";
    area.select();
    document.execCommand("copy");
    area.remove();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1200);
}

function openLinked() {
  const row = rows.find((candidate) => `#${candidate.id}` === location.hash);
  if (row) row.open = true;
}

for (const control of all(".filters > *")) control.addEventListener("input", filter);
for (const button of all("[data-sort]")) button.addEventListener("click", () => sort(button));
for (const button of all("[data-copy]")) button.addEventListener("click", () => copy(button));
addEventListener("hashchange", openLinked);
openLinked();
