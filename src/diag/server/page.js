// Keeps the index page up to date. Whatever the server sends goes in as text, never as markup.
"use strict";

const HISTORY = 60;
const byId = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1e-9, "ns"];
  return `${+(seconds / size).toPrecision(3)} ${unit}`;
}

// The first snapshot is compared with the runtime's start.
const growth = (now, before, field) => now[field] - (before?.[field] ?? 0);
const rate = (field) => (now, before) => growth(now, before, field) / growth(now, before, "uptime");

function latency(now, before) {
  const counts = now.latency.map(([end, count], index) => [end, count - (before?.latency[index][1] ?? 0)]);
  let left = 0.99 * counts.reduce((sum, [, count]) => sum + count, 0);
  return left > 0 ? counts.find(([, count]) => (left -= count) <= 0)[0] : 0;
}

const tiles = [
  ["Goroutines", (now) => now.goroutines, whole],
  ["Threads", (now) => now.threads, whole],
  [
    "Processors busy",
    (now, before) => 1 - growth(now, before, "idle_time") / growth(now, before, "total_time"),
    (share) => `${whole(100 * share)}%`,
  ],
  ["Wait to run, p99", latency, duration],
  ["Steals / s", rate("steals"), whole],
  ["Preemptions / s", rate("preemptions"), whole],
  ["Hand-offs / s", rate("hand_offs"), whole],
].map(([title, measure, format]) => ({ title, measure, format, values: [] }));

function sparkline(values) {
  const [svg, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const top = Math.max(...values) || 1;
  const points = values.length > 1 ? values : [values[0], values[0]];
  svg.setAttribute("viewBox", `0 0 ${points.length - 1} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("points", points.map((value, x) => `${x},${1 - (0.85 * value) / top}`).join(" "));
  svg.append(line);
  return svg;
}

function bars(id, rows, least) {
  const full = Math.max(least, ...rows.map(([, count]) => count));
  const cells = rows.flatMap(([label, count, state]) => {
    const fill = element("i", "");
    fill.style.width = count ? `max(4px, ${(100 * count) / full}%)` : 0;
    fill.style.background = `var(--${state})`;
    return [element("span", "", label), element("div", "bar", fill), element("span", "", whole(count))];
  });
  byId(id).replaceChildren(...cells);
}

let previous;
function showStats(now) {
  // Another process may have taken the port.
  if (previous?.pid !== now.pid) previous = undefined;
  const shown = tiles.map((tile) => {
    const value = Math.max(0, tile.measure(now, previous) || 0);
    tile.values = [...tile.values, value].slice(-HISTORY);
    const title = element("span", "faint", tile.title);
    return element("div", "tile", title, element("b", "", tile.format(value)), sparkline(tile.values));
  });
  byId("tiles").replaceChildren(...shown);
  previous = now;
  document.title = `${now.program} · goro`;
  const age = now.procs ? `up ${duration(now.uptime)}` : "the runtime has not started";
  byId("process").textContent = `${now.program} · pid ${now.pid} · ${age}`;
  byId("procs").textContent = `${now.procs - now.idle_procs} of ${now.procs} in use · goroutines in each run queue`;
  const queues = now.local_queues.map((length, index) => [`P${index}`, length, "runnable"]);
  bars("queues", [...queues, ["global", now.global_queue, "runnable"]], 16);
  bars("states", now.states.map(([state, count]) => [state, count, state]), 1);
}

const opened = new Set();
function showStack({ count, state, name, spawn_site, function: own, frames }) {
  const key = JSON.stringify([state, name, spawn_site, own]);
  const who = element("span", "", element("code", "", own), " ", element("span", "where faint", `from ${spawn_site}`));
  if (name) who.prepend(element("span", "name", name));
  const summary = element("summary", "", element("b", "", whole(count)), element("span", "faint", state), who);
  const lines = frames.map(([name, place]) => element("div", "", name, " ", element("span", "faint", place)));
  const details = element("details", "", summary, element("div", "frames", ...lines));
  details.open = opened.has(key);
  details.ontoggle = () => (details.open ? opened.add(key) : opened.delete(key));
  return details;
}

function showStacks({ stacks, total, age, one_in }) {
  // Redrawing would take away what somebody is about to copy.
  if (!getSelection().isCollapsed) return;
  const when = age < 2 ? "" : `, ${duration(Math.round(age))} ago`;
  const sample = one_in > 1 ? `, estimated from one goroutine in ${whole(one_in)}` : "";
  byId("survey").textContent = `${stacks.length} of ${whole(total)}${sample}${when} · click one for its frames`;
  byId("stacks").replaceChildren(...stacks.map(showStack));
}

// One request at a time, and none while nobody is looking.
async function follow(url, show, pause) {
  if (!document.hidden) {
    const data = await fetch(url).then((answer) => answer.json()).catch(() => null);
    byId("status").className = data ? "" : "lost";
    byId("status").textContent = data ? "● live" : "● no answer";
    if (data) show(data);
  }
  setTimeout(follow, pause, url, show, pause);
}

byId("command").textContent += ` ${new URL("profile?seconds=10", location)}`;
follow("live/stats", showStats, 1000);
follow("live/stacks", showStacks, 2000);
