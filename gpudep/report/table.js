// Only one page of rows is ever in the document, and names enter it only as text.
const PAGE_SIZE = 25;
const querySelector = (selector) => document.querySelector(selector);
const { columns, isBound } = JSON.parse(querySelector("#rows").textContent);
const collator = new Intl.Collator("en", { numeric: true });
const textColumns = columns.filter((column) => !column.numeric);
const searchTexts = columns[0].values.map((_, row) =>
  textColumns.map((column) => column.values[row]).join("\n").toLowerCase(),
);

const order = searchTexts.map((_, row) => row);
let pageStart = 0;

function appendElement(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// A_LONG_NAME breaks after an underscore, not within a word.
function appendName(cell, name) {
  const container = appendElement(cell, "div");
  for (const part of name.match(/[^_]*_|[^_]+/g) ?? []) container.append(part, document.createElement("wbr"));
}

function formatNumber(column, row) {
  const value = column.values[row];
  if (value === null) return "";
  const sign = isBound[row] && ["pvalue", "pvalue_fdr"].includes(column.name) ? "≤ " : "";
  if (Number.isInteger(value) || Math.abs(value) >= 1000) {
    return sign + Math.round(value).toLocaleString("en");
  }
  return sign + (Math.abs(value) < 0.001 ? value.toExponential(1) : value.toPrecision(3));
}

function renderPage() {
  const terms = querySelector("#search").value.toLowerCase().split(/\s+/);
  const rows = order.filter((row) => terms.every((term) => searchTexts[row].includes(term)));
  const page = rows.slice(pageStart, pageStart + PAGE_SIZE);
  querySelector("tbody").replaceChildren();
  for (const row of page) {
    const rowElement = appendElement(querySelector("tbody"), "tr");
    for (const column of columns) {
      if (column.numeric) appendElement(rowElement, "td", formatNumber(column, row)).className = "number";
      else appendName(appendElement(rowElement, "td"), column.values[row]);
    }
  }
  const [from, to, total] = [pageStart + 1, pageStart + page.length, rows.length].map((n) => n.toLocaleString("en"));
  querySelector("#count").textContent = rows.length ? `${from}–${to} of ${total}` : "No rows";
  querySelector("#previous").disabled = pageStart === 0;
  querySelector("#next").disabled = pageStart + PAGE_SIZE >= rows.length;
}

function showPageAt(row) {
  pageStart = row;
  renderPage();
}

// Empty cells come last in both directions.
function sortByColumn(column, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = column.numeric ? (a, b) => a - b : collator.compare;
  const isEmpty = (value) => value === null || value === "";
  order.sort((i, j) => {
    const [a, b] = [column.values[i], column.values[j]];
    return isEmpty(a) - isEmpty(b) || sign * compare(a, b) || i - j;
  });
  showPageAt(0);
}

for (const column of columns) {
  const heading = appendElement(querySelector("thead tr"), "th");
  heading.classList.toggle("number", Boolean(column.numeric));
  appendElement(heading, "button", column.name).addEventListener("click", () => sortByColumn(column, heading));
}
querySelector("#search").addEventListener("input", () => showPageAt(0));
querySelector("#previous").addEventListener("click", () => showPageAt(pageStart - PAGE_SIZE));
querySelector("#next").addEventListener("click", () => showPageAt(pageStart + PAGE_SIZE));
renderPage();
