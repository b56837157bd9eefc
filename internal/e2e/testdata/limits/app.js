// An Express application in which each route meets one limit. Its arguments are the port,
// and how many series of noise to add to its metrics.
const crypto = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const express = require("express");
const { createPool } = require("generic-pool");
const prom = require("prom-client");

const [port, noise = 0] = process.argv.slice(2).map(Number);
const pool = createPool({ create: async () => ({}), destroy: async () => {} }, { max: 4 });
const gauge = (name, value) => new prom.Gauge({ name, help: name, collect() { this.set(value()); } });

prom.collectDefaultMetrics();
gauge("db_pool_in_use", () => pool.borrowed);
gauge("db_pool_waiting", () => pool.pending);

// These move at the knee too, and explain nothing.
let open = 0, last = 0, cached = 0;
gauge("http_in_flight", () => open);
gauge("http_last_duration_ms", () => last);
gauge("cache_entries", () => Math.min(cached, 500));
const durations = new prom.Histogram({ name: "http_duration_seconds", help: "latency", labelNames: ["route"] });
const lines = () => Array.from({ length: noise }, (_, i) => `tenant_jobs{id="${i}"} ${Math.floor(Math.random() * (1 + i % 20) ** 2)}\n`).join("");

const app = express();
app.get("/metrics", async (_, res) => res.type("text").send(await prom.register.metrics() + "\n" + lines()));
app.use((req, res, next) => {
  const end = durations.startTimer({ route: req.path });
  open++, cached++;
  res.on("close", () => { open--; last = 1000 * end(); });
  next();
});
app.get("/fast", (_, res) => res.send("ok"));
app.get("/hash", (_, res) => res.send(crypto.pbkdf2Sync("a", "b", 8000, 16, "sha256")));
app.get("/pooled-hash", (_, res) => crypto.pbkdf2("a", "b", 8000, 16, "sha256", (_, hash) => res.send(hash)));
app.get("/search", async (_, res) => res.send(await pool.use(() => sleep(30, "ok"))));
// Each request sleeps until its turn, as if at a service that nothing measures.
let turn = 0;
app.get("/hidden", async (_, res) => {
  turn = Math.max(turn, performance.now()) + 8;
  res.send(await sleep(turn - performance.now() + 22, "ok"));
});
app.get("/sleep", async (_, res) => res.send(await sleep(200, "ok")));
app.listen(port, "127.0.0.1");
