// A slide's layers as tile sources.

import Projection from "ol/proj/Projection";
import XYZ from "ol/source/XYZ";
import TileGrid from "ol/tilegrid/TileGrid";
import { type Layer, layerUrl, type Slide, wholeOf } from "../api";
import { slide } from "../sitting";
import { extentOf } from "./geometry";

/** Level-0 pixels, which it can turn into metres for the scale bar. */
export const projection = new Projection({
  code: "slide",
  units: "m",
  getPointResolution: (resolution) => resolution * (slide.peek()?.um_per_px ?? 1) * 1e-6,
});

// Outlines stay sharp when the reader zooms in past the slide's own pixels.
const FINEST_OVERLAY_LEVEL = -7;

export class SlideTiles extends XYZ {
  private address: string | undefined;
  private readonly side: number;
  private readonly coarsest: number;

  constructor(
    readonly slide: Slide,
    private readonly layer: Layer,
  ) {
    const [side, finest] = layer === "image" ? [256, 0] : [512, FINEST_OVERLAY_LEVEL];
    const coarsest = Math.max(0, Math.ceil(Math.log2(Math.max(slide.width, slide.height) / 1024)));
    const resolutions = Array.from(
      { length: coarsest - finest + 1 },
      (_, z) => 2 ** (coarsest - z),
    );
    const extent = extentOf(wholeOf(slide));
    super({
      projection,
      tileGrid: new TileGrid({ extent, origin: [0, 0], resolutions, tileSize: side }),
      transition: 0,
      wrapX: false,
      zDirection: layer === "image" && devicePixelRatio > 1.4 ? -1 : 0,
    });
    [this.side, this.coarsest] = [side, coarsest];
  }

  /** Tiles of the last query stay on screen until those of this one arrive. */
  ask(query: string) {
    if (query === this.address) return;
    this.address = query;
    const base = `${layerUrl(this.slide, this.layer)}/${this.side}`;
    const url = ([z = 0, x, y]: number[]) => `${base}/${this.coarsest - z}/${x}/${y}${query}`;
    this.setTileUrlFunction(url, base + query);
  }
}
