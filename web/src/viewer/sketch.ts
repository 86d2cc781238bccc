// Draws strokes that are under way or not yet in the label tiles, and regions' frames.

import { LineString, Polygon } from "ol/geom";
import { fromExtent } from "ol/geom/Polygon";
import { getVectorContext } from "ol/render";
import type RenderEvent from "ol/render/Event";
import { Fill, Stroke as Pen, Style } from "ol/style";
import { type Box, type Edit, ERASED, type Point, type Stroke } from "../api";
import { MARKS, page } from "../sitting";
import { study } from "../study";
import { extentOf, flipped } from "./geometry";

/** Onto the label layer's own canvas, so that erasing shows at once too. */
export function drawEdits(event: RenderEvent, slide: number, edits: Edit[], draft: Stroke | null) {
  const withdrawn = new Set<string>();
  for (const edit of edits.toReversed()) {
    if (edit.kind === "undo" && !withdrawn.has(edit.id)) withdrawn.add(edit.target);
  }
  for (const edit of edits) {
    if (withdrawn.has(edit.id) || !("slide" in edit) || edit.slide !== slide) continue;
    if (edit.kind === (page.peek() === "agreement" ? "ruling" : "stroke") && "points" in edit)
      drawStroke(event, edit);
    if (edit.kind === "fill") {
      const style = new Style({ fill: new Fill({ color: colorOf(edit.meaning) }) });
      draw(event, fromExtent(extentOf(edit.box)), style, "destination-over");
    }
  }
  if (draft) drawStroke(event, draft);
}

export function drawFrame(event: RenderEvent, box: Box, current: boolean) {
  const frame = fromExtent(extentOf(box));
  const lineDash = current ? undefined : [7, 7];
  draw(event, frame, new Style({ stroke: new Pen({ color: "#fff", width: current ? 5 : 3 }) }));
  const stroke = new Pen({ color: "#1b1f3b", width: current ? 2.5 : 1.5, lineDash });
  draw(event, frame, new Style({ stroke }));
}

export function drawPath(event: RenderEvent, points: Point[]) {
  const path = new LineString(points.map(flipped));
  draw(event, path, new Style({ stroke: new Pen({ color: "#fff", width: 3.5 }) }));
  draw(event, path, new Style({ stroke: new Pen({ color: "#000", width: 1.5 }) }));
}

function drawStroke(event: RenderEvent, { meaning, points, radius }: Stroke) {
  const [color, path] = [colorOf(meaning), points.map(flipped)];
  const mode = meaning === ERASED ? "destination-out" : "source-over";
  if (!radius)
    return draw(event, new Polygon([path]), new Style({ fill: new Fill({ color }) }), mode);
  // A line of no length is not drawn, so a dab gets a little.
  const [x, y] = path[0]!;
  const width = (2 * radius) / event.frameState!.viewState.resolution;
  const line = new LineString([[x + radius / 8, y], ...path]);
  draw(event, line, new Style({ stroke: new Pen({ color, width }) }), mode);
}

function draw(
  event: RenderEvent,
  geometry: Polygon | LineString,
  style: Style,
  mode: GlobalCompositeOperation = "source-over",
) {
  const [canvas, vectors] = [event.context as CanvasRenderingContext2D, getVectorContext(event)];
  canvas.save();
  canvas.globalCompositeOperation = mode;
  vectors.setStyle(style);
  vectors.drawGeometry(geometry);
  canvas.restore();
}

function colorOf(meaning: number): string {
  return [...study.peek().classes, ...MARKS].find(({ id }) => id === meaning)?.color ?? "#888";
}
