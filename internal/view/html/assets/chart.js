// A stacked timeline, with a legend that reads out the values under the cursor. Its data is in KiB.

const TIME_STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
  .concat([1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60))
  .concat([1, 2, 3, 6, 12, 24, 48, 168, 720, 8760].map((hours) => hours * 3600));
const SIZE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const FEWEST_IN_VIEW = 4;
// Two events are at the same place for a pointer if they are within this many pixels.
const NEAR = 6;

// roomForTime is the pixels that a label on the time axis needs. Of two ticks in a row, one may be round and short.
function roomForTime(min, max) {
  const step = TIME_STEPS.find((step) => step > (max - min) / 20) ?? 1;
  return 24 + 7 * Math.max(formatTime(max, step).length, formatTime(max - step, step).length);
}

// uPlot stretches a drag to the plot's end when the pointer leaves. That is right only if it leaves by that end.
function mouseleave(_, over, handle) {
  return (event) => {
    const { top, bottom } = over.getBoundingClientRect();
    if (!event.buttons || (event.clientY > top && event.clientY < bottom)) handle(event);
  };
}

class Chart {
  constructor(figure, model) {
    this.figure = figure;
    this.model = model = { starts: [], events: [], ...model, series: model.series ?? [] };
    this.host = figure.querySelector(".plot");
    this.rows = [...figure.querySelectorAll("[data-series]")];
    this.bands = model.series.filter((series) => !series.line).reverse(); // lowest first
    this.lines = model.series.filter((series) => series.line && series.values);
    this.limit = model.series.find((series) => series.level);
    this.lanes = [["starts", model.starts], ["steps", this.stepMarks()]].filter(([, marks]) => marks.length > 0);
    this.whole = { min: 0, max: Math.max(model.end, 0.1) };
    this.plot = new uPlot(this.options(), this.stack(), this.host);
    this.listen();
    this.paintSwatches();
  }

  isShown(series) {
    return this.rows[this.model.series.indexOf(series)].querySelector("input").checked;
  }

  stepMarks() {
    const { times, steps } = this.model;
    return (steps ?? []).flatMap((count, i) => count > (steps[i - 1] ?? 0) ? [{ time: times[i], text: formatCount(count) }] : []);
  }

  // stack returns uPlot's data: the top edges of the bands from the highest down, so that each is painted over the last.
  stack() {
    this.edges = [this.model.times.map(() => 0)];
    for (const band of this.bands) {
      const below = this.edges.at(-1);
      this.edges.push(this.isShown(band) ? below.map((size, i) => size + band.values[i]) : below);
    }
    const lines = this.lines.map((line) => this.isShown(line) ? line.values : line.values.map(() => null));
    return [this.model.times, ...this.edges.slice(1).reverse(), ...lines];
  }

  size() {
    const width = this.host.clientWidth;
    return { width, height: clamp(width * 0.46, 240, this.model.height) + this.lanes.length * LANE_HEIGHT };
  }

  options() {
    const axis = {
      stroke: () => colour("muted"), font: "12px " + FONT_FAMILY, ticks: { show: false },
      grid: { stroke: () => colour("grid"), width: 1 },
    };
    // A lone sample has no area and no line, so it is a column with points.
    const isLone = this.model.times.length === 1;
    const shape = isLone ? { paths: uPlot.paths.bars({ size: [1, 60] }) } : {};
    const bands = [...this.bands].reverse().map((band) => ({
      ...shape, points: { show: false }, width: 0.75, stroke: () => colour("edge"),
      fill: (plot) => texture(plot.ctx, band.slot),
    }));
    const lines = this.lines.map(({ line }) => ({
      points: { show: isLone }, width: line === "burst" ? 1 : 1.75, stroke: () => colour(line),
      dash: DASHES[line].map((length) => length * uPlot.pxRatio),
    }));
    const top = (_, __, most) => [0, 1.1 * Math.max(most ?? 0, this.limit && this.isShown(this.limit) ? this.limit.level : 1)];
    return {
      ...this.size(), legend: { show: false }, padding: [12, 18, 0, 0], series: [{}, ...bands, ...lines],
      scales: { x: { time: false, ...this.whole, range: (_, min, max) => [min, max] }, y: { range: top } },
      cursor: { y: false, points: { show: false }, drag: { dist: 4 }, bind: { dblclick: () => () => this.reset(), mouseleave } },
      axes: [
        {
          ...axis, incrs: TIME_STEPS, size: 30 + this.lanes.length * LANE_HEIGHT,
          space: (_, __, min, max) => roomForTime(min, max),
          values: (_, times, __, ___, step) => times.map((time) => formatTime(time, step)),
        },
        { ...axis, incrs: SIZE_STEPS, size: 64, space: 36, values: (_, sizes) => sizes.map((size) => formatBytes(size * KiB, 2)) },
      ],
      hooks: {
        draw: [(plot) => new Painter(plot).paint((painter) => this.annotate(painter))],
        setCursor: [(plot) => this.readOut(plot)],
        setScale: [(plot) => this.describeView(plot.scales.x)],
      },
    };
  }

  annotate(painter) {
    if (this.limit) painter.limit(this.limit, this.isShown(this.limit));
    painter.events(this.model.events);
    this.bands.forEach((band, i) => painter.nameBand(band, this.edges[i], this.edges[i + 1]));
    this.lanes.forEach(([title, marks], row) => painter.lane(row, title, marks));
  }

