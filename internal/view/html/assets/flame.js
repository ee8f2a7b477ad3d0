// The flame graph: callers above, and each frame as wide as the memory under it.

const FRAME_HEIGHT = 23;
// In pixels: a narrow frame shows only its name, and one below the narrowest is not drawn.
const NARROW_FRAME = 200;
const NARROWEST_FRAME = 3;

class Flame {
  // The frames come parents first, and the children of each largest first.
  constructor(figure, frames) {
    this.figure = figure;
    this.host = figure.querySelector(".frames");
    this.search = figure.querySelector("input");
    this.frames = frames;
    for (const frame of frames) {
      const parent = frame.parent = frames[frame.parent];
      const before = parent?.children.at(-1);
      frame.start = before ? before.start + before.bytes : parent?.start ?? 0;
      frame.depth = parent ? parent.depth + 1 : 0;
      frame.children = [];
      parent?.children.push(frame);
    }
    this.top = this.zoomed = this.current = frames[0];
    this.listen();
    this.draw();
  }

  matches(frame) {
    const wanted = this.search.value.trim().toLowerCase();
    return wanted !== "" && [frame.name, frame.place, frame.source].join(" ").toLowerCase().includes(wanted);
  }

  matchedBytes(frame) {
    return this.matches(frame) ? frame.bytes : frame.children.reduce((sum, child) => sum + this.matchedBytes(child), 0);
  }

  amount(bytes) {
    return `${formatBytes(bytes)}, ${Number((100 * bytes / this.top.bytes).toFixed(1))}%`;
  }

  button(frame, left, width) {
    const button = frame.button = document.createElement("button");
    button.className = "frame " + frame.kind;
    button.classList.toggle("above", frame.depth < this.zoomed.depth);
    button.classList.toggle("match", this.matches(frame));
    button.tabIndex = frame === this.current ? 0 : -1;
    button.setAttribute("aria-label", [frame.name, frame.place, this.amount(frame.bytes)].filter(Boolean).join(", "));
    for (const [part, text] of [["name", frame.name], ["place", frame.place], ["size", formatBytes(frame.bytes)]]) {
      button.append(Object.assign(document.createElement("span"), { className: part, textContent: text ?? "" }));
    }
    button.classList.toggle("narrow", width * this.host.clientWidth < NARROW_FRAME);
    Object.assign(button.style, { left: 100 * left + "%", width: 100 * width + "%", top: frame.depth * FRAME_HEIGHT + "px" });
    button.addEventListener("click", () => this.zoom(frame));
    button.addEventListener("pointerenter", () => this.describe(frame));
    return button;
  }

  draw() {
    const { zoomed, host } = this, shown = [];
    this.frames.forEach((frame) => frame.button = null);
    for (let above = zoomed.parent; above; above = above.parent) shown.unshift([above, 0, 1]);
    const visit = (frame) => {
      if (frame !== zoomed && frame.bytes / zoomed.bytes * host.clientWidth < NARROWEST_FRAME && !this.matchedBytes(frame)) return;
      shown.push([frame, (frame.start - zoomed.start) / zoomed.bytes, frame.bytes / zoomed.bytes]);
      frame.children.forEach(visit);
    };
    visit(zoomed);
    if (!shown.some(([frame]) => frame === this.current)) this.current = zoomed;
    const hadFocus = host.contains(document.activeElement);
    host.replaceChildren(...shown.map((place) => this.button(...place)));
    host.style.height = (1 + Math.max(...shown.map(([frame]) => frame.depth))) * FRAME_HEIGHT + "px";
    if (hadFocus) this.current.button.focus({ preventScroll: true });
    const isSearching = this.search.value.trim() !== "";
    host.classList.toggle("searching", isSearching);
    // Only what is in view counts, which is all of it under a frame that matches.
    const isUnderMatch = shown.some(([frame]) => frame.depth < zoomed.depth && this.matches(frame));
    const matched = isUnderMatch ? zoomed.bytes : this.matchedBytes(zoomed);
    this.figure.querySelector(".view").textContent = isSearching ? "matches: " + this.amount(matched) : "";
    this.figure.querySelector("[data-does]").setAttribute("aria-disabled", zoomed === this.top && !isSearching);
    this.describe(this.current);
  }

  describe(frame) {
    const parts = { name: frame.name, place: frame.place, size: this.amount(frame.bytes), source: frame.source };
    for (const [part, text] of Object.entries(parts)) this.figure.querySelector(".detail ." + part).textContent = text ?? "";
  }

  zoom(frame) {
    this.zoomed = this.current = frame;
    this.draw();
  }

  moveTo(frame) {
    if (!frame?.button) return;
    this.current.button.tabIndex = -1;
    this.current = frame;
    frame.button.tabIndex = 0;
    frame.button.focus();
    this.describe(frame);
  }

  beside(by) {
    const row = this.frames.filter((frame) => frame.button && frame.depth === this.current.depth);
    return row[row.indexOf(this.current) + by];
  }

  listen() {
    const reset = () => {
      this.search.value = "";
      this.zoom(this.top);
    };
    this.figure.querySelector("[data-does]").addEventListener("click", reset);
    this.search.addEventListener("input", () => this.draw());
    this.host.addEventListener("pointerleave", () => this.describe(this.current));
    onKeys(this.host, {
      ArrowUp: () => this.moveTo(this.current.parent),
      ArrowDown: () => this.moveTo(this.current.children.find((child) => child.button)),
      ArrowLeft: () => this.moveTo(this.beside(-1)),
      ArrowRight: () => this.moveTo(this.beside(1)),
      Escape: reset,
    });
    // The tools have the graph's width, and a height that drawing does not change.
    new ResizeObserver(() => this.draw()).observe(this.figure.querySelector(".tools"));
  }
}

document.querySelectorAll("[data-flame]").forEach((figure) => new Flame(figure, data.flames[figure.dataset.flame].frames));
