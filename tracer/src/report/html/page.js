"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Figures go down and names go up; a second click reverses. Unknown figures count as the least.
function sortBy(title) {
  const table = title.closest("table"), column = title.cellIndex, body = table.tBodies[0];
  const hasFigures = [...body.rows].some(row => row.cells[column].dataset.value);
  const before = title.getAttribute("aria-sort");
  const descends = before ? before === "ascending" : hasFigures;
  const compare = (one, other) => hasFigures
    ? (one.dataset.value ?? -1) - (other.dataset.value ?? -1)
    : one.textContent.localeCompare(other.textContent, "en", { numeric: true });
  const sign = descends ? -1 : 1;
  body.append(...[...body.rows].sort((one, other) => sign * compare(one.cells[column], other.cells[column])));
  all("th", table).forEach(other => other.removeAttribute("aria-sort"));
  title.setAttribute("aria-sort", descends ? "descending" : "ascending");
}
all("th").forEach(title => title.addEventListener("click", () => sortBy(title)));

const chooser = document.getElementById("chosen-api");
function chart(api) {
  chooser.value = api;
  all(".charts").forEach(charts => charts.hidden = charts.dataset.api !== api);
  all("#apis tbody tr").forEach(row => row.classList.toggle("chosen", row.dataset.api === api));
}
if (chooser) {
  chooser.addEventListener("change", () => chart(chooser.value));
  all("#apis tbody tr").slice(0, chooser.length - 1).forEach((row, index) => {
    row.dataset.api = index;
    row.addEventListener("click", () => chart(chooser.value === row.dataset.api ? "all" : row.dataset.api));
  });
}

all(".flame").forEach(flame => flame.addEventListener("click", ({ target }) => {
  if (target === flame) return;
  flame.style.setProperty("--from", target.style.getPropertyValue("--left"));
  flame.style.setProperty("--span", target.style.getPropertyValue("--share"));
}));
