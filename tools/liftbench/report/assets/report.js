// Sorts and filters the tasks, and opens one. Agents' words enter the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const body = byId("task-rows");
const bars = byId("task-bars").children;
const form = byId("task-filter");
const dialog = byId("task-dialog");
const tasks = [...body.rows].map((row, index) => ({
  index,
  row,
  name: row.querySelector("button").textContent,
  tags: [...row.querySelectorAll(".tag")].map((tag) => tag.textContent),
  ...Object.fromEntries(["control", "treatment", "change"].map((key) => [key, parseFloat(row.dataset[key])])),
}));
let shown = tasks;
let current;
let details;

// Unknown values are NaN, and go last in every order.
const ascending = (key) => (a, b) => isNaN(key(a)) - isNaN(key(b)) || key(a) - key(b) || a.index - b.index;
const collator = new Intl.Collator(undefined, { numeric: true });
const ORDERS = {
  gain: ascending((task) => -task.change),
  loss: ascending((task) => task.change),
  control: ascending((task) => task.control),
  treatment: ascending((task) => task.treatment),
  name: (a, b) => collator.compare(a.name, b.name),
};

function arrange() {
  const { search, tag, order } = form.elements;
  const text = search.value.trim().toLowerCase();
  shown = tasks
    .filter((task) => task.name.toLowerCase().includes(text) && (!tag?.value || task.tags.includes(tag.value)))
    .sort(ORDERS[order.value]);
  body.replaceChildren(...shown.map((task) => task.row));
  for (const task of tasks) bars[task.index].classList.toggle("faint", !task.row.isConnected);
  byId("task-count").textContent = shown.length < tasks.length ? `${shown.length} of ${tasks.length} tasks match.` : "";
}

// A command or a program reads best unquoted. Anything else stays as it is, since parsing would round long numbers.
function readable(json) {
  try {
    const entries = Object.entries(JSON.parse(json));
    const allText = json.startsWith("{") && entries.every(([, value]) => typeof value === "string");
    return allText ? entries.map((entry) => entry.join(": ")).join("\n") : json;
  } catch {
    return json;
  }
}

function stepView(step) {
  const block = (text) => text && element("pre", {}, text);
  const calls = step.calls.map((call) =>
    element(
      "details",
      { open: true, className: call.failed ? "failed" : call.server ? "treatment" : "plain" },
      element("summary", {}, call.server && `${call.server} · `, call.name, call.failed && " (failed)"),
      block(readable(call.arguments)),
      block(call.result),
    ),
  );
  const folded = step.source === "system" || (step.source !== "agent" && step.text.length > 700);
  const text = folded
    ? element("details", {}, element("summary", {}, `${step.text.slice(0, 50)}…`), block(step.text))
    : element("p", {}, step.text);
  return element("div", { className: "step stack" }, element("h4", {}, step.source), step.text && text, calls);
}

function trialView(trial) {
  const note = (...text) => element("p", { className: "soft small" }, text);
  const reasons = trial.reasons.map(([who, text]) => element("p", {}, element("b", {}, `${who}: `), text));
  return [
    note(trial.facts),
    reasons.length && element("div", { className: "reasons" }, reasons),
    trial.trajectory?.steps.map(stepView) ?? note(trial.absent ?? "This page does not hold this trajectory; see Raw traces, at its end."),
    trial.trajectory?.omitted_steps && note(`${trial.trajectory.omitted_steps} steps in the middle are left out.`),
  ]
    .flat()
    .filter(Boolean);
}

function armView(place, { trials, first }) {
  const view = element("div", { className: "stack" });
  const choose = (chosen) => {
    buttons.forEach((button, index) => (button.ariaPressed = index === chosen));
    view.replaceChildren(...trialView(trials[chosen]));
  };
  const buttons = trials.map((trial, index) =>
    element(
      "button",
      { className: trial.tone, ariaLabel: `Trial ${index + 1}: ${trial.score}`, onclick: () => choose(index) },
      trial.score,
    ),
  );
  place.replaceChildren(element("div", { className: "line" }, buttons), view);
  if (trials.length) choose(first);
}

function openTask(task) {
  if (!task) return;
  details ??= JSON.parse(byId("task-details").textContent);
  current = task;
  byId("task-name").textContent = task.name;
  for (const role of ["control", "treatment"]) armView(byId(`task-${role}`), details[task.index][role]);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

const move = (by) => openTask(shown.at((shown.indexOf(current) + by) % shown.length));

form.hidden = false;
form.oninput = arrange;
form.onsubmit = (event) => event.preventDefault();
for (const task of tasks) task.row.onclick = bars[task.index].onclick = () => openTask(task);
byId("task-previous").onclick = () => move(-1);
byId("task-next").onclick = () => move(1);
byId("task-close").onclick = () => dialog.close();
dialog.onclose = () => current.row.querySelector("button").focus();
