import { useSignal } from "@preact/signals";
import { openSlide } from "../actions";
import { ask, pictureUrl, wholeOf } from "../api";
import { area, duration, percent } from "../format";
import { attempt, say } from "../sitting";
import { slideOf, study, trouble } from "../study";
import { AuditScore } from "./AuditScore";
import { Downloads } from "./Downloads";
import { useAnswer } from "./useAnswer";

interface Round {
  number: number;
  model: string;
  method: string;
  labelled_mm2: number;
  held_back_iou: number | null;
  seconds: number;
  pinned: boolean;
}
type SlideSummary = {
  id: number;
  doubt: number | null;
  unfamiliar: boolean;
  labelled_mm2: number;
  excluded_mm2: number;
};
type Summary = { rounds: Round[]; seconds: number; chosen: string | null; slides: SlideSummary[] };

// The sheet is drawn again whenever the project changes, which thousands of slides would slow.
const SLIDES_AT_A_TIME = 120;

export function Overview() {
  const listed = useSignal(SLIDES_AT_A_TIME);
  const summary = useAnswer<Summary>("overview", (error) => say(error.message));
  if (!summary.value)
    return <div class="page">{!trouble.value && <p class="busy">Looking over the slides…</p>}</div>;
  const { rounds, seconds, slides } = summary.value;
  const { me } = study.value;
  const total = (key: "labelled_mm2" | "excluded_mm2") =>
    area(slides.reduce((sum, each) => sum + each[key], 0));
  return (
    <div class="page overview">
      <div>
        <section class="card figures">
          <p>
            <b>{total("labelled_mm2")}</b> {me.role === "reader" ? "labelled by you" : "labelled"}
          </p>
          <p>
            <b>{total("excluded_mm2")}</b> excluded
          </p>
          <p>
            <b>{duration(seconds)}</b> {study.value.shared ? "spent by all" : "spent"}
          </p>
        </section>
        <Rounds rounds={rounds} chosen={summary.value.chosen} />
        {study.value.audit.some(({ share }) => share > 0) && (
          <section class="card">
            <AuditScore />
          </section>
        )}
        {me.role !== "reader" && !me.neutral && (
          <Downloads hasModel={summary.value.chosen !== null} />
        )}
      </div>
      <section>
        <h2>
          Slides <span>least certain first</span>
        </h2>
        <p class="legend">
          {study.value.classes.map(({ id, name, color }) => (
            <span key={id}>
              <i class="swatch" style={{ backgroundColor: color }} /> {name}
            </span>
          ))}
        </p>
        <ol class="sheet">
          {slides
            .toSorted((a, b) => +b.unfamiliar - +a.unfamiliar || (b.doubt ?? -1) - (a.doubt ?? -1))
            .slice(0, listed.value)
            .map((each) => (
              <Contact key={each.id} {...each} />
            ))}
        </ol>
        {slides.length > listed.value && (
          <button onClick={() => (listed.value += SLIDES_AT_A_TIME)}>
            Show more of the {slides.length.toLocaleString("en")} slides
          </button>
        )}
      </section>
    </div>
  );
}

function Rounds({ rounds, chosen }: Pick<Summary, "rounds" | "chosen">) {
  const [live, owns] = [study.value.model, study.value.me.role === "owner"];
  const pin = (model: string | null) => attempt(() => ask("pin", { model }));
  const pinned = rounds.find((round) => round.pinned);
  const used = pinned ?? rounds.findLast((round) => round.model === chosen);
  return (
    <section class="card">
      <h2>Rounds</h2>
      {rounds.length ? (
        <table>
          <thead>
            <tr>
              <th>Round</th>
              <th>Labelled</th>
              <th>Time</th>
              <th title="Mean IoU on labelled slides that were held back from training. A guide, and not a test score.">
                Overlap
              </th>
              <th />
            </tr>
          </thead>
          <tbody>
            {rounds.map((round) => (
              <tr key={round.number}>
                <td>
                  {round.number} {round.method !== "frozen" && <small>{round.method}</small>}
                </td>
                <td>{area(round.labelled_mm2)}</td>
                <td>{round.seconds ? duration(round.seconds) : "–"}</td>
                <td>
                  {round.held_back_iou === null ? (
                    "–"
                  ) : (
                    <>
                      <meter value={round.held_back_iou} /> {percent(round.held_back_iou)}
                    </>
                  )}
                </td>
                <td>
                  <button
                    aria-pressed={round.pinned}
                    disabled={!owns}
                    onClick={() => pin(round.pinned ? null : round.model)}
                  >
                    {round.pinned ? "Unpin" : "Pin"}
                  </button>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      ) : (
        <p>A round ends each time that you have labelled {study.value.batch} regions.</p>
      )}
      {rounds.length > 0 && (
        <small>
          Overlap is with labels that were held back. It needs a class on two slides, and often
          falls as the regions get harder. To compare rounds, use the audit.
        </small>
      )}
      {chosen && owns && (
        <p id="chosen">
          {pinned
            ? `Downloads use round ${pinned.number}, whatever is learnt later.`
            : `Downloads use ${used ? `round ${used.number}` : "the live model"}. Pin a model to keep it.`}
        </p>
      )}
      {live && owns && !rounds.some((round) => round.model === live) && (
        <button onClick={() => pin(live)}>Pin the live model</button>
      )}
    </section>
  );
}

function Contact({ id, doubt, unfamiliar, labelled_mm2 }: SlideSummary) {
  const [slide, { model, embedding }] = [slideOf(id), study.value];
  if (!slide) return null;
  const reading = embedding === id ? "Being read" : "Not read yet";
  const state = slide.ready
    ? doubt === null
      ? "No map yet"
      : unfamiliar
        ? "Unlike any labelled slide"
        : `${percent(1 - doubt)} certain`
    : reading;
  return (
    <li>
      <button title={slide.name} onClick={() => openSlide(id)}>
        <span class="picture">
          {slide.problem ? (
            <small class="bad">{slide.problem}</small>
          ) : (
            <img src={pictureUrl(slide, "image", wholeOf(slide), 400)} alt="" loading="lazy" />
          )}
          {model && slide.ready && (
            <img
              class="over"
              src={pictureUrl(slide, "map", wholeOf(slide), 400, model)}
              alt=""
              loading="lazy"
            />
          )}
        </span>
        <b>{slide.name}</b>
        <small>
          {[
            slide.problem ? "Cannot be read" : state,
            slide.split === "test" && "test",
            labelled_mm2 && area(labelled_mm2),
          ]
            .filter(Boolean)
            .join(" · ")}
        </small>
      </button>
    </li>
  );
}
