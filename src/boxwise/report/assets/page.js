// Starts the page, and routes the reader's actions.

function refresh() {
  showChosenFigures();
  arrangeTable();
  if (dialog.open) fillDialog();
  for (const button of all("[data-copy]")) button.hidden = !navigator.clipboard;
  drawCharts();
}

function update(news) {
  const charts = all(".js-plotly-plot");
  keepingPlace(() => {
    data = JSON.parse(news.data);
    document.title = data.title;
    patchChildren(document.querySelector("main"), element("template", null, { innerHTML: news.content }).content);
    refresh();
  });
  for (const chart of charts) if (!chart.isConnected) Plotly.purge(chart);
}

async function copy(button) {
  const label = (button.dataset.label ??= button.textContent);
  button.textContent = await navigator.clipboard.writeText(button.dataset.copy).then(() => "copied", () => "not allowed here");
  setTimeout(() => (button.textContent = label), 1500);
}

// The first entry whose selector matches handles a click.
const CLICKS = {
  "[data-copy]": copy,
  "[data-sort]": (heading) => sortBy(heading.dataset.sort),
  "[data-turn]": (button) => turnPage(Number(button.dataset.turn)),
  "[data-trial]": (target) => (target.matches("tr") && !getSelection().isCollapsed) || openTrial(Number(target.dataset.trial)),
  ".skip": () => document.querySelector("#trials input").focus(),
  ".close": () => dialog.close(),
  ".reset": (button) => {
    const chart = button.parentNode.querySelector(".chart");
    chart.focus({ preventScroll: true });
    resetChart(chart);
  },
};

addEventListener("click", ({ target }) => {
  const selector = Object.keys(CLICKS).find((one) => target.closest?.(one));
  if (selector) CLICKS[selector](target.closest(selector));
});
dialog.addEventListener("pointerdown", ({ target }) => target === dialog && dialog.close()); // on the backdrop
addEventListener("input", ({ target }) => {
  if (target.matches("select")) {
    chosenFigures.set(target.name, target.value);
    showChosenFigures();
    drawCharts(all(".chart", target.closest("section")));
  } else {
    tableState.page = 0;
    arrangeTable();
  }
});
addEventListener("toggle", ({ target }) => drawCharts(all(".chart", target)), { capture: true });
addEventListener("resize", () => drawCharts(all(".chart:not(.js-plotly-plot)"))); // a notebook may draw its frame hidden
darkScheme.addEventListener("change", () => drawCharts());

refresh();
if (data.is_live && location.protocol !== "about:") followWatcher();
