// A line over the last few minutes, in one figure of the page.

const SHORTEST_SPAN_MS = 60_000;
const GUTTER = 38;
const TOP = 6;
const AXIS = 20;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// Its half is a round number too.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= value);
}

// A value that is not known leaves a gap.
function stretches(points, key) {
  const all = [[]];
  for (const point of points) point[key] === null ? all.push([]) : all.at(-1).push(point);
  return all.filter((stretch) => stretch.length > 0);
}

export class Chart {
  #points = [];
  #pointer = null;

  // `unit` gives the words after a point's value.
  constructor(key, unit) {
    this.key = key;
    this.unit = unit;
    this.figure = document.getElementById(key);
    this.svg = this.figure.querySelector("svg");
    this.svg.addEventListener("pointermove", (event) => this.#point(event.clientX - this.svg.getBoundingClientRect().left));
    this.svg.addEventListener("pointerleave", () => this.#point(null));
    new ResizeObserver(() => this.#draw()).observe(this.svg);
  }

  show(points) {
    this.#points = points;
    this.#draw();
  }

  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const { key, svg } = this;
    const points = this.#points;
    const { width, height } = svg.getBoundingClientRect();
    const end = points.at(-1)?.at ?? 0;
    const span = Math.max(end - (points[0]?.at ?? 0), SHORTEST_SPAN_MS);
    const top = roundUp(Math.max(0, ...points.map((point) => point[key] ?? 0)));
    const x = (point) => width - ((end - point.at) / span) * (width - GUTTER);
    const y = (value) => height - AXIS - (value / top) * (height - AXIS - TOP);

    const parts = [0, top / 2, top].flatMap((value) => [
      shape("line", { class: "grid", x1: GUTTER, x2: width, y1: y(value), y2: y(value) }),
      shape("text", { x: GUTTER - 6, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
    ]);
    parts.push(
      shape("text", { x: GUTTER, y: height - 3 }, `${+(span / 60_000).toFixed(1)} min ago`),
      shape("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
    );
    for (const stretch of stretches(points, key)) {
      const line = "M" + stretch.map((point) => `${x(point)},${y(point[key])}`).join("L");
      parts.push(shape("path", { class: "area", d: `${line}V${y(0)}H${x(stretch[0])}Z` }), shape("path", { class: "line", d: line }));
    }

    const pointed = this.#pointer === null ? undefined : points.find((point) => x(point) >= this.#pointer);
    if (pointed) parts.push(shape("line", { class: "cursor", x1: x(pointed), x2: x(pointed), y1: y(0), y2: y(top) }));
    svg.replaceChildren(...parts);

    const shown = pointed ?? points.at(-1);
    const when = pointed ? ` at ${new Date(pointed.at).toLocaleTimeString()}` : "";
    this.figure.querySelector("b").textContent = shown?.[key]?.toLocaleString("en") ?? "–";
    this.figure.querySelector("span").textContent = this.unit(shown) + when;
  }
}
