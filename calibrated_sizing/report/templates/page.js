const boxes = [...document.querySelectorAll("fieldset input")];
const figures = [...document.querySelectorAll(".figure")].map(place => ({ place, ...JSON.parse(place.textContent) }));
const isTouch = matchMedia("(pointer: coarse)").matches;

// A calibrator's trace serves several runs, and takes the colour of the first one chosen.
function restyle(trace, chosen) {
  if (!trace.meta || !boxes.length) return trace;
  const run = trace.meta.find(name => chosen.has(name));
  if (run === undefined) return { ...trace, visible: false };
  const marker = { ...trace.marker, color: styles[run].color };
  return { ...trace, visible: true, marker, line: { ...trace.line, ...styles[run] } };
}

function draw() {
  const chosen = new Set(boxes.filter(box => box.checked).map(box => box.value));
  for (const { place, data, layout } of figures) {
    const options = { responsive: true, displayModeBar: false };
    // Dragging must scroll a phone's page, not zoom the figure.
    const view = { ...structuredClone(layout), dragmode: isTouch ? false : "zoom" };
    Plotly.react(place, data.map(trace => restyle(trace, chosen)), view, options);
  }
}

function sortKey(cell) {
  const text = cell.dataset.value;
  const special = { inf: Infinity, "-inf": -Infinity, nan: -Infinity, True: 1, False: 0 };
  return Object.hasOwn(special, text) ? special[text] : isNaN(text) ? text : Number(text);
}

function sortBy(heading) {
  const direction = heading.ariaSort === "descending" ? 1 : -1;
  const body = heading.closest("table").tBodies[0];
  const key = row => sortKey(row.cells[heading.cellIndex]);
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b)))));
}

for (const box of boxes) box.addEventListener("change", draw);
for (const heading of document.querySelectorAll("thead th")) heading.addEventListener("click", () => sortBy(heading));
draw();
