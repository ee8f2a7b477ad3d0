// What is drawn on a chart besides its series. Sizes here are in CSS pixels, times uPlot.pxRatio on the canvas.

const FONT_FAMILY = getComputedStyle(document.body).fontFamily;
const LANE_HEIGHT = 18;
const DASHES = { rss: [7, 4], burst: [], counted: [2, 3], charged: [14, 5], limit: [12, 4, 2, 4] };

// Each slot has a texture as well as a colour, so that bands differ without colour. One is lines through a tile.
const TILE = 10;
const TEXTURES = [
  [],
  [[0, 10, 10, 0], [-5, 5, 5, -5], [5, 15, 15, 5]],
  [[2, 2.5, 3, 2.5], [7, 7.5, 8, 7.5]],
  [[0, 0, 10, 10], [-5, 5, 5, 15], [5, -5, 15, 5]],
  [[5, 0, 5, 10]],
  [[0, 0, 10, 10], [0, 10, 10, 0]],
  [[0, 5, 10, 5]],
  [[5, 0, 5, 10], [0, 5, 10, 5]],
  [[3, 5, 7, 5], [5, 3, 5, 7]],
  [[0, 7, 5, 3], [5, 3, 10, 7]],
  [[1, 2.5, 4, 2.5], [6, 7.5, 9, 7.5]],
  [[2.5, 1, 2.5, 4], [7.5, 6, 7.5, 9]],
];

function texture(context, slot) {
  const tile = document.createElement("canvas");
  tile.width = tile.height = Math.round(TILE * uPlot.pxRatio);
  const pen = tile.getContext("2d");
  pen.scale(tile.width / TILE, tile.width / TILE);
  pen.fillStyle = colour("slot" + slot);
  pen.fillRect(0, 0, TILE, TILE);
  pen.strokeStyle = colour("texture");
  pen.lineCap = "round";
  for (const [x0, y0, x1, y1] of TEXTURES[slot]) {
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
  }
  pen.stroke();
  return context.createPattern(tile, "repeat");
}

// paintSwatch draws a legend's sample of a band or a line.
function paintSwatch(canvas, series) {
  const ratio = uPlot.pxRatio;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  const pen = canvas.getContext("2d");
  if (!series.line) {
    pen.fillStyle = texture(pen, series.slot);
    pen.fillRect(0, 0, canvas.width, canvas.height);
    return;
  }
  pen.strokeStyle = colour(series.line);
  pen.lineWidth = (series.line === "burst" ? 1 : 2) * ratio;
  pen.setLineDash(DASHES[series.line].map((length) => length * ratio));
  pen.moveTo(0, canvas.height / 2);
  pen.lineTo(canvas.width, canvas.height / 2);
  pen.stroke();
}

// Painter draws over a finished plot, in CSS pixels from the top left corner of its plotting area.
class Painter {
  constructor(plot) {
    this.plot = plot;
    this.pen = plot.ctx;
    this.width = plot.bbox.width / uPlot.pxRatio;
    this.height = plot.bbox.height / uPlot.pxRatio;
    this.taken = [];
  }

  paint(draw) {
    const { pen, plot } = this;
    pen.save();
    pen.translate(plot.bbox.left, plot.bbox.top);
    pen.scale(uPlot.pxRatio, uPlot.pxRatio);
    pen.font = "600 12px " + FONT_FAMILY;
    pen.textAlign = "left";
    pen.textBaseline = "middle";
    pen.setLineDash([]);
    draw(this);
    pen.restore();
  }

  x(time) { return this.plot.valToPos(time, "x"); }
  y(size) { return this.plot.valToPos(size, "y"); }
  isInView(x) { return x >= -0.5 && x <= this.width + 0.5; }
  widthOf(text) { return this.pen.measureText(text).width + 10; }

