import { goTo, type Lookalike, lookalikes } from "../actions";
import { ask, pictureUrl } from "../api";
import { attempt, say, tool } from "../sitting";
import { slideOf } from "../study";

const REASON = "looks like what you pointed at";

export function Lookalikes() {
  const found = lookalikes.value;
  if (found === "searching") return <p class="message busy">Searching the slides…</p>;
  if (!found)
    return tool.value === "find" ? (
      <p class="message hint">Click on the thing to look for.</p>
    ) : null;
  const enqueue = () =>
    attempt(async () => {
      await ask(
        "queue",
        found.map(({ slide, box }) => ({ slide, box })),
      );
      say("Added to the queue, except where regions already were.");
      lookalikes.value = null;
    });
  return (
    <section class="lookalikes">
      <div>
        <h2>{found.length ? "Look-alikes, closest first" : "Nothing like it was found"}</h2>
        <button onClick={enqueue} disabled={!found.length}>
          Add all to the queue
        </button>
        <button onClick={() => (lookalikes.value = null)}>Close</button>
      </div>
      <ol>
        {found.map((place) => (
          <Thumbnail key={place} place={place} />
        ))}
      </ol>
    </section>
  );
}

function Thumbnail({ place: { slide, box } }: { place: Lookalike }) {
  const on = slideOf(slide);
  if (!on) return null;
  return (
    <li>
      <button title={on.name} onClick={() => goTo({ slide, box, reason: REASON })}>
        <img src={pictureUrl(on, "image", box, 200)} alt="" loading="lazy" />
        <small>{on.name}</small>
      </button>
    </li>
  );
}
