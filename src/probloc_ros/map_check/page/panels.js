// Fills in the map check's text, keeps its state in the URL's fragment, and initializes the page.
const LAYER_COLOURS = {
  level1: ["#fdeaa8", "#4d4526"],
  level2: ["#fbc06c", "#8a6124"],
  level3: ["#f58a5c", "#bd5530"],
  level4: ["#d6456b", "#e0487a"],
  selection: ["#1a6fd4", "#5aa2ff"],
  alias: ["#6d28d9", "#c4b0ff"],
  marker: ["#047857", "#34d399"],
};
const view = new CheckMapView(getElement("map"));
const { parameters } = summary;
const formatPoint = (x, y) => `${x.toFixed(1)}, ${y.toFixed(1)}`;
const formatDistance = (metres) => (metres >= data.maxDistance ? `over ${data.maxDistance} m` : `${Number(metres.toFixed(1))} m`);
const formatDirection = (degrees) => `${Math.round(degrees) % 180}\u00b0 from x`;

const ALIAS_FINDINGS = {
  title: "Areas that look alike",
  emptyText: "None at this tolerance.",
  items: summary.aliased_regions.map(({ x, y, area_m2: area, alias_x, alias_y, rotation_deg: rotation, drive_distance_m: distance }, index) => ({
    layer: "alias",
    title: `${Math.round(area)} m\u00b2 at ${formatPoint(x, y)}`,
    detail: `like ${formatPoint(alias_x, alias_y)}${Math.abs(rotation) < 10 ? "" : `, turned by ${Math.round(Math.abs(rotation))}\u00b0`}`,
    value: formatDistance(distance),
    cells: data.aliasedCells[index],
  })),
};

// For each overlay, the list beside the map and the text below it.
const PANELS = {
  constraint: {
    title: "Unconstrained areas",
    emptyText: "None.",
    explanation: "Where almost no ray changes when the robot is displaced, the position rests on odometry, and its error grows with the distance driven. Add a reflecting object or a marker, or use a lidar with a longer range.",
    items: summary.unconstrained_regions.map(({ x, y, area_m2: area, direction_deg: direction }, index) => ({
      layer: direction === null ? "level4" : "level3",
      title: `${Math.round(area)} m\u00b2 at ${formatPoint(x, y)}`,
      detail: direction === null ? "free in all directions" : `free along ${formatDirection(direction)}`,
      value: "",
      cells: data.unconstrainedCells[index],
    })),
  },
  alias: { ...ALIAS_FINDINGS, explanation: `From a coloured cell, another pose sees a scan that differs by at most ${parameters.tolerance} %. Click a cell to see the look-alike that lasts longest.` },
  distance: { ...ALIAS_FINDINGS, explanation: "How far a robot that starts here without a pose must drive until a scan contradicts every look-alike, averaged over four routes. An uncoloured cell is recognized from one scan." },
  markers: {
    title: "Suggested markers",
    emptyText: parameters.markers ? "No marker would shorten the drive noticeably." : "None was requested.",
    explanation: `The same distance, if each marker gives the robot its pose within ${parameters.marker_range} m and in line of sight. Mount each on the floor, the ceiling or the nearest surface.`,
    items: summary.markers.map(({ x, y, mean_drive_distance_m: distance }, index) => ({
      layer: "marker",
      title: `${index + 1}. At ${formatPoint(x, y)}`,
      detail: `mean drive falls from ${(summary.markers[index - 1] ?? summary).mean_drive_distance_m.toFixed(1)} to ${distance.toFixed(1)} m`,
      value: "",
      cells: [data.markerCells[index]],
    })),
  },
};

function selectOverlay(name) {
  const { title, emptyText, explanation, items } = PANELS[name];
  view.overlay = name;
  for (const button of getElement("overlays").children) button.setAttribute("aria-pressed", button.dataset.overlay === name);
  getElement("findings-title").textContent = title;
  getElement("explanation").textContent = explanation;
  const rows = items.map((item) => createListItem({ ...item, onclick: () => navigateToFinding(item) }));
  getElement("findings").replaceChildren(...(rows.length ? rows : [createElement("li", "muted", emptyText)]));
  const swatches = COLOUR_KEYS[name].labels.flatMap((label, level) => (label ? [createElement("span", "", createDot(LEVELS[level]), label)] : []));
  getElement("colour-key").replaceChildren(...swatches);
  selectCell(view.selectedCell);
}

