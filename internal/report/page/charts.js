(() => {
  "use strict";

  const report = JSON.parse(document.getElementById("report").textContent);
  const curves = JSON.parse(document.getElementById("curves").textContent);
  const targets = report.targets;
  const paired = targets.length > 1;
  const holder = document.getElementById("charts");

  const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
  const hue = (target) => ["blue", "orange", "teal", "violet", "pink", "olive", "brown", "faint"][target % 8];
  const named = (target, label) => (paired ? `${targets[target].label || "AB"[target]} ${label}` : label);

  const number = (v) => (Math.abs(v) < 100 ? +v.toPrecision(3) : Math.round(v)).toLocaleString("en");
  const stepped = (base, names) => (v) => {
    let i = 0;
    for (; i < names.length - 1 && Math.abs(v) >= 999.5; i++) v /= base;
    return number(v) + names[i];
  };
  const compact = stepped(1000, ["", "k", "M", "G"]);
  const formats = {
    count: compact,
    per_second: (v) => compact(v) + "/s",
    rate: (v) => (report.settings.per_minute ? compact(60 * v) + "/min" : compact(v) + "/s"),
    bytes: stepped(1024, [" B", " KB", " MB", " GB"]),
    bytes_per_second: (v) => formats.bytes(v) + "/s",
    cores: number,
    share: (v) => number(100 * v) + "%",
    seconds: (v) => formats.ms(1000 * v),
    ms: (v) => stepped(1000, [" µs", " ms", " s"])(1000 * v),
    clock: (v) => {
      const parts = [[Math.floor(v / 3600), "h"], [Math.floor(v / 60) % 60, "m"], [+(v % 60).toFixed(1), "s"]];
      return parts.filter(([n]) => n > 0).map((part) => part.join("")).join("") || "0";
    },
  };

  // A line has a label, a colour and points [x, y]. A y of null is a gap, and Infinity is "no reply".
  // Until the pointer is on the chart, the legend shows each line's summary, or else its highest point.
  function chart({ title, note, lines, x, y, summed = "the peak", log, wide, xAxis, limit, marks = [], rings = [] }) {
    lines = lines.filter((line) => line.points.some(([, value]) => value != null));
    if (lines.length === 0) return;
    const card = holder.appendChild(document.createElement("figure"));
    card.className = wide ? "card wide" : "card";
    card.appendChild(document.createElement("h2")).textContent = title;
    card.appendChild(document.createElement("p")).textContent = note;
    const frame = card.appendChild(document.createElement("div"));

    const drawable = (v) => (Number.isFinite(v) ? Math.max(v, log ? 0.001 : -Infinity) : null);
    const data = uPlot.join(lines.map((line) => {
      const sorted = line.points.toSorted((a, b) => a[0] - b[0]);
      return [sorted.map((p) => p[0]), sorted.map((p) => drawable(p[1]))];
    }));
    const written = (v) => (v == null ? "none" : v === Infinity ? "no reply" : formats[y](v));
    const highest = (line) => line.points.reduce((most, [, v]) => (v != null && v > most ? v : most), -Infinity);
    const legend = (line) => {
      const summary = "summary" in line ? line.summary : highest(line);
      return (_, __, ___, index) => {
        if (index == null) return written(summary);
        const off = ([at]) => Math.abs(at - data[0][index]); // lines of different runs have different points
        return written(line.points.reduce((best, point) => (off(point) < off(best) ? point : best))[1]);
      };
    };
    const axis = (format, more) => ({
      stroke: () => theme("faint"), grid: { stroke: () => theme("rule"), width: 1 }, ticks: { show: false },
      font: "12px system-ui, sans-serif", values: (_, splits) => splits.map((v) => (v == null ? "" : format(v))), ...more,
    });
    const size = () => ({ width: frame.clientWidth, height: wide ? 320 : 220 });
    const plot = new uPlot({
      ...size(),
      padding: [12, 24, 0, 0],
      legend: { markers: { dash: (_, i) => (lines[i - 1].dashed ? "dotted" : "solid") } },
      cursor: { sync: x === clock ? { key: "time", scales: ["x", null] } : undefined, y: false },
      scales: { x: { time: false, range: x.range }, y: log ? logScale(limit) : { range: (_, low, high) => [Math.min(low, 0), 1.08 * high || 1] } },
      axes: [axis(x.format, { size: 30, space: 70, ...x.axis, ...xAxis }), axis(formats[y], { size: 66, ...(log && logAxis), ...(y === "bytes" && byteAxis) })],
      series: [{ label: summed === "whole run" ? x.label : "at", value: (_, v) => (v == null ? summed : x.format(v)) }, ...lines.map((line) => ({
        label: line.label, stroke: () => theme(line.color), width: 2, dash: line.dashed ? [5, 5] : undefined, value: legend(line),
        fill: line.filled ? () => theme(line.color) + "1c" : undefined,
        points: { show: line.dotted || line.points.length < 3, size: 7, fill: () => theme(line.color) },
        ...(line.dotted && { paths: (u) => inOrder(u, line.paths) }),
      }))],
      hooks: { draw: [(u) => annotate(u, lines, limit, marks, rings)] },
    }, data, frame);
    plot.setLegend({ idx: null });
    new ResizeObserver(() => frame.clientWidth !== plot.width && requestAnimationFrame(() => plot.setSize(size()))).observe(frame);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  }

  const byteAxis = { incrs: Array.from({ length: 44 }, (_, power) => 2 ** power) };
  const logScale = (limit) => ({
    distr: 3,
    range: (_, low, high) => [Math.min(low ?? 1, limit || Infinity) / 1.4, Math.max(high ?? 1000, limit || 0) * 1.6],
  });
  const logAxis = {
    filter: (_, splits) => splits,
    splits: (_, __, low, high) => {
      const decades = Math.log10(high / low);
      const leads = decades > 2.8 ? [1] : decades > 0.9 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
      const splits = [];
      for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) splits.push(...leads.map((lead) => lead * 10 ** power));
      return splits.filter((v) => v >= low && v <= high);
    },
  };

  const position = (u, [x, y]) => [u.valToPos(x, "x", true), y === Infinity ? u.bbox.top : u.valToPos(y, "y", true)];

  // Past the knee throughput falls back, so a curve's points are not joined from left to right.
  function inOrder(u, paths) {
    const stroke = new Path2D();
    for (const path of paths) path.forEach((point, i) => stroke[i ? "lineTo" : "moveTo"](...position(u, point)));
    return { stroke };
  }

  function annotate(u, lines, limit, marks, rings) {
    const { ctx, bbox } = u;
    const px = devicePixelRatio;
    const inView = (x) => x >= u.scales.x.min && x <= u.scales.x.max;
    const trace = (color, width, dash, draw) => {
      Object.assign(ctx, { strokeStyle: theme(color), fillStyle: theme(color), lineWidth: width * px });
      ctx.setLineDash(dash.map((length) => length * px));
      ctx.beginPath();
      draw();
      ctx.stroke();
    };
    ctx.save();
    for (const at of marks.filter(inView)) {
      const x = u.valToPos(at, "x", true);
      trace("faint", 1.5, [], () => { ctx.moveTo(x, bbox.top + bbox.height); ctx.lineTo(x, bbox.top + bbox.height - 6 * px); });
    }
    if (limit) {
      const y = u.valToPos(limit, "y", true);
      trace("bad", 1, [3, 4], () => { ctx.moveTo(bbox.left, y); ctx.lineTo(bbox.left + bbox.width, y); });
      Object.assign(ctx, { font: `${12 * px}px system-ui, sans-serif`, textAlign: "center", textBaseline: "bottom" });
      ctx.fillText(`objective: p${report.objective.percentile} under ${formats.ms(limit)}`, bbox.left + bbox.width / 2, y - 3 * px);
    }
    for (const ring of rings.filter(([x]) => inView(x))) trace("ink", 2, [], () => ctx.arc(...position(u, ring), 9 * px, 0, 2 * Math.PI));
    for (const point of lines.flatMap((line, i) => (u.series[i + 1].show ? line.points : []))) {
      if (point[1] !== Infinity || !inView(point[0])) continue;
      const [x, y] = position(u, point), arm = 4 * px;
      trace("bad", 2, [], () => [arm, -arm].forEach((side) => { ctx.moveTo(x - arm, y - side); ctx.lineTo(x + arm, y + side); }));
    }
    ctx.restore();
  }

  // fromZero starts an axis at 0 until it is zoomed.
  const fromZero = (headroom) => (u, low, high) => (high < u.data[0].at(-1) || low > u.data[0][0] && u.data[0].length > 1 ? [low, high] : [0, headroom * high || 1]);
  const clock = {
    label: "time", format: formats.clock, range: fromZero(1),
    axis: { incrs: [0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400, 604800] },
  };
  const limit = report.objective?.limit_ms;
  const marks = ((!report.compared && targets[0]?.series) || []).filter((s) => s.changed).map((s) => s.at - s.seconds);
  const ranked = (figures, name) => figures.ranked_ms && (figures.ranked_ms[name] ?? Infinity);
  const over = (series, value) => series.map((s, i) => [s.at, value(s, i)]);
  const ifAny = (line) => (line.points.some(([, value]) => value > 0) ? [line] : []);
  const timeChart = (title, note, y, lines, more) => chart({ title, note, y, lines, x: clock, marks, ...more });
  const percentileHues = { p50: "good", p90: "blue", p99: "orange", "p99.9": "violet" }; // as on the dashboard
  const percentileLine = (target, name) => ({ label: named(target, name), color: paired ? hue(target) : percentileHues[name], dashed: paired && name === "p50" });

  function curve() {
    const steps = targets.map((t) => t.steps.filter((s) => s.settled && s.ranked_ms));
    if (!steps.some((list) => list.length > 1)) return;
    const work = targets[0].fan_out && steps[0].some((s) => s.delivery_rate) ? "deliveries" : "throughput";
    const point = (name) => (s) => [s.delivery_rate || s.rate, ranked(s, name)];
    const best = steps.every((list) => list.some((s) => s.best));
    const summed = `${paired ? "each one's" : "the"} ${best ? "best" : "last"} step`;
    const chosen = (list) => (best ? list.find((s) => s.best) : list.at(-1));
    chart({
      title: `Latency against ${work}`, summed, wide: true, log: true, y: "ms", limit,
      note: "A point for each step, and a line for each kind of load. A ring marks the best step; a cross, a percentile that got no reply.",
      x: { label: work, format: formats.rate, range: fromZero(1.04) },
      lines: steps.flatMap((list, i) => ["p50", "p99"].map((name) => ({
        ...percentileLine(i, name), dotted: true, points: list.map(point(name)), summary: chosen(list) && ranked(chosen(list), name),
        paths: curves[i].map((line) => line.map((step) => point(name)(targets[i].steps[step]))),
      }))),
      rings: steps.flat().filter((s) => s.best).map(point("p99")),
    });
    if (report.compared) return;
    const against = (title, note, y, i, value) => {
      const points = (list) => list.map((s) => [s.delivery_rate || s.rate, value(s) ?? null]).filter(([, v]) => v != null);
      chart({
        title: `${title} against ${work}`, note, y, summed, x: { label: work, format: formats.rate, range: fromZero(1.04) },
        lines: [{ label: named(i, title), color: hue(i), dotted: true, points: points(steps[i]), summary: chosen(steps[i]) && value(chosen(steps[i])), paths: curves[i].map((line) => points(line.map((step) => targets[i].steps[step]))) }],
      });
    };
    steps.forEach((list, i) => {
      (list[0]?.watched ?? []).forEach((w, n) => against(w.name.replace(/^cpu$/, "CPU"), `The mean of each step, from ${w.source}.`, w.unit in formats ? w.unit : "count", i, (s) => s.watched?.[n]?.value));
      against("CPU time of a request", "What the target spent, over the requests that it answered.", "ms", i, (s) => s.cpu_ms);
    });
  }

  function traffic() {
    const errors = (s) => (s.requests.failed + s.requests.timed_out + s.requests.unsent) / s.seconds;
    const whole = { summed: "whole run" };
    const wanted = (t) => t.series.reduce((sum, s) => sum + s.wanted_rate * s.seconds, 0) / t.seconds;
    timeChart("Throughput", report.compared ? "Successes and errors." : "Successes, wanted rate and errors. Ticks mark changes of the load.", "rate", [
      ...targets.slice(0, report.compared ? 0 : 1).flatMap((t) => ifAny({ label: "wanted", color: "faint", dashed: true, points: over(t.series, (s) => s.wanted_rate || null), summary: wanted(t) })),
      ...targets.flatMap((t, i) => [
        { label: named(i, "ok"), color: hue(i), filled: !paired, points: over(t.series, (s) => s.rate), summary: (t.journey_total ?? t).throughput ?? t.rate },
        ...ifAny({ label: named(i, "errors"), color: paired ? hue(i) : "bad", dashed: paired, points: over(t.series, errors), summary: errors(t) }),
      ]),
    ], whole);
    const names = paired ? ["p50", "p99"] : Object.keys(percentileHues);
    timeChart("Latency", "Within each sample, the unanswered ranked last. A cross is no reply.", "ms",
      targets.flatMap((t, i) => names.map((name) => ({ ...percentileLine(i, name), points: over(t.series, (s) => ranked(s, name)), summary: ranked(t, name) }))), { log: true, limit, ...whole });
    timeChart("Deliveries", "Messages that reached the audience, and those that did not.", "rate", targets.flatMap((t, i) => (t.fan_out ? [
      { label: named(i, "received"), color: hue(i), filled: !paired, points: over(t.series, (s) => s.delivery_rate ?? s.counters.received / s.seconds), summary: t.delivery_rate ?? 0 },
      ...ifAny({ label: named(i, "lost"), color: ["bad", "violet"][i % 2], points: over(t.series, (s) => s.counters.lost / s.seconds), summary: t.counters.lost / t.seconds }),
    ] : [])), whole);
  }

  // The x of a percentile is its number of nines, which spreads the tail out.
  function distribution() {
    const points = (buckets, unanswered) => {
      const total = buckets.reduce((sum, [, count]) => sum + count, unanswered);
      const made = [];
      let bucket = 0, below = 0;
      for (let i = 0; buckets.length > 0 && i <= 40 * Math.max(Math.log10(total), 1); i++) {
        const rank = Math.max(Math.ceil(total * (1 - 10 ** (-i / 40)) - 1e-6), 1);
        for (; bucket < buckets.length && below + buckets[bucket][1] < rank; bucket++) below += buckets[bucket][1];
        made.push([i / 40, buckets[bucket]?.[0] ?? Infinity]);
        if (bucket === buckets.length) break;
      }
      return made;
    };
    chart({
      title: "Percentiles", summed: "p99", wide: report.compared && !holder.querySelector("figure"),
      note: report.compared ? "The time within which each share of the requests was answered. Lower is better." : "Of the whole run. Service time leaves out the wait to be sent.", log: true, y: "ms", limit,
      x: { label: "percentile", format: (nines) => "p" + +(100 - 10 ** (2 - nines)).toFixed(Math.max(Math.ceil(nines) - 1, 0)) },
      xAxis: { splits: (_, __, low, high) => [Math.log10(2), 1, 2, 3, 4, 5, 6, 7, 8].filter((v) => v >= low && v <= high) },
      lines: targets.flatMap((t, i) => [
        { label: named(i, "latency"), color: hue(i), points: points(t.histograms.latency_ms, t.unanswered), summary: ranked(t, "p99") },
        { label: named(i, "service"), color: hue(i), dashed: true, points: report.compared ? [] : points(t.histograms.service_ms, 0), summary: t.service_ms?.p99 },
      ]),
    });
  }

  function resources() {
    timeChart("Users and connections", "As they were at the end of each sample.", "count", targets.flatMap((t, i) => [
      { label: named(i, "users"), color: hue(i), points: over(t.series, (s) => s.users) },
      { label: named(i, "connections"), color: paired ? hue(i) : "teal", dashed: true, points: over(t.series, (s) => s.connections) },
    ]));
    const watched = targets.flatMap((t, target) => (t.watched ?? []).map((w) => ({ ...w, target })));
    for (const [name, group] of Map.groupBy(watched, (w) => w.name)) {
      const unit = group[0].unit in formats ? group[0].unit : "count";
      timeChart(`The target's ${name.replace("cpu", "CPU")}`, `Sampled on the target's side${unit === "cores" ? ", in cores" : ""}. A gap is a source that did not answer.`, unit, group.map((w, n) => ({
        label: named(w.target, w.source), color: paired ? hue(w.target) : Object.values(percentileHues)[(n + 1) % 4],
        points: over(targets[w.target].series, (_, i) => w.values[i]),
      })));
    }
    timeChart("knee's own CPU", "In cores. A shard near 1 means that this machine holds the load back.", "cores", [
      { label: "all of knee", color: "teal", filled: true, points: over(report.generator.series, (s) => s.cpu_cores) },
      { label: "busiest shard", color: "violet", points: over(report.generator.series, (s) => s.busiest_shard) },
    ]);
  }

  curve();
  if (!report.compared) {
    traffic();
    distribution();
    resources();
  } else if (!report.searches) {
    distribution();
    traffic();
  }
})();
