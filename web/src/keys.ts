// The keyboard. The help lists this same table.

import * as act from "./actions";
import { agreementKey } from "./agreement";
import { EXCLUDED, UNSURE } from "./api";
import { auditKey } from "./audit";
import { gradeKey } from "./grading";
import {
  brushRadius,
  chosenMeaning,
  helping,
  type Overlay,
  page,
  painting,
  shown,
  tool,
} from "./sitting";
import { study } from "./study";
import { viewer } from "./viewer/viewer";

type Shortcut = [key: string, what: string, run: () => void];

export const SHORTCUTS: Record<string, Shortcut[]> = {
  Regions: [
    ["N", "Next region", act.next],
    ["S", "Skip this region", () => act.skip()],
    ["T", "Artefact: exclude it and skip it", () => act.skip(true)],
    ["A", "Accept the map where you have not labelled", act.accept],
    ["R", "The rest of the region is the chosen class", act.fillRest],
    ["G", "Make a region here", act.makeRegion],
  ],
  Tools: [
    ["B", "Brush", () => (tool.value = "brush")],
    ["E", "Eraser", () => (tool.value = "eraser")],
    ["L", "Lasso", () => (tool.value = "lasso")],
    ["P", "Polygon; Enter or a double click ends it", () => (tool.value = "polygon")],
    ["H", "Hand", () => (tool.value = "pan")],
    ["F", "Find more like this", () => (tool.value = "find")],
    ["[", "Smaller brush", () => resizeBrush(1 / 1.3)],
    ["]", "Larger brush", () => resizeBrush(1.3)],
    ["U", "Paint “unsure”", () => choose(UNSURE)],
    ["X", "Paint “exclude”", () => choose(EXCLUDED)],
  ],
  View: [
    ["M", "Show or hide the map", () => toggle("map")],
    ["D", "Show or hide its uncertainty", () => toggle("doubt")],
    ["V", "Show or hide the labels", () => toggle("labels")],
    ["W", "The whole slide", () => viewer.showSlide()],
    ["+", "Zoom in", () => viewer.zoom(1)],
    ["-", "Zoom out", () => viewer.zoom(-1)],
  ],
};

export function choose(meaning: number) {
  chosenMeaning.value = meaning;
  if (["eraser", "pan", "find"].includes(tool.value)) tool.value = "brush";
}

export function toggle(overlay: Overlay) {
  shown.value = { ...shown.value, [overlay]: !shown.value[overlay] };
}

export function isTyping(event: Event): boolean {
  return event.target instanceof Element && event.target.matches("input[type=text], dialog *");
}

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    // While a shape is being drawn, a key must not change the tool or the slide under it.
    if (viewer.draft.value || event.defaultPrevented) return;
    if (!isTyping(event) && handle(event)) event.preventDefault();
  });
}

function handle(event: KeyboardEvent): boolean {
  // On some layouts the digits need Shift, and brackets need AltGr, which reads as Ctrl and Alt.
  const digit =
    /^Digit\d$/.test(event.code) && !event.shiftKey && !event.altKey && event.key !== "-";
  const key = digit ? event.code.slice(-1) : event.key.toUpperCase().replace("=", "+");
  if (event.metaKey || (event.ctrlKey && !event.altKey)) {
    if (key !== "Z" && key !== "Y") return false;
    act.undo(key === "Z" && !event.shiftKey);
    return true;
  }
  if (key === "?") return (helping.value = true);
  if (page.value === "grade" && gradeKey(key)) return true;
  if (page.value === "audit" && auditKey(key, event)) return true;
  if (page.value === "agreement" && agreementKey(key, event)) return true;
  if (page.value === "label" && key === "N" && event.shiftKey) return (act.previous(), true);
  const viewing = ["label", "grade", "agreement"].includes(page.value) ? SHORTCUTS.View : [];
  const shortcut = (painting.value ? Object.values(SHORTCUTS).flat() : viewing)?.find(
    ([own]) => own === key,
  );
  const numbered = painting.value && study.value.classes["1234567890".indexOf(key)];
  // A key that is held down must not skip or fill region after region.
  if (shortcut && !(event.repeat && /\w/.test(key))) shortcut[2]();
  else if (numbered) choose(numbered.id);
  return Boolean(shortcut ?? numbered);
}

function resizeBrush(factor: number) {
  brushRadius.value = Math.max(2, Math.min(60, Math.round(brushRadius.value * factor)));
}
