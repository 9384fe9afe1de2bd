// Fills the page.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const header = data.header;

function showFigures() {
  const stepTime = data.steps.reduce((sum, [begin, end]) => sum + end - begin, 0);
  const calls = data.ops.phase.rows.reduce((sum, row) => sum + row.calls, 0);
  const figures = [
    ["steps", data.steps.length, formatNumber],
    ["time a step", stepTime / data.steps.length, formatTime],
    ["ops", calls, formatNumber],
    ["tensors at the peak", header.allocated_peak_bytes, formatSize],
    ["arena", header.arena_bytes, formatSize],
    ["resident peak", header.resident_peak_bytes, formatSize],
    ["budget", header.budget_bytes, formatSize],
  ];
  for (const [title, value, format] of figures.filter(([, value]) => value)) {
    const figure = element(byId("figures"), "div");
    element(figure, "dt", title);
    element(figure, "dd", format(value));
  }
  const notes = [data.warning, ...data.growth.slice(0, 8).map((text) => `Grows by ${text}`)];
  if (data.growth.length > 8) notes.push(`${data.growth.length - 8} more places grow.`);
  if (!header.profile_memory) notes.push("Memory was not recorded: pass profile_memory=True.");
  for (const note of notes.filter(Boolean)) element(byId("notes"), "p", note);
}

function showTimes(box, { rows, count }, name, detail) {
  const share = (part) => `${(100 * part).toFixed(1)}%`;
  for (const row of rows) row.share = row.total / header.complete_until_ns;
  const columns = [
    ["name", name], ["calls", "calls", formatNumber], ["total", "total", formatTime],
    ["share", "share", share], ["mean", "mean", formatTime], ["longest", "longest", formatTime],
    ["infer", "inference", formatTime], ["kernel", "kernel", formatTime],
    ["gflops", "GFLOP/s", formatNumber], ["recomputed", "recomputed", formatNumber],
    ["detail", detail],
  ];
  showTable(box, columns, rows, "total", count);
}

function showOps() {
  const group = byId("ops-group").value;
  showTimes(byId("ops"), data.ops[group], group === "shape" ? "op" : group, "inputs");
}

function groupTensors(rows, key) {
  const groups = new Map();
  for (const row of rows) {
    const name = data.roles.includes(row.role) ? row[key] || "(unknown)" : `(${row.role})`;
    if (!groups.has(name)) groups.set(name, { [key]: name, bytes: 0, count: 0 });
    groups.get(name).bytes += row.bytes;
    groups.get(name).count += row.count;
  }
  return [...groups.values()];
}

async function showMemory() {
  const timeline = new Timeline(data);
  const peak = data.peak.map(tensorFrom);
  for (const row of peak) row.count = Number(data.roles.includes(row.role));
  const outside = peak.reduce((sum, row) => sum + (row.role === "not tensors" ? row.bytes : 0), 0);
  let moment = null; // Null for the peak.

  function showAlive() {
    const rows = moment === null ? peak : timeline.aliveAt(moment);
    const bytes = rows.reduce((sum, row) => sum + (row.count ? row.bytes : 0), 0);
    const when = moment === null ? `the peak, ${formatTime(header.peak_ns)}` : formatTime(moment * 1e6);
    byId("alive-title").textContent = `Alive at ${when}: ${formatSize(bytes)} of tensors`;
    byId("to-peak").hidden = moment === null;
    const key = byId("alive-group").value;
    const columns = [
      ["bytes", "size", formatSize], ["count", "tensors", formatNumber], ["role", "role"],
      ["savedFor", "saved for"], ["op", "op"], ["type", "type"], ["module", "module"],
      ["source", "line"],
    ];
    showTable(byId("alive"), columns, key ? groupTensors(rows, key) : rows, "bytes");
  }

  const charts = new Charts(data, timeline, outside, (time) => {
    moment = time;
    showAlive();
    charts.mark(time ?? header.peak_ns / 1e6);
  });
  byId("alive-group").onchange = showAlive;
  byId("to-peak").onclick = () => charts.onPick(null);
  showAlive();
  await charts.start();
}

async function main() {
  showFigures();
  showOps();
  byId("ops-group").onchange = showOps;
  showTimes(byId("spans"), data.spans, "name", "kind");
  byId("memory-section").hidden = !header.profile_memory;
  if (header.profile_memory) await showMemory();
  document.body.dataset.ready = "true";
}

main();
