// Drawing the figures. What the reader did to one is kept by its name, and applied to each new version of it.

const darkScheme = matchMedia("screen and (prefers-color-scheme: dark)");
const chartStates = new Map();
const PLOTLY_CONFIG = { displaylogo: false, doubleClick: false, showTips: false };
const ZOOM_STEP = 0.6;

function stateOf(chart) {
  const name = chart.dataset.name;
  if (!chartStates.has(name)) chartStates.set(name, { zoom: {}, hidden: new Set(), brushes: new Map(), trial: null });
  return chartStates.get(name);
}

// In a notebook Plotly comes compressed.
const plotlyLoaded = (async () => {
  const script = document.querySelector("#plotly[type='application/gzip']");
  if (!script) return;
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  element("script", document.body, { textContent: await new Response(unpacked).text() });
})();

function themed(value, isColour) {
  if (Array.isArray(value)) return value.map((item) => themed(item, isColour));
  if (value === null || typeof value !== "object") return (isColour && data.dark[value]) || value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, themed(item, key.includes("color"))]));
}

// The figure as it should look now.
function wantedFigure(chart) {
  const state = stateOf(chart);
  const given = data.figures[data.figure_names.indexOf(chart.dataset.name)];
  const figure = darkScheme.matches ? themed(given, false) : structuredClone(given);
  for (const [name, ends] of Object.entries(state.zoom)) {
    const axis = figure.layout[name];
    const range = axis?.type === "log" ? ends.map(Math.log10) : ends;
    if (axis && range.every(Number.isFinite)) axis.range = range;
  }
  for (const series of seriesOf(figure)) if (state.hidden.has(series.name)) series.visible = "legendonly";
  if (figure.layout.meta?.axes) applyBrushes(figure, state.brushes);
  figure.layout.width = chart.clientWidth;
  return figure;
}

const seriesOf = (figure) => [...figure.data, ...(figure.layout.shapes ?? [])].filter((one) => one.name && one.showlegend !== false);

async function drawChart(chart) {
  const state = stateOf(chart);
  const figure = wantedFigure(chart);
  const drawn = JSON.stringify(figure);
  if (drawn === chart.drawn) return;
  const isNew = !chart.drawn;
  const buttons = figure.layout.meta?.axes ? ["toImage"] : ["zoom2d", "pan2d", "toImage"];
  chart.drawn = drawn;
  chart.style.height = `${figure.layout.height}px`;
  if (state.dragmode) figure.layout.dragmode = state.dragmode;
  const displayModeBar = chart.closest(".panels") ? false : "hover";
  await Plotly.react(chart, figure.data, figure.layout, { ...PLOTLY_CONFIG, displayModeBar, modeBarButtons: [buttons] });
  for (const button of all(".modebar-btn", chart)) button.tabIndex = -1; // the chart itself takes keys
  chart.parentNode.querySelector(".reset").hidden = !Object.keys(state.zoom).length && !state.brushes.size;
  if (isNew) listenTo(chart);
  if (chart.matches(":focus-visible") && state.trial !== null) pointAt(chart, state.trial);
}

function listenTo(chart) {
  const state = stateOf(chart);
  chart.on("plotly_relayout", (change) => {
    state.dragmode = change.dragmode ?? state.dragmode;
    const names = Object.keys(change).filter((key) => /^[xy]axis\d*\.range/.test(key)).map((key) => key.split(".")[0]);
    for (const name of names) setZoom(chart, name, chart.layout[name].range);
    rememberHidden(chart);
    if (names.length) drawCharts([chart]);
  });
  chart.on("plotly_restyle", () => rememberHidden(chart));
  chart.on("plotly_doubleclick", () => resetChart(chart));
  chart.on("plotly_click", ({ points }) => {
    const trial = points.find((point) => Number.isInteger(point.customdata))?.customdata;
    if (trial !== undefined) openTrial((state.trial = trial));
  });
  if (chart.layout.meta?.axes) listenToParallel(chart);
  // Plotly would take a swipe for a zoom. Without these events the page scrolls, and a tap arrives as a click.
  for (const kind of ["touchstart", "touchmove", "touchend"]) {
    chart.addEventListener(kind, (event) => event.stopPropagation(), { capture: true, passive: true });
  }
  chart.addEventListener("keydown", (event) => onChartKey(chart, event));
  chart.addEventListener("blur", () => pointAt(chart, null));
  new ResizeObserver(() => chart.clientWidth !== chart.layout?.width && drawCharts([chart])).observe(chart);
}

// A zoom is kept in the data's units, because an axis may turn logarithmic as results arrive.
function setZoom(chart, name, range) {
  stateOf(chart).zoom[name] = chart.layout[name].type === "log" ? range.map((end) => 10 ** end) : [...range];
}

