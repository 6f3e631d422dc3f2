// Parallel coordinates, drawn as plain lines because Plotly's own kind needs WebGL. Axis n is at x = n, and runs from
// 0 to 1. A trace has one point for each trial and axis, and a gap after each trial.

function toValue({ low, high, log }, position) {
  return log ? low * (high / low) ** position : low + (high - low) * position;
}

function toPosition({ low, high, log }, value) {
  return log ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);
}

// Keep the lines that pass through every chosen range, and draw the others faintly.
function applyBrushes(figure, brushes) {
  const { axes, faint, brush } = figure.layout.meta;
  const ranges = axes.flatMap((axis, place) => {
    const ends = brushes.get(axis.key)?.map((value) => toPosition(axis, value));
    return ends?.every(Number.isFinite) ? [{ place, low: Math.min(...ends), high: Math.max(...ends) }] : [];
  });
  if (!ranges.length) return;
  const stride = axes.length + 1;
  const others = { x: [], y: [], mode: "lines", hoverinfo: "skip", showlegend: false, line: { color: faint.color, width: 1 } };
  for (const trace of figure.data.filter((one) => one.customdata)) {
    const passes = (start) => ranges.every(({ place, low, high }) => low <= trace.y[start + place] && trace.y[start + place] <= high);
    const isKept = trace.x.map((_, point) => passes(point - (point % stride)));
    if (trace.visible !== "legendonly") for (const key of "xy") others[key].push(...trace[key].filter((_, point) => !isKept[point]));
    for (const key of ["x", "y", "customdata", "hovertext"]) trace[key] = [...trace[key].filter((_, point) => isKept[point]), null];
  }
  figure.data.unshift(others);
  for (const { place, low, high } of ranges) {
    const corners = { x0: place - 0.06, x1: place + 0.06, y0: low, y1: high };
    figure.layout.shapes.push({ type: "rect", fillcolor: brush.color, opacity: 0.35, line: { width: 0 }, ...corners });
  }
}

function listenToParallel(chart) {
  chart.on("plotly_hover", ({ points: [point] }) => highlightLine(chart, { pointNumber: point.pointNumber, trace: point.data }));
  chart.on("plotly_unhover", () => highlightLine(chart, null));
  chart.on("plotly_selected", (selection) => {
    if (!selection?.range) return;
    const axes = chart.layout.meta.axes;
    const axis = axes[Math.min(Math.max(Math.round((selection.range.x[0] + selection.range.x[1]) / 2), 0), axes.length - 1)];
    stateOf(chart).brushes.set(axis.key, selection.range.y.map((position) => toValue(axis, position)));
    drawCharts([chart]);
  });
}

// A copy of the trial's line on top of the others. Redrawing the figure would close its hover label.
function highlightLine(chart, point) {
  chart.querySelector(".traced")?.remove();
  if (!point) return;
  const trace = all(".scatterlayer .trace", chart)[chart.data.filter((one) => one.visible !== "legendonly").indexOf(point.trace)];
  const line = trace && all(".js-line", trace)[Math.floor(point.pointNumber / (chart.layout.meta.axes.length + 1))];
  const copy = line && trace.parentNode.appendChild(line.cloneNode());
  copy?.setAttribute("class", "traced");
  copy?.removeAttribute("style");
}