// `cell` is -1 for no selection.
function selectCell(cell) {
  const { items } = PANELS[view.overlay];
  const index = items.findIndex((item) => item.cells.includes(cell));
  const [isSelected, alias] = [cell >= 0, cells.alias[cell]];
  const describeConstraint = () => {
    const direction = formatDirection(toDegrees(cells.direction[cell]));
    return ["constrained", `weak along ${direction}`, null, `free along ${direction}`, "free in all directions"][COLOUR_KEYS.constraint.getLevel(cell) + 1];
  };
  Object.assign(view, { selectedCell: cell, selectedRegion: items[index]?.cells ?? [] });
  markCurrentItem("findings", index);
  getElement("selection-title").textContent = isSelected ? `At ${formatPoint(...cells.position[cell])} m` : "Click the floor for details";
  getElement("go-to-alias").disabled = !alias;
  fillRows("selection", {
    position: isSelected ? describeConstraint() : null,
    "looks like": alias ? `${formatPoint(...alias)} m` : isSelected ? "no other area" : null,
    "scans differ by": alias && `${Math.round(100 * cells.mismatch[cell])} %`,
    "drive to be found": isSelected ? formatDistance(cells.distance[cell]) : null,
    "on the worst route": isSelected ? formatDistance(cells.worstDistance[cell]) : null,
  });
  view.draw();
}

// Applies a change of view or selection as a new history entry, so that Back undoes it.
function navigate(bounds, cell) {
  saveState();
  if (bounds) view.setBounds(bounds);
  selectCell(cell);
  history.pushState(null, "", serializeState());
  revealMap();
}

function navigateToFinding({ cells: region }) {
  const points = region.map((cell) => cells.position[cell]);
  const showsAlias = PANELS[view.overlay].items === ALIAS_FINDINGS.items;
  navigate(padBounds([...points, ...(showsAlias ? points.map((point) => transformToAlias(region[0], point)) : [])], 6), region[0]);
}

function navigateToAlias() {
  const alias = cells.alias[view.selectedCell];
  navigate(padBounds([alias], Math.min(view.span / 2, parameters.range)), findCell(alias));
}

function serializeState() {
  return `#${[`overlay=${view.overlay}`, ...view.serializeState(), ...(view.selectedCell >= 0 ? [`cell=${view.selectedCell}`] : [])].join("&")}`;
}

function saveState() {
  history.replaceState(null, "", serializeState());
}

function restoreState() {
  const state = new URLSearchParams(location.hash.slice(1));
  const [[cell], overlay] = [parseNumbers(state, "cell"), state.get("overlay")];
  view.restoreState(state);
  view.selectedCell = cells.position[cell] ? cell : -1;
  selectOverlay(Object.hasOwn(PANELS, overlay) ? overlay : summary.unconstrained_percent > summary.aliased_percent / 2 ? "constraint" : "distance");
}

function fillSummary() {
  document.title = `${summary.map}: probloc check-map`;
  getElement("name").textContent = summary.map;
  getElement("subtitle").textContent = `for a lidar with a range of ${parameters.range} m and a field of view of ${parameters.field_of_view}\u00b0, at a tolerance of ${parameters.tolerance} %`;
  getElement("headline").textContent = data.headline;
  fillRows("figures", {
    "Drivable floor": `${Math.round(summary.floor_area_m2).toLocaleString("en")} m\u00b2`,
    Unconstrained: `${summary.unconstrained_percent} %`,
    "With a look-alike": `${summary.aliased_percent} %`,
    "Drive to be found, mean": formatDistance(summary.mean_drive_distance_m),
    "95th percentile": formatDistance(summary.p95_drive_distance_m),
  });
  if (data.markerCells.length) view.fillLegend([["marker", "Suggested markers"]]);
}

function connectControls() {
  connectMapControls(view, saveState, (point) => navigate(null, findCell(point)));
  for (const button of getElement("overlays").children) {
    button.onclick = () => {
      selectOverlay(button.dataset.overlay);
      saveState();
    };
  }
  getElement("go-to-alias").onclick = navigateToAlias;
  onkeydown = (event) => event.key === "Escape" ? navigate(null, -1) : undefined;
  onresize = () => view.draw();
  onpopstate = restoreState;
}

initializeTheme(LAYER_COLOURS, () => view.draw());
for (const initialize of [fillSummary, connectControls, restoreState]) initialize();
