// The slide viewer: one OpenLayers map that lives as long as the page.

import { effect, signal, untracked } from "@preact/signals";
import ScaleLine from "ol/control/ScaleLine";
import { buffer, getCenter, getForViewAndSize, intersects } from "ol/extent";
import ImageLayer from "ol/layer/Image";
import TileLayer from "ol/layer/Tile";
import VectorLayer from "ol/layer/Vector";
import OlMap from "ol/Map";
import ImageStatic from "ol/source/ImageStatic";
import VectorSource from "ol/source/Vector";
import View from "ol/View";
import { Feature } from "ol";
import { fromExtent } from "ol/geom/Polygon";
import { Style } from "ol/style";
import {
  type Box,
  type Layer,
  pictureUrl,
  type Place,
  type Point,
  type Slide,
  type Stroke,
  wholeOf,
} from "../api";
import { landing, outbox } from "../outbox";
import {
  compared,
  graded,
  opacity,
  type Overlay,
  page,
  painting,
  region,
  remembered,
  shown,
  slide,
  slideId,
} from "../sitting";
import { isBlind, slideOf, study, trouble } from "../study";
import { boxOf, extentOf, flipped } from "./geometry";
import { drawEdits, drawFrame, drawPath } from "./sketch";
import { fetchAhead } from "./pictures";
import { projection, SlideTiles } from "./tiles";

// A region takes this share of the view's shorter side. The rest is its surroundings.
const REGION_SHARE = 0.62;
// On a coarse slide a region is a few pixels, and only its surroundings tell what it is.
const MOST_ENLARGEMENT = 6;

type Slot = Overlay | "image";

class Viewer {
  readonly element = document.createElement("div");
  readonly map: OlMap;
  /** The stroke under the pointer. */
  readonly draft = signal<Stroke | null>(null);
  /** What is in view. */
  readonly box = remembered<Box | null>("view", null);
  readonly unreadable = signal(false);
  /** The model whose map is wholly drawn, if one is. */
  modelOnScreen: string | null = null;

  private readonly layers = {
    image: tiled("image"),
    map: tiled("map"),
    doubt: tiled("doubt"),
    labels: tiled("labels"),
  };
  private readonly gradedMap = new ImageLayer({ className: "layer-graded" });
  private readonly frames = new VectorLayer({
    source: new VectorSource(),
    style: new Style(),
    className: "layer-frames",
    updateWhileInteracting: true,
    updateWhileAnimating: true,
  });
  private asked = { model: null as string | null, position: 0 };
  private outages = 0;
  private serverWasDown = false;
  private ahead: Place | null = null;

  constructor() {
    this.element.className = "viewer";
    this.map = new OlMap({
      target: this.element,
      layers: [...Object.values(this.layers), this.gradedMap, this.frames],
      controls: [new ScaleLine({ minWidth: 90 })],
      interactions: [],
      keyboardEventTarget: document,
      // Enough for a whole view at once, when its tiles were fetched ahead.
      maxTilesLoading: 96,
    });
    this.layers.labels.on("postrender", (event) => {
      const unsent = outbox.peek().filter((entry) => !entry.refusal);
      const edits = [...landing.peek(), ...unsent].map(({ edit }) => edit);
      drawEdits(event, slide.peek()?.id ?? 0, edits, this.draft.peek());
    });
    this.frames.on("postrender", (event) => {
      const current = graded.peek() ?? region.peek();
      const { queue, audit } = study.peek();
      const others = graded.peek() || page.peek() === "agreement" ? [] : [...queue, ...audit];
      for (const place of [...others, current]) {
        if (place && place.slide === slide.peek()?.id)
          drawFrame(event, place.box, place === current);
      }
      const draft = this.draft.peek();
      if (draft && !draft.radius) drawPath(event, draft.points);
    });
    this.map.on("postrender", () => this.noteView());
    this.map.on("rendercomplete", () => this.settle());
    effect(() => this.refresh());
    effect(() => this.showGraded());
    effect(() => {
      void [outbox.value, landing.value, this.draft.value, region.value, graded.value];
      this.map.render();
    });
  }

