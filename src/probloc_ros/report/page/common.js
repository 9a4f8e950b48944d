// The report's data, the theme, and DOM and canvas helpers. Strings from the data are only ever inserted as text.
"use strict";

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const { summary } = data;
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const toDegrees = (radians) => (radians * 180) / Math.PI;
const decodeBase64 = (text) => new DataView(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
const parseColour = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const colours = {};

// Fills `colours` for the system's colour scheme, and calls `redraw` whenever the scheme changes.
// `layerColours` maps each of the report's own layers to its [light, dark] colours.
function initializeTheme(layerColours, redraw) {
  const applyTheme = () => {
    const root = document.documentElement;
    Object.assign(colours, data.colours[darkScheme.matches ? "dark" : "light"]);
    for (const [name, pair] of Object.entries(layerColours)) colours[name] = pair[Number(darkScheme.matches)];
    for (const name of [...Object.keys(data.colours.light), ...Object.keys(layerColours)]) root.style.setProperty(`--${name}`, colours[name]);
    for (const name of ["card", "text", "muted", "line"]) colours[name] = getComputedStyle(root).getPropertyValue(`--${name}`).trim();
  };
  applyTheme();
  darkScheme.onchange = () => {
    applyTheme();
    redraw();
  };
}

// Returns the minimum and the maximum x and y.
function computeBounds(points) {
  return [Math.min, Math.max].map((select) => points.reduce(([a, b], [x, y]) => [select(a, x), select(b, y)]));
}

// Returns the bounds of `points` with `margin` metres on each side.
function padBounds(points, margin) {
  return computeBounds(points.flatMap(([x, y]) => [[x - margin, y - margin], [x + margin, y + margin]]));
}

// Returns the numbers of one parameter of the URL's fragment: [NaN] if it is missing.
function parseNumbers(parameters, name) {
  return (parameters.get(name) || "none").split(",").map(Number);
}

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function createDot(layer) {
  const dot = createElement("span", "dot");
  dot.style.background = `var(--${layer})`;
  return dot;
}

function createRows(rows) {
  return Object.entries(rows).map(([name, value]) => createElement("div", "", createElement("dt", "", name), createElement("dd", "", value ?? "\u2013")));
}

function fillRows(id, rows) {
  getElement(id).replaceChildren(...createRows(rows));
}

function createListItem({ layer, title, detail, value, onclick }) {
  const text = createElement("span", "", title, detail ? createElement("small", "", detail) : "");
  const button = createElement("button", "", createDot(layer), text, createElement("span", "muted", value));
  return createElement("li", "", Object.assign(button, { onclick }));
}

// Marks item `index` of a list as current, and scrolls the list to it unless the pointer is over the list.
function markCurrentItem(id, index) {
  const list = getElement(id);
  const [previous, current] = [list.querySelector("[aria-current]"), list.children[index]?.firstElementChild];
  if (previous === current) return;
  previous?.removeAttribute("aria-current");
  current?.setAttribute("aria-current", "true");
  if (!current || list.matches(":hover")) return;
  list.scrollTop = clamp(list.scrollTop, current.offsetTop + current.offsetHeight - list.clientHeight, current.offsetTop);
}

// Scrolls the page only if most of the map is off screen, so that a list beside it stays under the pointer.
function revealMap() {
  const { top, bottom, height } = getElement("stage").getBoundingClientRect();
  if (Math.min(bottom, innerHeight) - Math.max(top, 0) < height / 2) getElement("stage").scrollIntoView({ block: "nearest" });
}

// Returns the largest of 1, 2 or 5 times a power of ten that is at most `limit`.
function computeRoundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((factor) => factor * power <= limit) ?? 1);
}

// Clears `canvas`, and returns its context in CSS pixels at the screen's resolution.
function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.lineJoin = "round";
  return { context, width, height };
}

function strokePolyline(context, points, colour, width) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.stroke();
}
