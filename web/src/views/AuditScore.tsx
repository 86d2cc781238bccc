import { count } from "../format";
import { useAnswer } from "./useAnswer";

type Interval = { estimate: number | null; low: number; high: number };
interface Audit {
  sample: { regions: number };
  classes: Record<string, Interval>;
  mean: Interval;
  advice: string;
  caveats: string[];
}

export function AuditScore() {
  // A text says why there is no score.
  const audit = useAnswer<Audit | string | null>("audit", (error) => error.message).value;
  if (audit === undefined) return <p class="busy">Scoring the audit…</p>;
  if (audit === null) return <p class="reason">No audit region has a class in it yet.</p>;
  if (typeof audit === "string") return <p class="reason">{audit}</p>;
  return (
    <div class="audit">
      <h2>
        Audit score <span>from {count(audit.sample.regions, "region")}</span>
      </h2>
      <table>
        <thead>
          <tr>
            <th>Class</th>
            <th title="Overlap of map and truth, over all the test slides' tissue">IoU</th>
            <th>95% interval</th>
          </tr>
        </thead>
        <tbody>
          {Object.entries(audit.classes).map(([name, interval]) => (
            <Row key={name} name={name} {...interval} />
          ))}
        </tbody>
        <tfoot>
          <Row name="Mean" {...audit.mean} />
        </tfoot>
      </table>
      <p class="reason">{audit.advice}</p>
      {audit.caveats.map((caveat) => (
        <p key={caveat} class="warning">
          {caveat}
        </p>
      ))}
    </div>
  );
}

function Row({ name, estimate, low, high }: Interval & { name: string }) {
  return (
    <tr>
      <td>{name}</td>
      <td>{estimate?.toFixed(2) ?? "not met"}</td>
      <td>
        {low.toFixed(2)} to {high.toFixed(2)}
      </td>
    </tr>
  );
}