  /** Once it has a size: where the reader was before a reload, or else the whole slide. */
  start() {
    const before = this.box.peek();
    this.map.updateSize();
    if (before && slide.value?.id === slideId.value) this.look(slideId.value, before, 1);
    else if (slide.value) this.look(slide.value.id, wholeOf(slide.value), 0.96);
  }

  get centre(): Point {
    return flipped(this.map.getView().getCenter() ?? []);
  }

  get resolution(): number {
    return this.map.getView().getResolution() ?? 1;
  }

  show({ slide: id, box }: Place) {
    // A small stroke is shown at no more than a region's zoom.
    const least = study.peek().region_um / (slideOf(id)?.um_per_px ?? 1);
    const margin = Math.max(0, Math.floor(least) - Math.max(box.width, box.height)) / 2;
    this.look(id, boxOf(buffer(extentOf(box), margin)), REGION_SHARE);
  }

  showSlide(id = slide.value?.id) {
    const wanted = slideOf(id);
    if (wanted) this.look(wanted.id, wholeOf(wanted), 0.96);
  }

  moveTo(point: Point) {
    this.map.getView().setCenter(flipped(point));
  }

  zoom(steps: number) {
    this.map.getView().animate({ resolution: this.resolution / 2 ** steps, duration: 150 });
  }

  sees({ slide: id, box }: Place): boolean {
    return (
      id === slide.value?.id &&
      intersects(extentOf(box), this.map.getView().calculateExtent(this.size))
    );
  }

  /** Has the browser fetch a region's tiles, whenever those in view have been drawn. */
  prefetch(place: Place) {
    this.ahead = place;
    this.map.render();
  }

  private lookAhead() {
    const wanted = slideOf(this.ahead?.slide);
    if (!this.ahead || !wanted) return;
    const resolution = this.resolutionFor(this.ahead.box, REGION_SHARE);
    const extent = getForViewAndSize(getCenter(extentOf(this.ahead.box)), resolution, 0, this.size);
    const queries = this.queriesFor(wanted);
    fetchAhead(
      (Object.keys(this.layers) as Slot[])
        .filter((name) => this.layers[name].getVisible())
        .flatMap((name) =>
          new SlideTiles(wanted, layerIn(name)).urlsFor(extent, resolution, queries[name]),
        ),
    );
  }

  /** The log's position only grows, so a query never comes back with other pixels. */
  private queriesFor({ revision, hidden }: Slide): Record<Slot, string> {
    const { model, model_position, position, classes, audit, project, me } = study.value;
    const colors = classes.map(({ color }) => color.slice(1)).join("");
    const always = [project, me.role, colors, this.outages].join("-");
    // Labels override the map, but redrawing it for them alone would hold up the new model's.
    const mapped = `?model=${model}&v=${model_position}-${audit.length}-${hidden.length}-${always}`;
    const reader = encodeURIComponent(compared.value.reader);
    const labels =
      page.value === "agreement"
        ? `?reader=${reader}&v=${study.value.everyones_position}-${always}`
        : `?v=${revision}-${position}-${always}`;
    return { image: "", map: mapped, doubt: mapped, labels };
  }

  /** While another page is open the viewer is hidden, but keeps its size. */
  private get size(): Point {
    return [this.element.clientWidth || 800, this.element.clientHeight || 600];
  }

  private resolutionFor({ width, height }: Box, share: number): number {
    const fitting = Math.max(width / this.size[0], height / this.size[1]) / share;
    return share === REGION_SHARE ? Math.max(fitting, 1 / MOST_ENLARGEMENT) : fitting;
  }

