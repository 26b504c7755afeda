// Draws DATA, which page.py puts before this script. Nothing is fitted here.

const PLOT = { left: 40, right: 470, top: 14, bottom: 256 };
const form = document.querySelector("form");
const byId = (id) => document.getElementById(id);
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);

function draw(svg, tag, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return svg.appendChild(element);
}

// A tick is a pair of position and text.
function drawAxes(svg, across, up, title) {
  for (const [y, text] of up) {
    draw(svg, "line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: y, y2: y });
    draw(svg, "text", { x: PLOT.left - 8, y: y + 4, "text-anchor": "end" }, text);
  }
  for (const [x, text] of across) draw(svg, "text", { x, y: PLOT.bottom + 20, "text-anchor": "middle" }, text);
  draw(svg, "text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 40, "text-anchor": "middle" }, title);
}

function drawCurves(method, step) {
  const svg = byId("curves");
  const x = scale(0, DATA.smoothings.length - 1, PLOT.left + 12, PLOT.right - 12);
  const y = scale(0.6, 0.9, PLOT.bottom, PLOT.top);
  svg.replaceChildren();
  const up = [0.6, 0.7, 0.8, 0.9].map((auc) => [y(auc), auc.toFixed(1)]);
  drawAxes(svg, DATA.smoothings.map((weight, at) => [x(at), weight]), up, "Smoothing");
  for (const series of ["training", "validation"]) {
    for (const [name, outcomes] of Object.entries(DATA.outcomes)) {
      const points = outcomes.map((outcome, at) => `${x(at)},${y(outcome[series])}`).join(" ");
      draw(svg, "polyline", { class: `curve ${series} ${name === method ? "" : "other"}`, points });
    }
    draw(svg, "circle", { class: series, cx: x(step), cy: y(DATA.outcomes[method][step][series]), r: 6 });
  }
}

// Returns the function that moves the dots to their rates.
function drawPayments() {
  const svg = byId("payments");
  const most = Math.max(...DATA.seen);
  const x = scale(0, Math.log(most), PLOT.left + 20, PLOT.right - 14);
  const y = scale(0, 1, PLOT.bottom, PLOT.top);
  const across = [1, 2, 5, 10, 20, 50].filter((seen) => seen <= most).map((seen) => [x(Math.log(seen)), seen]);
  const up = [0, 0.5, 1].map((rate) => [y(rate), rate.toFixed(1)]);
  drawAxes(svg, across, up, "Training payments at that merchant");
  const dots = DATA.seen.map((seen, row) => {
    const aside = ((row * 0.618) % 1) * 16 - 8; // so that equal rows do not hide one another
    const label = DATA.fraud[row] ? "fraud" : "honest";
    return draw(svg, "circle", { class: `payment ${label}`, cx: x(Math.log(seen)) + aside, r: 2.4 });
  });
  return (rates) => dots.forEach((dot, row) => dot.setAttribute("cy", y(rates[row])));
}

function verdict(method, weight) {
  if (method === "naive") {
    return weight === 0
      ? "Each row's own label is inside its rate: a merchant seen once gives the answer away. New payments get no such help."
      : "Smoothing dims each row's own label but leaves it in, so training still promises more than validation delivers.";
  }
  return weight === 0
    ? "Each row's rate comes from the other four folds, so training flatters no more. Small merchants are still noisy: add smoothing."
    : "No row sees its own label, and small merchants lean on the overall rate. Training is now a fair, slightly cautious guide to validation.";
}

function show() {
  const method = form.elements.method.value;
  const step = byId("smoothing").valueAsNumber;
  const weight = DATA.smoothings[step];
  const outcome = DATA.outcomes[method][step];
  const gap = outcome.training - outcome.validation;
  byId("smoothing").setAttribute("aria-valuetext", weight);
  byId("weight").textContent = weight;
  byId("training").textContent = outcome.training.toFixed(3);
  byId("validation").textContent = outcome.validation.toFixed(3);
  byId("gap").textContent = `${gap < 0 ? "−" : "+"}${Math.abs(gap).toFixed(3)}`;
  byId("verdict").textContent = verdict(method, weight);
  drawCurves(method, step);
  movePayments(outcome.encoded);
}

const movePayments = drawPayments();
byId("smoothing").max = DATA.smoothings.length - 1;
byId("sizes").textContent =
  `It learns from simulated payments at ${DATA.merchants} merchants, most of them seen only a few times, ` +
  `and is validated on new payments. Each AUC is the mean of ${DATA.samples} simulations.`;
form.addEventListener("input", show);
show();
