// The viewer, with what floats over it.

import { useLayoutEffect, useRef } from "preact/hooks";
import { openSlide } from "../actions";
import { pictureUrl, type Slide, wholeOf } from "../api";
import { percent } from "../format";
import { page, painting, slide } from "../sitting";
import { study, trouble } from "../study";
import { viewer } from "../viewer/viewer";
import { Lookalikes } from "./Lookalikes";
import { Toolbar } from "./Toolbar";

export function Stage() {
  const holder = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => holder.current?.append(viewer.element), []);
  const now = slide.value;
  return (
    <section class="stage">
      <div ref={holder} class="holder" />
      {painting.value && <Toolbar />}
      {now ? (
        <>
          <div class="corner">
            <SlideChoice now={now} />
            {!now.problem && <Minimap now={now} />}
          </div>
          {(viewer.unreadable.value || now.problem) && !trouble.value && (
            <p class="message">
              {now.problem ?? `${now.name} cannot be read. Check that its drive is connected.`}
            </p>
          )}
        </>
      ) : (
        <p class="message">This project has no slides. Add some with “histoloop add”.</p>
      )}
      {page.value === "label" && <Lookalikes />}
    </section>
  );
}

function SlideChoice({ now }: { now: Slide }) {
  return (
    <select
      aria-label="Slide"
      value={now.id}
      disabled={page.value !== "label" && page.value !== "agreement"}
      onChange={({ currentTarget }) => {
        const id = Number(currentTarget.value);
        if (page.value === "agreement") viewer.showSlide(id);
        else openSlide(id);
        currentTarget.blur(); // Or the next shortcut would pick a slide by its first letter.
      }}
    >
      {study.value.slides.map(({ id, name, split, problem }) => (
        <option key={id} value={id}>
          {name + (problem ? " (cannot be read)" : split === "test" ? " (test)" : "")}
        </option>
      ))}
    </select>
  );
}

function Minimap({ now }: { now: Slide }) {
  const { x, y, width, height } = viewer.box.value ?? wholeOf(now);
  const move = (event: PointerEvent) => {
    const frame = (event.currentTarget as Element).getBoundingClientRect();
    const scale = now.width / frame.width;
    if (event.buttons & 1) {
      viewer.moveTo([(event.clientX - frame.left) * scale, (event.clientY - frame.top) * scale]);
    }
  };
  const centre = {
    left: `${(100 * (x + width / 2)) / now.width}%`,
    top: `${(100 * (y + height / 2)) / now.height}%`,
  };
  const size = {
    width: `${Math.min(170, (140 * now.width) / now.height)}px`,
    aspectRatio: `${now.width} / ${now.height}`,
  };
  return (
    <div class="minimap" style={size} onPointerDown={move} onPointerMove={move}>
      <img
        key={now.id}
        src={pictureUrl(now, "image", wholeOf(now), 400)}
        alt=""
        draggable={false}
      />
      <i
        style={{
          ...centre,
          width: percent(width / now.width),
          height: percent(height / now.height),
        }}
      />
    </div>
  );
}