  private look(id: number, box: Box, share: number) {
    const wanted = untracked(() => slideOf(id));
    if (!wanted) return;
    const regionSide = study.peek().region_um / wanted.um_per_px;
    this.map.setView(
      new View({
        projection,
        center: getCenter(extentOf(box)),
        resolution: this.resolutionFor(box, share),
        maxResolution: this.resolutionFor(wholeOf(wanted), 0.6),
        minResolution: Math.min(1 / 8, regionSide / 2000),
        extent: extentOf(wholeOf(wanted)),
        constrainOnlyCenter: true,
        enableRotation: false,
      }),
    );
    this.element.dataset.drawn = "";
    slideId.value = id;
  }

  private refresh() {
    const [now, { model, position }] = [slide.value, study.value];
    if (this.serverWasDown && !trouble.value) this.outages++; // Tiles that failed are asked for anew.
    this.serverWasDown = Boolean(trouble.value);
    if (!now) return;
    const queries = this.queriesFor(now);
    // The map around a blind region would hint at what the other readers made of it.
    const blind = region.value?.slide === now.id && isBlind(region.value);
    const hasMap = page.value === "label" && model !== null && now.ready && !blind;
    const hasLabels = painting.value || ["label", "agreement"].includes(page.value);
    for (const [name, layer] of Object.entries(this.layers) as [Slot, TileLayer<SlideTiles>][]) {
      const old = layer.getSource();
      const retry = name === "image" && this.unreadable.peek() && !now.problem && !trouble.value;
      const same =
        old?.slide.id === now.id && old.slide.scan === now.scan && old.layer === layerIn(name);
      if (!same || retry) this.change(name, now);
      layer.getSource()!.ask(queries[name]);
      if (name === "image") continue;
      layer.setVisible(shown.value[name] && (name === "labels" ? hasLabels : hasMap));
      this.element.style.setProperty(`--${name}`, String(opacity.value[name satisfies Overlay]));
    }
    this.gradedMap.setVisible(shown.value.map);
    this.asked = { model: hasMap && shown.value.map ? model : null, position };
    if (!this.asked.model) this.modelOnScreen = null;
    this.map.render();
  }

  private change(name: Slot, now: Slide) {
    const [layer, source, extent] = [
      this.layers[name],
      new SlideTiles(now, layerIn(name)),
      extentOf(wholeOf(now)),
    ];
    layer.setSource(source);
    layer.setExtent(extent);
    layer.clearRenderer(); // Or the last slide's tiles would stand in while this one's load.
    if (name !== "image") return;
    this.modelOnScreen = null;
    this.unreadable.value = false;
    source.onFailure = () => layer.getSource() === source && (this.unreadable.value = true);
    // OpenLayers does not draw a layer that has nothing in view.
    this.frames.getSource()!.clear();
    this.frames.getSource()!.addFeature(new Feature(fromExtent(extent)));
  }

  private showGraded() {
    const place = graded.value;
    const on = untracked(() => slideOf(place?.slide));
    if (!place || !on) return this.gradedMap.setSource(null);
    const url = pictureUrl(on, "map", place.box, 800, place.model);
    this.gradedMap.setSource(
      new ImageStatic({ url, projection, imageExtent: extentOf(place.box) }),
    );
  }

  private noteView() {
    const view = this.map.getView();
    const box = view.getCenter() ? boxOf(view.calculateExtent(this.size)) : null;
    if (JSON.stringify(box) !== JSON.stringify(this.box.peek())) this.box.value = box;
  }

  /** Every tile that was asked for is on screen. */
  private settle() {
    const { model, position } = this.asked;
    if (trouble.peek()) return;
    this.modelOnScreen = model;
    this.element.dataset.drawn = model ?? "no map";
    const left = landing.peek().filter((each) => each.position > position);
    if (left.length < landing.peek().length) landing.value = left;
    this.lookAhead();
  }
}

function layerIn(slot: Slot): Layer {
  return slot === "labels" && page.value === "agreement" ? compared.value.layer : slot;
}

function tiled(name: Slot) {
  return new TileLayer<SlideTiles>({
    className: `layer-${name}`,
    cacheSize: name === "image" ? 512 : 192,
  });
}

export const viewer = new Viewer();
