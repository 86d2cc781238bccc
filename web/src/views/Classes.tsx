import { ask, newId, type TissueClass } from "../api";
import { area, count } from "../format";
import { note, record } from "../history";
import { attempt, say } from "../sitting";
import { study } from "../study";

export function Classes() {
  const { classes, accepted } = study.value;
  const add = (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    attempt(() =>
      ask("classes", { name: new FormData(form).get("name") }).then(() => form.reset()),
    );
  };
  const withdraw = () => {
    record({ kind: "withdraw" }, "withdrawing the accepted maps");
    say("Withdrawn. Ctrl+Z brings them back.");
  };
  return (
    <div class="page narrow">
      <section class="card">
        <h2>Classes</h2>
        <p>Change a name or a colour at any time. Labels stay with their class.</p>
        <table>
          <thead>
            <tr>
              <th>Colour</th>
              <th>Name</th>
              <th>Labelled</th>
              <th>Merge</th>
            </tr>
          </thead>
          <tbody>
            {classes.map((own) => (
              <Row key={`${own.id} ${own.name} ${own.color}`} own={own} />
            ))}
          </tbody>
        </table>
        <form onSubmit={add}>
          <input
            type="text"
            name="name"
            aria-label="New class"
            placeholder="A new class"
            required
            maxLength={200}
          />
          <button class="primary">Add</button>
        </form>
      </section>
      <section class="card">
        <h2>Accepted maps</h2>
        <p>
          Maps that you accepted teach the model, but never count as truth in a score. Withdrawing
          them keeps everything that you drew.
        </p>
        <button disabled={!accepted} onClick={withdraw}>
          {accepted ? `Withdraw ${count(accepted, "accepted map")}` : "None has been accepted"}
        </button>
      </section>
    </div>
  );
}

function Row({ own }: { own: TissueClass }) {
  const others = study.value.classes.filter(({ id }) => id !== own.id);
  const change = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) =>
    attempt(() =>
      ask("classes", { current: own.name, name: own.name, [input.name]: input.value }).catch(
        (error) => {
          input.value = input.defaultValue;
          throw error;
        },
      ),
    );
  const merge = ({ currentTarget: choice }: { currentTarget: HTMLSelectElement }) => {
    const [id, into] = [newId(), choice.value];
    choice.value = "";
    if (!confirm(`Read all labels of “${own.name}” as “${into}”? Undo brings the class back.`))
      return;
    attempt(() =>
      ask("merges", { id, name: own.name, into }).then(() =>
        note({ id, what: `merging ${own.name} into ${into}` }),
      ),
    );
  };
  return (
    <tr>
      <td>
        <input
          type="color"
          name="color"
          aria-label={`Colour of ${own.name}`}
          defaultValue={own.color}
          onChange={change}
        />
      </td>
      <td>
        <input
          type="text"
          name="name"
          aria-label={`Name of ${own.name}`}
          defaultValue={own.name}
          maxLength={200}
          onChange={change}
        />
      </td>
      <td>{area(own.mm2)}</td>
      <td>
        <select aria-label={`Merge ${own.name}`} disabled={others.length < 2} onChange={merge}>
          <option value="">Merge into…</option>
          {others.map(({ id, name }) => (
            <option key={id} value={name}>
              {name}
            </option>
          ))}
        </select>
      </td>
    </tr>
  );
}