  // readOut fills the legend with the sample under the cursor, or else with the peak.
  readOut(plot) {
    const { model, figure } = this;
    const isHovered = plot.cursor.idx != null;
    const at = plot.cursor.idx ?? model.peak, time = model.times[at];
    const precision = time < 10 ? 0.01 : time < 600 ? 0.1 : 1;
    figure.querySelector(".moment").textContent =
      at === model.peak ? "At the peak, " + formatTime(time, time < 3600 ? precision : 60) : "At " + formatTime(time, precision);
    model.series.forEach((series, i) => {
      const size = series.level ?? series.values[at];
      this.rows[i].querySelector(".value").textContent = formatBytes(size * KiB);
    });
    for (const cell of figure.querySelectorAll("[data-reads]")) {
      const value = model[cell.dataset.reads][at];
      cell.textContent = cell.dataset.reads === "total" ? formatBytes(value * KiB) : formatCount(value);
    }
    const isNear = (event) => isHovered && Math.abs(plot.valToPos(event.time, "x") - plot.cursor.left) <= NEAR;
    const near = [...model.events, ...model.starts].filter(isNear).map((event) => event.detail);
    const more = near.length > 1 ? ` (and ${near.length - 1} more here)` : "";
    figure.querySelector(".near").textContent = (near[0] ?? "") + more;
  }

  describeView({ min, max }) {
    const isWhole = min <= this.whole.min && max >= this.whole.max;
    const precision = TIME_STEPS.find((step) => step >= (max - min) / 500) ?? 1;
    this.figure.querySelector(".view").textContent = isWhole ? "" : formatTime(min, precision) + " to " + formatTime(max, precision);
    const isSpent = { reset: isWhole, out: isWhole, earlier: min <= this.whole.min, later: max >= this.whole.max };
    for (const button of this.figure.querySelectorAll("[data-does]")) {
      button.setAttribute("aria-disabled", isSpent[button.dataset.does] ?? false);
    }
  }

  // show moves the view to a range, shifted to lie within the run.
  show({ min, max }) {
    const span = Math.min(max - min, this.whole.max);
    min = clamp(min, 0, this.whole.max - span);
    this.plot.setScale("x", { min, max: min === this.whole.max - span ? this.whole.max : min + span });
  }

  // zoom keeps one time where it is: the cursor's, or else the last that was chosen, or else the middle.
  zoom(factor) {
    const { min, max } = this.plot.scales.x, { idx, left } = this.plot.cursor;
    if (factor < 1 && this.model.times.filter((time) => time >= min && time <= max).length < FEWEST_IN_VIEW) return;
    const chosen = this.chosen >= min && this.chosen <= max ? this.chosen : (min + max) / 2;
    const fixed = idx == null ? chosen : this.plot.posToVal(left, "x");
    this.show({ min: fixed - (fixed - min) * factor, max: fixed + (max - fixed) * factor });
  }

  reset() {
    this.chosen = undefined;
    this.show(this.whole);
  }

  pan(share) {
    const { min, max } = this.plot.scales.x;
    this.show({ min: min + share * (max - min), max: max + share * (max - min) });
  }

  // pointAt puts the cursor on a sample, and brings that into view.
  pointAt(index) {
    const { times } = this.model, time = times[clamp(index, 0, times.length - 1)];
    const { min, max } = this.plot.scales.x;
    if (time < min || time > max) this.plot.batch(() => this.show({ min: time - (max - min) / 2, max: time + (max - min) / 2 }));
    this.plot.setCursor({ left: this.plot.valToPos(time, "x"), top: 1 });
    this.chosen = time;
  }

  listen() {
    const { plot, model, figure } = this;
    const does = {
      in: () => this.zoom(0.5), out: () => this.zoom(2), reset: () => this.reset(),
      earlier: () => this.pan(-0.5), later: () => this.pan(0.5),
    };
    figure.querySelectorAll("[data-does]").forEach((button) => button.addEventListener("click", does[button.dataset.does]));
    const step = (by) => (event) => this.pointAt((plot.cursor.idx ?? model.peak) + by * (event.shiftKey ? 20 : 1));
    onKeys(this.host, {
      "+": does.in, "=": does.in, "-": does.out, "0": does.reset, Escape: does.reset, ArrowLeft: step(-1), ArrowRight: step(1),
      Home: () => this.pointAt(0), End: () => this.pointAt(Infinity), p: () => this.pointAt(model.peak),
    });
    // uPlot knows only the mouse.
    const follow = ({ pointerType, offsetX }) => {
      if (pointerType === "touch") plot.setCursor({ left: clamp(offsetX, 0, plot.over.clientWidth), top: 1 });
    };
    plot.over.addEventListener("pointerdown", follow);
    plot.over.addEventListener("pointermove", follow);
    plot.over.addEventListener("click", ({ offsetX }) => this.chosen = plot.posToVal(offsetX, "x"));
    // The marks lie below the plot, where uPlot does not follow the pointer.
    this.host.addEventListener("mousemove", ({ clientX, clientY, buttons }) => {
      const { left, bottom, width } = plot.over.getBoundingClientRect();
      if (clientY >= bottom && !buttons) plot.setCursor({ left: clamp(clientX - left, 0, width), top: 1 });
    });
    this.host.addEventListener("mouseleave", ({ buttons }) => buttons || plot.setCursor({ left: -10, top: -10 }));
    figure.querySelector(".legend").addEventListener("change", () => {
      const { min, max } = plot.scales.x;
      plot.batch(() => {
        plot.setData(this.stack(), false);
        plot.setScale("x", { min, max });
      });
    });
    new ResizeObserver(() => this.host.clientWidth > 0 && plot.setSize(this.size())).observe(this.host);
    onThemeChange(() => {
      plot.redraw();
      this.paintSwatches();
    });
  }

  paintSwatches() {
    this.rows.forEach((row, i) => paintSwatch(row.querySelector("canvas"), this.model.series[i]));
  }
}

document.querySelectorAll("[data-chart]").forEach((figure) => new Chart(figure, data.charts[figure.dataset.chart]));
