"use strict";
// Sortable tables. Every string from the trace reaches the page through textContent.

const SHOWN_ROWS = 500;

function element(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function sizeUnit(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return { name: ["B", "KiB", "MiB", "GiB", "TiB"][power], bytes: 1024 ** power };
}

function formatNumber(value) {
  return value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

function formatSize(bytes) {
  const unit = sizeUnit(bytes);
  return `${formatNumber(bytes / unit.bytes)} ${unit.name}`;
}

function formatTime(ns) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(ns, 1)) / 3));
  return `${formatNumber(ns / 1000 ** power)} ${["ns", "µs", "ms", "s"][power]}`;
}

// A file's name with its folder; the cell's tooltip has the whole path.
function shortened(key, text) {
  return key === "source" ? text.split("/").slice(-2).join("/") : text;
}

// A column is [key, title], with a third entry, its format, if it holds numbers.
function showTable(box, allColumns, rows, sortKey, count = rows.length) {
  const columns = allColumns.filter(([key]) => rows.some((row) => row[key]));
  function draw(by, descending) {
    const sign = descending ? -1 : 1;
    rows.sort((a, b) => sign * ((a[by] > b[by]) - (a[by] < b[by])));
    box.replaceChildren();
    const table = element(box, "table");
    const head = element(element(table, "thead"), "tr");
    for (const [key, title, format] of columns) {
      const cell = element(head, "th");
      element(cell, "button", title);
      if (format) cell.className = "number";
      if (key === by) cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
      cell.onclick = () => draw(key, key === by ? !descending : Boolean(format));
    }
    const body = element(table, "tbody");
    for (const row of rows.slice(0, SHOWN_ROWS)) {
      const line = element(body, "tr");
      for (const [key, , format] of columns) {
        const value = row[key];
        const cell = element(line, "td", format ? (value ? format(value) : "") : shortened(key, value));
        if (format) cell.className = "number";
        else cell.title = value;
      }
    }
    if (count === 0) element(box, "p", "Nothing was recorded.");
    if (count > SHOWN_ROWS) element(box, "p", `${SHOWN_ROWS} of ${formatNumber(count)} rows`);
  }
  draw(sortKey, true);
}
