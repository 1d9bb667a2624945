"use strict";
const one = (selector) => document.querySelector(selector);
const rows = [...document.querySelectorAll("#tensors tbody tr")];
const slider = one("#position");

function select(position) {
  const row = rows[position];
  const [, error, added] = [...row.cells].map((cell) => cell.textContent);
  const reading = `${row.dataset.label}. The error is ${error}, and this node adds ${added}.`;
  slider.value = position;
  slider.setAttribute("aria-valuetext", reading);
  one("#reading").textContent = reading;
  for (const end of ["x1", "x2"]) one("#cursor").setAttribute(end, `${row.dataset.x}%`);
  one("#tensors [aria-current]")?.removeAttribute("aria-current");
  row.setAttribute("aria-current", "true");
}

function reveal(position) {
  select(position);
  const table = one("#tensors");
  if (!rows[position].hidden) table.scrollTop = rows[position].offsetTop - table.clientHeight / 3;
}

function filter() {
  const words = one("[name=q]").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.cells[0].textContent.toLowerCase();
    const within = one("[name=over]").checked && !row.querySelector(".over");
    row.hidden = within || !words.every((word) => text.includes(word));
  }
  one("#shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function sort(button) {
  const key = button.dataset.sort;
  const sign = key === "x" ? 1 : -1;
  one("[aria-sort]").removeAttribute("aria-sort");
  button.parentElement.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  one("#tensors tbody").append(...[...rows].sort((a, b) => sign * (a.dataset[key] - b.dataset[key]) || 0));
  one("#tensors").scrollTop = 0;
}

if (rows.length) {
  slider.addEventListener("input", () => reveal(slider.valueAsNumber));
  one(".filters").addEventListener("input", filter);
  document.addEventListener("click", (event) => {
    const { target } = event;
    const chosen = target.closest("[data-position]");
    if (chosen) {
      reveal(Number(chosen.dataset.position));
      if (!target.closest("#plot")) slider.focus();
    } else if (target.closest("#plot")) {
      const box = one("#plot").getBoundingClientRect();
      const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
      reveal(Math.round(share * (rows.length - 1)));
    } else if (target.matches("[data-sort]")) sort(target);
    else if (target.closest("#tensors tbody tr")) select(rows.indexOf(target.closest("tr")));
  });
  filter();
  reveal(slider.valueAsNumber);
}
