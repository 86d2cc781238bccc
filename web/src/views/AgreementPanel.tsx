import { useSignalEffect } from "@preact/signals";
import { type Agreement, current, disputes, next, placeKey, settle } from "../agreement";
import { ask } from "../api";
import { area } from "../format";
import { attempt, compared, meaning, painting, say } from "../sitting";
import { slideOf, study } from "../study";
import { viewer } from "../viewer/viewer";
import { Layers } from "./Layers";
import { Meanings } from "./Meanings";
import { useAnswer } from "./useAnswer";

const KINDS = { agreed: "#56b4e9", disputed: "#ff5a00", settled: "#9a9a9a" };

export function AgreementPanel() {
  const answer = useAnswer<Agreement>("agreement", (error) => say(error.message));
  useSignalEffect(() => {
    disputes.value = answer.value?.disputes ?? [];
    if (disputes.value.length && !current.peek()) next();
  });
  if (!answer.value) return <aside />;
  return (
    <aside class="agreement">
      <Figures {...answer.value} />
      {answer.value.pairs.length > 0 && <Disagreement />}
      <Views />
      {painting.value && <Meanings />}
      <Layers overlays={["labels"]} />
    </aside>
  );
}

function Figures({ kappa, mm2, pairs, fusion, blind }: Agreement) {
  const shown = (value: number | null) => value?.toFixed(2) ?? "–";
  return (
    <section>
      <h2>Agreement {pairs.length > 0 && <span>Fleiss's kappa {shown(kappa)}</span>}</h2>
      <p>
        {pairs.length > 0 && <small>Over the {area(mm2)} that two or more labelled. </small>}
        {blind.length > 0 && (
          <small>{`Blind regions with two or more readers so far: ${blind.filter((n) => n > 1).length} of ${blind.length}.`}</small>
        )}
      </p>
      {!pairs.length && <p>No two readers have labelled the same tissue yet.</p>}
      {pairs.map((pair) => (
        <details key={pair.readers.join("\n")} open={pairs.length === 1}>
          <summary>
            {pair.readers.join(" and ")}
            <br />
            <small>
              Cohen's kappa {shown(pair.kappa)}, over {area(pair.mm2)}
            </small>
          </summary>
          <table>
            <tbody>
              {Object.entries(pair.dice)
                .filter(([, dice]) => dice !== null)
                .map(([name, dice]) => (
                  <tr key={name}>
                    <td class="name">{name}</td>
                    <td>Dice {shown(dice)}</td>
                  </tr>
                ))}
            </tbody>
          </table>
        </details>
      ))}
      <label title="STAPLE weighs readers by their skill, once three have labelled the same tissue">
        Fuse by{" "}
        <select
          value={fusion}
          disabled={!painting.value}
          onChange={({ currentTarget: choice }) => {
            attempt(() => ask("fusion", { fusion: choice.value }));
            choice.blur();
          }}
        >
          <option value="vote">majority vote</option>
          <option value="staple">STAPLE</option>
        </select>
      </label>
    </section>
  );
}

function Disagreement() {
  const here = current.value;
  const open = here && disputes.value.find((each) => placeKey(each) === placeKey(here));
  return (
    <section class="queue">
      {here ? (
        <button class="reason" title="Back to this place" onClick={() => viewer.show(here)}>
          <b>{open ? `${area(open.mm2)} in dispute` : "Settled"}</b>
          <small>{slideOf(here.slide)?.name}</small>
        </button>
      ) : (
        <p class="reason">Nothing is in dispute.</p>
      )}
      <div class="actions">
        <button class="primary wide" disabled={!disputes.value.length} onClick={next}>
          Next disagreement <kbd>N</kbd>
        </button>
        {painting.value && open && (
          <>
            {open.readers.map((reader) => (
              <button key={reader} class="wide" onClick={() => settle(reader)}>
                {reader} is right
              </button>
            ))}
            <button class="wide" onClick={() => settle(meaning.value.id)}>
              All that is disputed is {meaning.value.name} <kbd>R</kbd>
            </button>
          </>
        )}
      </div>
      {painting.value && (
        <small>What you paint here is a ruling. Readers' own labels are kept.</small>
      )}
    </section>
  );
}

function Views() {
  const readers = current.value?.readers ?? [];
  const others = study.value.readers.filter((reader) => !readers.includes(reader));
  const view = (title: string, layer: "fused" | "differences", reader = "") => (
    <button
      key={`${layer} ${reader}`}
      aria-pressed={compared.value.layer === layer && compared.value.reader === reader}
      onClick={() => (compared.value = { layer, reader })}
    >
      {title}
    </button>
  );
  return (
    <section class="views">
      {view("Differences", "differences")}
      {view("Fused", "fused")}
      {[...readers, ...others].map((reader) => view(reader, "fused", reader))}
      <p class="legend" hidden={compared.value.layer !== "differences"}>
        {Object.entries(KINDS).map(([kind, color]) => (
          <span key={kind}>
            <i class="swatch" style={{ backgroundColor: color }} /> {kind}
          </span>
        ))}
      </p>
    </section>
  );
}
