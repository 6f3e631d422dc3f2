// The table of trials, and the dialog with the details of one trial.

const ROWS = 25;
const MAX_SHOWN = 120; // characters of a cell; the dialog has the rest
const tableState = { sort: null, descending: false, page: 0 };
const collator = new Intl.Collator(undefined, { numeric: true });
let tableOrder = [];

// A cell is null, a number, or [index] into its column's texts, so that repeated text is stored once.
function cellOf(column, trial) {
  const cell = column.cells[trial];
  return Array.isArray(cell) ? column.texts[cell[0]] : cell;
}

// Parameters keep every digit, because people copy them.
function cellText(cell, column) {
  if (typeof cell !== "number") return cell ?? "";
  const size = Math.abs(cell);
  const digits = column.digits;
  if (size >= 1e15 || (size && size < 1e-4)) return (digits ? Number(cell.toPrecision(digits)) : cell).toExponential();
  if (!digits || Number.isInteger(cell)) return String(cell);
  if (size >= 10 ** digits) return cell.toFixed(0);
  const rounded = cell.toPrecision(digits);
  return Math.abs(rounded - cell) < 1e-14 * size ? String(Number(rounded)) : rounded;
}

// A whole number must match exactly. A decimal also finds the numbers that start with it or round to it.
function matcher(wanted) {
  const plain = wanted.replace(/,(?=\d{3}\b)/g, "");
  const number = Number(plain);
  const digits = Math.min(plain.replace(/e.*|\D/g, "").replace(/^0+/, "").length, 21);
  const isDecimal = /^-?\d*\./.test(plain);
  return (cell, column) => {
    if (typeof cell !== "number") return cell?.toLowerCase().includes(wanted);
    if (cell === number) return true;
    if (Number.isNaN(number)) return false;
    const shown = cellText(cell, column);
    if (Number(shown) === number) return true;
    return isDecimal && (shown.startsWith(plain) || (digits > 1 && Number(cell.toPrecision(digits)) === number));
  };
}

// Numbers come before text, and empty cells last in either direction.
function compareCells(one, other, direction) {
  if (one === null || other === null) return (one === null) - (other === null);
  if (typeof one !== typeof other) return typeof one === "number" ? -1 : 1;
  return direction * (typeof one === "number" ? one - other : collator.compare(one, other));
}

function arrangeTable() {
  const section = document.getElementById("trials");
  if (!section) return;
  const wanted = section.querySelector("input").value.trim().toLowerCase();
  const matches = matcher(wanted);
  tableOrder = data.order.filter((trial) => !wanted || data.columns.some((column) => matches(cellOf(column, trial), column)));
  const sorted = data.columns.find((column) => column.key === tableState.sort);
  const direction = tableState.descending ? -1 : 1;
  if (sorted) tableOrder.sort((one, other) => compareCells(cellOf(sorted, one), cellOf(sorted, other), direction));
  const order = sorted ? `Sorted by ${sorted.title}, ${direction < 0 ? "descending" : "ascending"}.` : data.order_text;
  section.querySelector(".sentence").textContent = `${order} Select a heading to sort, or a trial for its details.`;
  showRows();
}

function showRows() {
  const section = document.getElementById("trials");
  const last = Math.max(Math.ceil(tableOrder.length / ROWS) - 1, 0);
  tableState.page = Math.max(Math.min(tableState.page, last), 0);
  const first = tableState.page * ROWS;
  const trials = tableOrder.slice(first, first + ROWS);
  const table = element("table");
  addHeadings(element("tr", element("thead", table)));
  const body = element("tbody", table);
  for (const trial of trials) addRow(body, trial);
  patchChildren(section.querySelector("table"), table);

  const [from, to, count] = [first + 1, first + trials.length, tableOrder.length].map((one) => one.toLocaleString("en"));
  const range = trials.length ? `${from} to ${to} of ${count}` : "No trial matches.";
  if (section.querySelector("output").textContent !== range) section.querySelector("output").textContent = range;
  for (const button of all("[data-turn]", section)) {
    button.hidden = data.order.length <= ROWS;
    button.setAttribute("aria-disabled", tableState.page === (button.dataset.turn < 0 ? 0 : last)); // `disabled` drops the focus
  }
}

const alignment = (column) => (column.texts.length ? "" : "number");

function addHeadings(row) {
  for (const column of data.columns) {
    const heading = element("th", row, { scope: "col", className: alignment(column) });
    heading.dataset.key = heading.dataset.sort = column.key;
    if (column.key === tableState.sort) heading.setAttribute("aria-sort", tableState.descending ? "descending" : "ascending");
    element("button", heading, { type: "button", textContent: column.title });
  }
}

function addRow(body, trial) {
  const row = element("tr", body, { className: data.best.includes(trial) ? "best" : "" });
  row.dataset.key = row.dataset.trial = trial;
  for (const column of data.columns) {
    const cell = cellOf(column, trial);
    const whole = cellText(cell, column);
    const text = whole.length > MAX_SHOWN ? `${whole.slice(0, MAX_SHOWN)}…` : whole;
    const box = element("td", row, { className: alignment(column) });
    box.dataset.key = column.key;
    if (column.role === "state") element("i", box, { className: "dot" }).style.background = data.colours[cell];
    if (column.role === "number") {
      element("button", box, { type: "button", className: "link", textContent: text, ariaLabel: `Details of trial ${trial}` });
    } else if (column.role === "text" && text) {
      element("span", box, { className: "link", textContent: text });
    } else box.append(text);
  }
}

function sortBy(key) {
  const descending = tableState.sort === key ? !tableState.descending : data.columns.find((one) => one.key === key).sign > 0;
  Object.assign(tableState, { sort: key, descending, page: 0 });
  arrangeTable();
}

function turnPage(by) {
  tableState.page += by;
  showRows();
}

// A float stays a float, since some libraries tell 1.0 from 1.
function paramsJson(trial) {
  const entries = data.columns.filter((column) => column.role === "params" && column.cells[trial] !== null).map((column) => {
    const cell = column.cells[trial];
    const number = column.has_floats && /^-?\d+$/.test(cell) ? `${cell}.0` : cell;
    return `${JSON.stringify(column.title)}: ${Array.isArray(cell) ? column.json[cell[0]] : number}`;
  });
  return `{${entries.join(", ")}}`;
}

const dialog = document.querySelector("dialog");

function openTrial(trial) {
  dialog.dataset.number = trial;
  fillDialog();
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".close").focus();
}

function fillDialog() {
  const trial = Number(dialog.dataset.number);
  if (!(trial < data.order.length)) return dialog.close();
  dialog.querySelector("h2").textContent = `Trial ${trial}`;
  dialog.querySelector("[data-copy]").dataset.copy = paramsJson(trial);
  const list = element("dl");
  for (const column of data.columns.slice(1)) {
    const cell = cellOf(column, trial);
    if (cell === null) continue;
    const entry = element("div", list, { className: column.role });
    entry.dataset.key = column.key;
    element("dt", entry, { textContent: column.title });
    element("dd", entry, { textContent: cellText(cell, column) });
  }
  patchChildren(dialog.querySelector("dl"), list);
}
