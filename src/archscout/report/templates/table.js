"use strict";
// Only one page of rows is ever in the document, so the table stays quick with any number of trials.
const PAGE = 25;
const element = (id) => document.getElementById(id);
const { names, columns, metrics } = JSON.parse(element("data").textContent);
const states = columns[1];
const numeric = columns.map((cells) => cells.every((cell) => cell === null || typeof cell === "number"));
const order = states.map((_, row) => row);
const head = element("table").tHead.rows[0];
let matching = order;
let start = 0;

function shown(cell) {
  if (typeof cell !== "number" || Number.isInteger(cell)) return String(cell ?? "");
  return String(Math.abs(cell) >= 1e4 ? Math.round(cell) : Number(cell.toPrecision(5)));
}

function render() {
  const body = element("table").tBodies[0];
  body.replaceChildren();
  for (const row of matching.slice(start, start + PAGE)) {
    const line = body.insertRow();
    line.className = { complete: "", failed: "failed" }[states[row]] ?? "unfinished";
    columns.forEach((cells, column) => {
      const cell = line.insertCell();
      cell.textContent = shown(cells[row]);
      cell.title = cells[row] ?? "";
      cell.className = numeric[column] ? "number" : "";
    });
  }
  const end = Math.min(start + PAGE, matching.length);
  const [from, to, all] = [start + 1, end, matching.length].map((n) => n.toLocaleString("en"));
  element("count").textContent = end ? `${from} to ${to} of ${all}` : "No trial matches";
  element("previous").disabled = start === 0;
  element("next").disabled = end === matching.length;
}

function filter() {
  const wanted = element("filter").value.trim().toLowerCase();
  const holds = (row) => columns.some((cells) => String(cells[row] ?? "").toLowerCase().includes(wanted));
  matching = wanted ? order.filter(holds) : order;
  start = 0;
  render();
}

function sortBy(column) {
  const heading = head.cells[column];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of head.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keys = columns[column].map((cell) => (numeric[column] || cell === null ? cell : String(cell)));
  const final = (row) => !metrics.includes(names[column]) || states[row] === "complete";
  const tiers = keys.map((key, row) => (key === null ? 2 : final(row) ? 0 : 1));
  order.sort((a, b) => tiers[a] - tiers[b] || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
  filter();
}

names.forEach((name, column) => {
  const heading = head.appendChild(document.createElement("th"));
  heading.className = numeric[column] ? "number" : "";
  heading.appendChild(document.createElement("button")).textContent = name;
  heading.addEventListener("click", () => sortBy(column));
});
element("filter").addEventListener("input", filter);
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  element(id).addEventListener("click", () => {
    start += step;
    render();
  });
}
render();