function rememberHidden(chart) {
  const { hidden } = stateOf(chart);
  for (const { name, visible } of seriesOf(chart)) visible === "legendonly" ? hidden.add(name) : hidden.delete(name);
}

function resetChart(chart) {
  Object.assign(stateOf(chart), { zoom: {}, brushes: new Map() });
  drawCharts([chart]);
}

// One point for each trial that is drawn, in the order of the arrow keys.
function pointsOf(chart) {
  const points = new Map();
  chart.data.forEach((trace, curveNumber) => {
    if (trace.visible === "legendonly") return;
    trace.customdata?.forEach((trial, pointNumber) => {
      const [x, y, text] = [trace.x, trace.y, trace.hovertext].map((list) => list[pointNumber]);
      if (trial !== null && x !== null && !points.has(trial)) points.set(trial, { trial, curveNumber, pointNumber, x, y, text, trace });
    });
  });
  const order = chart.layout.meta?.trials;
  return order?.map((trial) => points.get(trial)).filter(Boolean) ?? [...points.values()].sort((a, b) => a.x - b.x);
}

function pointAt(chart, trial) {
  const point = pointsOf(chart).find((one) => one.trial === trial);
  if (chart.layout.meta?.axes) highlightLine(chart, point);
  if (!point) return Plotly.Fx.unhover(chart);
  Plotly.Fx.hover(chart, [{ curveNumber: point.curveNumber, pointNumber: point.pointNumber }]);
  const spoken = new DOMParser().parseFromString(point.text.replaceAll("<br>", ". "), "text/html");
  document.getElementById("spoken").textContent = spoken.body.textContent;
}

function onChartKey(chart, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const state = stateOf(chart);
  const points = pointsOf(chart);
  const place = points.findIndex((point) => point.trial === state.trial);
  const moves = { ArrowRight: place + 1, ArrowLeft: place - 1, Home: 0, End: points.length - 1 };
  const series = seriesOf(chart)[event.key - 1];
  if (event.key in moves && points.length) {
    pointAt(chart, (state.trial = points[Math.min(Math.max(moves[event.key], 0), points.length - 1)].trial));
  } else if (["Enter", " "].includes(event.key) && points.length) {
    openTrial((state.trial = points[Math.max(place, 0)].trial));
  } else if (["+", "=", "-"].includes(event.key)) {
    zoomAround(chart, points[place], event.key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
  } else if (event.key === "0") {
    resetChart(chart);
  } else if (series) {
    state.hidden.delete(series.name) || state.hidden.add(series.name);
    drawCharts([chart]);
  } else return;
  event.preventDefault();
}

function zoomAround(chart, point, factor) {
  for (const letter of "xy") {
    const { range, type, fixedrange } = chart.layout[`${letter}axis`];
    const centre = !point ? (range[0] + range[1]) / 2 : type === "log" ? Math.log10(point[letter]) : point[letter];
    if (!fixedrange) setZoom(chart, `${letter}axis`, range.map((end) => centre + (end - centre) * factor));
  }
  drawCharts([chart]);
}

// Draw one chart at a time, nearest first, so that the page stays responsive however many there are.
const undrawn = new Set();
let isDrawing = false;

async function drawCharts(charts = all(".chart")) {
  for (const chart of charts) undrawn.add(chart);
  delete document.body.dataset.drawn;
  if (isDrawing) return;
  isDrawing = true;
  await plotlyLoaded;
  const distance = (chart) => Math.abs(chart.getBoundingClientRect().top - innerHeight / 4);
  for (;;) {
    await new Promise((next) => setTimeout(next));
    for (const chart of undrawn) if (!chart.clientWidth || chart.closest("details:not([open])")) undrawn.delete(chart);
    if (!undrawn.size) break;
    const chart = [...undrawn].reduce((one, other) => (distance(other) < distance(one) ? other : one));
    undrawn.delete(chart);
    await drawChart(chart).catch(reportError);
  }
  isDrawing = false;
  document.body.dataset.drawn = "";
}

// A section with a menu shows one of its figures: the one that was shown before, if it is still there.
const chosenFigures = new Map();

function showChosenFigures() {
  for (const menu of all("select")) {
    const names = [...menu.options].map((option) => option.value);
    const chosen = chosenFigures.get(menu.name);
    menu.value = names.includes(chosen) ? chosen : names[0];
    chosenFigures.set(menu.name, menu.value);
    for (const figure of all("figure", menu.closest("section"))) figure.hidden = figure.dataset.key !== menu.value;
  }
}