  stroke(ink, width, dash, ...points) {
    const pen = this.pen;
    pen.beginPath();
    points.forEach(([x, y]) => pen.lineTo(x, y));
    Object.assign(pen, { strokeStyle: colour(ink), lineWidth: width });
    pen.setLineDash(dash);
    pen.stroke();
  }

  // label writes on a plate, unless another label is in the way.
  label(text, left, y, ink, plate) {
    const width = this.widthOf(text);
    if (this.taken.some((other) => Math.abs(other.y - y) < 18 && left < other.right && other.left < left + width)) {
      return false;
    }
    this.taken.push({ left, right: left + width, y });
    this.pen.fillStyle = colour(plate);
    this.pen.fillRect(left, y - 8, width, 16);
    this.pen.fillStyle = colour(ink);
    this.pen.fillText(text, left + 5, y + 0.5);
    return true;
  }

  // nameBand writes a band's name where it is thickest, if it fits anywhere.
  nameBand(band, lower, upper) {
    const width = this.widthOf(band.name);
    let best = { room: 17 };
    for (let left = 12; left + width < this.width - 8; left += 12) {
      let top = 0, bottom = this.height;
      const times = this.plot.data[0];
      let first = this.plot.posToIdx(left), last = this.plot.posToIdx(left + width);
      if (this.x(times[first]) > left && --first < 0) continue;
      if (this.x(times[last]) < left + width && ++last === times.length) break;
      for (let i = first; i <= last; i++) {
        top = Math.max(top, this.y(upper[i]));
        bottom = Math.min(bottom, this.y(lower[i]));
      }
      // Of places that are about as good, the later is nearer the legend.
      if (bottom - top >= Math.max(17, 0.97 * best.room)) best = { room: Math.max(bottom - top, best.room), left, top, bottom };
    }
    if (best.left) this.label(band.name, best.left, (best.top + best.bottom) / 2, "ink", "slot" + band.slot);
  }

  limit(series, isShown) {
    const text = series.name + ", " + formatBytes(series.level * KiB);
    const y = this.y(series.level);
    if (isShown) this.stroke("limit", 2, DASHES.limit, [0, y], [this.width, y]);
    if (y >= 0 && !isShown) return;
    if (y >= 0) this.label(text, 4, Math.max(y - 11, 0), "limit", "card");
    else this.label("↑ " + text, 4, 4, "muted", "card");
    if (isShown) this.taken.push({ left: 0, right: this.width, y });
  }

  // events draws a line for each, and names those that there is room for, the last first.
  events(events) {
    const inView = events.filter((event) => this.isInView(this.x(event.time)));
    inView.forEach(({ time }) => this.stroke("limit", 1.5, [], [this.x(time), 0], [this.x(time), this.height]));
    for (const { time, name } of inView.reverse()) {
      const left = Math.max(this.x(time) - this.widthOf(name) - 2, 0);
      [0, 1, 2, 3].some((row) => this.label(name, left, 4 + 19 * row, "limit", "card"));
    }
  }

  // lane draws marks under the time axis. One with a text is left out if it would touch the one before.
  lane(row, title, marks) {
    const pen = this.pen, y = this.height + 38 + row * LANE_HEIGHT;
    pen.font = "11px " + FONT_FAMILY;
    this.stroke("grid", 1, [], [0, y + 6], [this.width, y + 6]);
    pen.fillStyle = colour("muted");
    pen.fillText(title, -pen.measureText(title).width - 9, y + 1);
    let free = -Infinity;
    for (const { time, text } of marks) {
      const x = this.x(time);
      if (!this.isInView(x) || x < free) continue;
      if (text) {
        this.stroke("muted", 1, [], [x, y - 5], [x, y + 6]);
        if (x + this.widthOf(text) < this.width + 12) pen.fillText(text, x + 3, y);
        free = x + this.widthOf(text) + 36;
      } else {
        pen.fill(new Path2D(`M${x} ${y - 3}l4 9h-8z`));
        free = x + 2;
      }
    }
  }
}
