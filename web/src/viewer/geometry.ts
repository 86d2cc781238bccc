// OpenLayers' y runs up and a slide's runs down, so a slide's point (x, y) is at (x, -y).

import type { Coordinate } from "ol/coordinate";
import { boundingExtent, buffer, type Extent } from "ol/extent";
import type { Box, Point, Stroke } from "../api";

export function flipped([x = 0, y = 0]: Coordinate): Point {
  return [x, -y];
}

export function extentOf({ x, y, width, height }: Box): Extent {
  return [x, -y - height, x + width, -y];
}

export function boxOf([left = 0, bottom = 0, right = 0, top = 0]: Extent): Box {
  return { x: left, y: -top, width: right - left, height: top - bottom };
}

export function boundsOf({ points, radius }: Stroke): Box {
  return boxOf(buffer(boundingExtent(points.map(flipped)), radius));
}
