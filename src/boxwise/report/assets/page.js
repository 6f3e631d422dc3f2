"use strict";
// Users' text reaches the page only through textContent, or through Plotly as entities.
const data = JSON.parse(document.getElementById("data").textContent);
const ROWS = 25;
const IDLE_MS = 2000; // milliseconds without a key or a click, before a live page reloads

// The scroll position, zooms and table order. A live page keeps them when it reloads.
const viewState = { scroll: 0, open: false, zooms: {}, sort: null, descending: false, filter: "", page: 0, ...history.state };

function element(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

async function drawChart(chart, figure) {
  const config = { displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] };
  if (chart.closest("figure")) config.displayModeBar = false;
  await Plotly.newPlot(chart, figure.data, figure.layout, config);
  const name = chart.dataset.name;
  if (viewState.zooms[name]) await Plotly.relayout(chart, viewState.zooms[name]);
  chart.on("plotly_relayout", (change) => {
    const dragged = Object.entries(change).filter(([key]) => key.includes(".range["));
    if (dragged.length) viewState.zooms[name] = { ...viewState.zooms[name], ...Object.fromEntries(dragged) };
    else if (!change.autosize && !change.dragmode) delete viewState.zooms[name];
  });
  let width = chart.clientWidth;
  new ResizeObserver(() => {
    if (chart.clientWidth && chart.clientWidth !== width) Plotly.relayout(chart, { width: (width = chart.clientWidth), autosize: false });
  }).observe(chart);
}

// Draw one chart at a time, nearest first, so that the page stays responsive however many there are.
const undrawn = new Map([...document.querySelectorAll(".chart")].map((chart, place) => [chart, data.figures[place]]));
async function drawCharts() {
  delete document.body.dataset.drawn;
  const distance = (chart) => Math.abs(chart.getBoundingClientRect().top - innerHeight / 4);
  for (;;) {
    const shown = [...undrawn.keys()].filter((chart) => !chart.closest("details:not([open])"));
    if (!shown.length) break;
    const chart = shown.reduce((one, other) => (distance(other) < distance(one) ? other : one));
    const figure = undrawn.get(chart);
    undrawn.delete(chart);
    await drawChart(chart, figure).catch(reportError);
    await new Promise((next) => setTimeout(next));
  }
  document.body.dataset.drawn = "";
}

// Parameters keep every digit, because people copy them.
function cellText(cell, column) {
  if (typeof cell !== "number") return cell ?? "";
  const digits = { params: 0, value: data.digits }[column.role] ?? 4;
  const size = Math.abs(cell);
  if (size >= 1e15 || (size && size < 1e-4)) return (digits ? Number(cell.toPrecision(digits)) : cell).toExponential();
  if (!digits || Number.isInteger(cell)) return String(cell);
  if (size >= 10 ** digits) return cell.toFixed(0);
  const rounded = cell.toPrecision(digits);
  return Math.abs(rounded - cell) < 1e-14 * size ? String(Number(rounded)) : rounded;
}

function setUpTable(section) {
  const columns = data.columns;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const search = section.querySelector("input");
  const pageButtons = section.querySelectorAll("[data-turn]");
  let order = [];

  // Numbers come before text, and empty cells last in either direction.
  function compare(one, other, direction) {
    if (one === null || other === null) return (one === null) - (other === null);
    if (typeof one !== typeof other) return typeof one === "number" ? -1 : 1;
    return direction * (typeof one === "number" ? one - other : collator.compare(one, other));
  }

  function arrange() {
    const wanted = viewState.filter.trim().toLowerCase();
    const matches = (cell) => (typeof cell === "number" ? cell === Number(wanted) : cell?.toLowerCase().includes(wanted));
    order = data.order.filter((row) => !wanted || columns.some((column) => matches(column.cells[row])));
    const sorted = columns.find((column) => column.key === viewState.sort);
    if (sorted) order.sort((a, b) => compare(sorted.cells[a], sorted.cells[b], viewState.descending ? -1 : 1));
    for (const column of columns) {
      column.heading.ariaSort = column !== sorted ? null : viewState.descending ? "descending" : "ascending";
    }
    show();
  }

  function show() {
    const last = Math.max(Math.ceil(order.length / ROWS) - 1, 0);
    viewState.page = Math.min(viewState.page, last);
    const first = viewState.page * ROWS;
    const rows = order.slice(first, first + ROWS);
    const body = section.querySelector("tbody");
    body.replaceChildren();
    for (const row of rows) {
      const line = element("tr", body, { className: row === data.best ? "best" : "" });
      for (const column of columns) {
        const cell = column.cells[row];
        const box = element("td", line, { className: column.heading.className, title: cell ?? "" });
        if (column.role === "state") element("i", box, { className: "dot" }).style.background = data.colours[cell];
        box.append(cellText(cell, column));
      }
    }
    const [from, to, all] = [first + 1, first + rows.length, order.length].map((count) => count.toLocaleString("en"));
    section.querySelector("output").textContent = rows.length ? `${from} to ${to} of ${all}` : "No trial matches.";
    [pageButtons[0].disabled, pageButtons[1].disabled] = [viewState.page === 0, viewState.page === last];
  }

  const headings = element("tr", section.querySelector("thead"));
  for (const column of columns) {
    const isNumeric = column.cells.every((cell) => typeof cell !== "string");
    column.key = `${column.role} ${column.title}`;
    column.heading = element("th", headings, { scope: "col", className: isNumeric ? "number" : "", title: column.title });
    element("button", column.heading, { type: "button", textContent: column.title });
    column.heading.onclick = () => {
      const descending = viewState.sort === column.key ? !viewState.descending : column.role === "value" && data.sign > 0;
      Object.assign(viewState, { sort: column.key, descending, page: 0 });
      arrange();
    };
  }
  for (const pageButton of pageButtons) {
    pageButton.hidden = data.order.length <= ROWS;
    pageButton.onclick = () => {
      viewState.page += Number(pageButton.dataset.turn);
      show();
    };
  }
  search.value = viewState.filter;
  search.oninput = () => {
    Object.assign(viewState, { filter: search.value, page: 0 });
    arrange();
  };
  arrange();
}

// A local page cannot fetch, but it can frame its own file and receive that copy's stamp.
function reloadOnChange() {
  let frame;
  let busyUntil = 0;
  for (const kind of ["keydown", "pointerdown", "wheel", "touchmove"]) {
    addEventListener(kind, () => (busyUntil = Date.now() + IDLE_MS), { capture: true, passive: true });
  }
  addEventListener("message", (message) => {
    if (message.source !== frame?.contentWindow || message.data === STAMP || Date.now() < busyUntil) return;
    history.replaceState({ ...viewState, scroll: scrollY }, "");
    history.scrollRestoration = "manual";
    location.reload();
  });
  setInterval(() => {
    if (document.hidden) return;
    frame?.remove();
    frame = element("iframe", document.body, { hidden: true, src: `${location.href.split(/[?#]/)[0]}?stamp=${Date.now()}` });
  }, 1000 * data.refresh);
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.onclick = async () => {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "copied";
    setTimeout(() => (button.textContent = "copy"), 1500);
  };
}
for (const details of document.querySelectorAll("details")) {
  details.open = viewState.open;
  details.ontoggle = () => {
    viewState.open = details.open;
    drawCharts();
  };
}
for (const section of document.querySelectorAll("#trials")) setUpTable(section);
if (history.state) {
  scrollTo(0, viewState.scroll);
  history.replaceState(null, "");
  addEventListener("load", () => setTimeout(() => (history.scrollRestoration = "auto")));
}
if (data.refresh) reloadOnChange();
drawCharts();
