// The two charts, which share a time axis. Plotly reads markup in its labels, so it is given
// only roles and numbers, and never a name from the trace.

const COLORS = {
  "not tensors": "#b8c0ca", parameter: "#2f6db3", buffer: "#86c5e8", "optimizer state": "#7d5fb2",
  input: "#8c6d46", gradient: "#d9534f", saved: "#f0a030", activation: "#3fa66b",
  scratch: "#e58fc2", "cached, arena gaps": "#e6eaef",
};
const BINS = 700;
const ARENA_BUFFERS = 4000;
const STEP_LINES = 60;
// A budget further above the peak than this would squeeze the chart into a sliver.
const BUDGET_IN_VIEW = 1.5;

class Charts {
  constructor(data, timeline, outside, onPick) {
    Object.assign(this, { data, timeline, outside, onPick });
    const { reserved_peak_bytes, budget_bytes, peak_ns } = data.header;
    const peak = reserved_peak_bytes + outside;
    this.showsBudget = budget_bytes <= BUDGET_IN_VIEW * peak;
    this.unit = sizeUnit(Math.max(peak, this.showsBudget ? budget_bytes : 0));
    this.moment = peak_ns / 1e6;
    this.range = [0, timeline.end];
    this.memory = document.getElementById("memory");
    this.arena = timeline.kinds.some((kind) => kind.offset >= 0) && document.getElementById("arena");
    document.getElementById("arena-section").hidden = !this.arena;
  }

  async start() {
    await this.draw();
    for (const box of [this.memory, this.arena].filter(Boolean)) {
      box.on("plotly_relayout", (change) => {
        if (!Object.keys(change).some((key) => key.startsWith("xaxis."))) return;
        const [from, to] = box.layout.xaxis.range;
        this.zoom(change["xaxis.autorange"] ? [0, this.timeline.end] : [from, to]);
      });
      box.on("plotly_doubleclick", () => this.zoom([0, this.timeline.end]));
      this.pickOnClick(box);
    }
  }

  // Plotly's own click event names the nearest point, which can be far off during a long op.
  pickOnClick(box) {
    let pressed = null;
    box.addEventListener("pointerdown", (event) => {
      const area = box.querySelector(".nsewdrag");
      pressed = event.target === area && { x: event.clientX, area: area.getBoundingClientRect() };
    }, true);
    document.addEventListener("pointerup", (event) => {
      if (pressed && Math.abs(event.clientX - pressed.x) < 4) {
        const [from, to] = this.range;
        const time = from + ((to - from) * (pressed.x - pressed.area.left)) / pressed.area.width;
        setTimeout(() => this.onPick(time));
      }
      pressed = null;
    }, true);
  }

  zoom([from, to]) {
    const range = [Math.max(from, 0), Math.min(to, this.timeline.end)];
    if (range[0] < range[1]) this.range = range;
    return this.draw();
  }

  mark(time) {
    this.moment = time;
    return this.draw();
  }

  draw() {
    const config = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
    const drawn = [Plotly.react(this.memory, this.stack(), this.memoryLayout(), config)];
    if (this.arena) {
      const layout = { ...this.layout("offset"), showlegend: false };
      drawn.push(Plotly.react(this.arena, this.map(), layout, config));
    }
    return Promise.all(drawn);
  }

  stack() {
    const points = this.timeline.levels(...this.range, BINS);
    const bands = [
      ["not tensors", () => this.outside],
      ...this.data.roles.map((role, i) => [role, (point) => point.bytes[i]]),
      ["cached, arena gaps", (point) => point.idle],
    ];
    // Stacked here, since Plotly's own stacking merges points that share a time.
    const tops = points.map(() => 0);
    return bands.filter(([, bytesOf]) => points.some(bytesOf)).map(([name, bytesOf], band) => ({
      name,
      x: points.map((point) => point.time),
      y: points.map((point, i) => (tops[i] += bytesOf(point) / this.unit.bytes)),
      text: points.map((point) => formatSize(bytesOf(point))),
      hovertemplate: "%{text}",
      mode: "lines",
      line: { shape: "hv", width: 0, color: COLORS[name], simplify: false },
      fill: band === 0 ? "tozeroy" : "tonexty",
      fillcolor: COLORS[name],
    }));
  }

  map() {
    const buffers = this.timeline.buffers(...this.range, ARENA_BUFFERS);
    return this.data.roles.map((role) => {
      const [x, y] = [[], []];
      for (const { kind, begin, end } of buffers.filter((buffer) => buffer.kind.role === role)) {
        const [low, high] = [kind.offset / this.unit.bytes, (kind.offset + kind.bytes) / this.unit.bytes];
        x.push(begin, end, end, begin, begin, null);
        y.push(low, low, high, high, low, null);
      }
      const line = { width: 0.3, color: "#fff", simplify: false };
      return { name: role, x, y, line, mode: "lines", fill: "toself", fillcolor: COLORS[role], hoverinfo: "skip" };
    });
  }

  layout(quantity) {
    const [from, to] = this.range;
    const upright = (x, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line });
    const steps = this.data.steps.map(([begin]) => begin / 1e6).filter((x) => from < x && x < to);
    const shapes = steps.length > STEP_LINES ? []
      : steps.map((x) => upright(x, { width: 1, color: "#5b6877", dash: "dot" }));
    shapes.push(upright(this.moment, { width: 1.5, color: "#1d2733" }));
    return {
      shapes,
      font: { family: "system-ui, sans-serif", size: 12, color: "#1d2733" },
      margin: { l: 64, r: 190, t: 12, b: 26, autoexpand: false },
      xaxis: { range: [from, to], ticksuffix: " ms", exponentformat: "none", showgrid: false },
      yaxis: { title: { text: `${quantity} (${this.unit.name})` }, fixedrange: true, rangemode: "tozero" },
    };
  }

  memoryLayout() {
    const layout = this.layout("memory");
    layout.hovermode = "x unified";
    layout.legend = { traceorder: "reversed", itemclick: false, itemdoubleclick: false };
    const budget = this.data.header.budget_bytes;
    const color = "#c0271d";
    const label = { font: { color }, showarrow: false, xref: "paper", x: 0, xanchor: "left", yanchor: "bottom" };
    if (budget && this.showsBudget) {
      const y = budget / this.unit.bytes;
      const line = { color, width: 1.5, dash: "dash" };
      layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line });
      layout.annotations = [{ ...label, text: `budget ${formatSize(budget)}`, y }];
    } else if (budget) {
      layout.margin.t = 24;
      layout.annotations = [{ ...label, text: `budget ${formatSize(budget)}, above the chart`, yref: "paper", y: 1 }];
    }
    return layout;
  }
}
