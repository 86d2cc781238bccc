// A slide's layers as tile sources.

import type { Extent } from "ol/extent";
import Projection from "ol/proj/Projection";
import ImageTile from "ol/source/ImageTile";
import TileGrid from "ol/tilegrid/TileGrid";
import { type Layer, layerUrl, type Slide, wholeOf } from "../api";
import { slide } from "../sitting";
import { extentOf } from "./geometry";
import { picture } from "./pictures";

/** Level-0 pixels, which it can turn into metres for the scale bar. */
export const projection = new Projection({
  code: "slide",
  units: "m",
  getPointResolution: (resolution) => resolution * (slide.peek()?.um_per_px ?? 1) * 1e-6,
});

// Outlines stay sharp when the reader zooms in past the slide's own pixels.
const FINEST_OVERLAY_LEVEL = -7;

// From this scale on, a pixel of the map takes long to work out, so its tiles are smaller.
const COARSE_UM_PER_PX = 3.5;

export class SlideTiles extends ImageTile {
  onFailure: () => unknown = () => undefined;
  private query: string | undefined;
  private readonly sides: number[];
  private readonly coarsest: number;

  constructor(
    readonly slide: Slide,
    readonly layer: Layer,
  ) {
    const finest = layer === "image" ? 0 : FINEST_OVERLAY_LEVEL;
    const coarsest = Math.max(0, Math.ceil(Math.log2(Math.max(slide.width, slide.height) / 1024)));
    const resolutions = Array.from(
      { length: coarsest - finest + 1 },
      (_, z) => 2 ** (coarsest - z),
    );
    const isCoarse = (step: number) => step > 2 && step * slide.um_per_px >= COARSE_UM_PER_PX;
    const sides = resolutions.map((step) =>
      layer === "image" || (["map", "doubt"].includes(layer) && isCoarse(step)) ? 256 : 512,
    );
    const extent = extentOf(wholeOf(slide));
    super({
      projection,
      tileGrid: new TileGrid({ extent, origin: [0, 0], resolutions, tileSizes: sides }),
      transition: 0,
      wrapX: false,
      zDirection: layer === "image" && devicePixelRatio > 1.4 ? -1 : 0,
    });
    [this.sides, this.coarsest] = [sides, coarsest];
  }

  /** Tiles of the last query stay on screen until those of this one arrive. */
  ask(query: string) {
    if (query === this.query) return;
    this.query = query;
    this.setLoader((z, x, y, { signal }) =>
      picture(this.urlOf([z, x, y], query), signal).catch((error: Error) => {
        if (!signal.aborted) this.onFailure();
        throw error;
      }),
    );
    this.setKey(layerUrl(this.slide, this.layer) + query);
    this.setState("ready");
  }

  urlsFor(extent: Extent, resolution: number, query: string): string[] {
    const [grid, urls] = [this.getTileGrid()!, [] as string[]];
    grid.forEachTileCoord(extent, grid.getZForResolution(resolution, this.zDirection), (tile) => {
      if (this.getTileCoordForTileUrlFunction(tile)) urls.push(this.urlOf(tile, query));
    });
    return urls;
  }

  private urlOf([z = 0, x, y]: number[], query: string): string {
    const path = [this.sides[z], this.coarsest - z, x, y].join("/");
    return `${layerUrl(this.slide, this.layer)}/${path}${query}`;
  }
}
