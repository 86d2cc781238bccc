// Drawing and moving with a mouse, a trackpad, a stylus or fingers.

import { effect, signal, untracked } from "@preact/signals";
import { DragPan, KeyboardPan, MouseWheelZoom, PinchZoom } from "ol/interaction";
import { find, paint } from "../actions";
import { ERASED, type Point, type Slide } from "../api";
import { isTyping } from "../keys";
import { brushRadius, meaning, page, painting, say, slide, slideId, tool } from "../sitting";
import { flipped } from "./geometry";
import { viewer } from "./viewer";

const PEN_ERASER = 32; // Its bit in `buttons`.
const CLOSE_PIXELS = 8;
// A stroke that goes on for longer is saved in parts.
const MOST_POINTS = 10_000;

const { map, draft } = viewer;
const spaceHeld = signal(false);
let drawnOn: Slide;
let drawing: number | null = null; // The pointer's id.

export function listenToPointer() {
  const surface = map.getViewport()!;
  map.addInteraction(
    new DragPan({
      condition: (event) => !draws(event.originalEvent as PointerEvent) && drawing === null,
    }),
  );
  map.addInteraction(new PinchZoom());
  map.addInteraction(new MouseWheelZoom({ duration: 120 }));
  map.addInteraction(
    new KeyboardPan({
      pixelDelta: 200,
      condition: ({ originalEvent: { target } }) =>
        page.value !== "grade" && !(target instanceof Element && target.matches("input, select")),
    }),
  );
  surface.addEventListener("contextmenu", (event) => event.preventDefault());
  surface.addEventListener("pointerdown", (event) => {
    if (!draws(event) || drawing !== null) return;
    if (!slide.value || slide.value.problem)
      return say("A slide that cannot be seen cannot be labelled.");
    drawnOn = slide.value;
    if (tool.value === "find") return find(pointOf(event));
    if (tool.value === "polygon") return addCorner(pointOf(event));
    surface.setPointerCapture((drawing = event.pointerId));
    const erasing = tool.value === "eraser" || Boolean(event.buttons & PEN_ERASER) || event.altKey;
    const radius = tool.value === "lasso" ? 0 : brushRadius.value * viewer.resolution;
    draft.value = {
      meaning: erasing ? ERASED : meaning.value.id,
      points: [pointOf(event)],
      radius,
    };
  });
  surface.addEventListener("pointermove", (event) => {
    const now = draft.value;
    if (now && tool.value === "polygon") {
      draft.value = { ...now, points: now.points.with(-1, pointOf(event)) };
    } else if (now && event.pointerId === drawing) {
      // Browsers give the points between two frames only to pages that they deem secure.
      const between = isSecureContext ? event.getCoalescedEvents?.() : undefined;
      const points = [...now.points, ...(between?.length ? between : [event]).map(pointOf)];
      const full = now.radius && points.length > MOST_POINTS;
      if (full) paint(drawnOn, { ...now, points });
      draft.value = { ...now, points: full ? points.slice(-1) : points };
    }
  });
  surface.addEventListener("lostpointercapture", (event) => {
    if (event.pointerId === drawing) finish();
  });
  surface.addEventListener("dblclick", () => tool.value === "polygon" && finish(1));
  addEventListener("keydown", (event) => {
    if (isTyping(event) || !painting.value) return;
    const corners = tool.value === "polygon" ? draft.value : null;
    if (event.key === " ") spaceHeld.value = true;
    else if (event.key === "Escape") draft.value = null;
    else if (corners && event.key === "Enter") finish(1);
    else if (
      corners &&
      (event.key === "Backspace" || ((event.ctrlKey || event.metaKey) && event.key === "z"))
    ) {
      draft.value =
        corners.points.length > 2 ? { ...corners, points: corners.points.toSpliced(-2, 1) } : null;
    } else {
      if (corners && event.key.length === 1)
        say("Press Enter to finish the polygon, or Esc to drop it.");
      return;
    }
    event.preventDefault();
  });
  addEventListener("keyup", (event) => event.key === " " && (spaceHeld.value = false));
  addEventListener("blur", () => (spaceHeld.value = false));
  effect(() => {
    void [tool.value, slideId.value, page.value]; // Leaving any of these ends a polygon.
    untracked(() => finish(1));
  });
  effect(() => void (surface.style.cursor = cursor()));
}

/** Fingers only ever move the view, so a resting palm paints nothing. */
function draws(event: PointerEvent): boolean {
  const canDraw = painting.value && tool.value !== "pan" && !spaceHeld.value;
  return canDraw && event.pointerType !== "touch" && Boolean(event.buttons & (1 | PEN_ERASER));
}

function pointOf(event: MouseEvent): Point {
  const [x, y] = flipped(map.getEventCoordinate(event));
  return [Math.round(x * 100) / 100, Math.round(y * 100) / 100];
}

/** A polygon's last point follows the pointer, and is not one of its corners. */
function addCorner(point: Point) {
  const corners = draft.value?.points.slice(0, -1) ?? [];
  const [x, y] = corners[0] ?? [Infinity, Infinity];
  const closes = Math.hypot(point[0] - x, point[1] - y) < CLOSE_PIXELS * viewer.resolution;
  if (closes && corners.length > 2) finish(1);
  else draft.value = { meaning: meaning.value.id, points: [...corners, point, point], radius: 0 };
}

function finish(spare = 0) {
  const stroke = draft.value;
  const points = stroke?.points.slice(0, stroke.points.length - spare) ?? [];
  drawing = null;
  if (stroke && (stroke.radius || new Set(points.map(String)).size > 2))
    paint(drawnOn, { ...stroke, points });
  draft.value = null;
}

function cursor(): string {
  if (!painting.value || tool.value === "pan" || spaceHeld.value) return "grab";
  if (tool.value !== "brush" && tool.value !== "eraser") return "crosshair";
  const [radius, centre] = [brushRadius.value, brushRadius.value + 2];
  const ring = `<circle cx='${centre}' cy='${centre}' r='${radius}' fill='none'`;
  const dashes = tool.value === "eraser" ? "stroke-dasharray='4 3'" : "";
  const rings = `${ring} stroke='white' stroke-width='3'/>${ring} stroke='black' ${dashes}/>`;
  const svg = `<svg xmlns='http://www.w3.org/2000/svg' width='${2 * centre}' height='${2 * centre}'>${rings}</svg>`;
  return `url("data:image/svg+xml,${encodeURIComponent(svg)}") ${centre} ${centre}, crosshair`;
}
