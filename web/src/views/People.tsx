import { useSignal } from "@preact/signals";
import { ask, type Me, type Role } from "../api";
import { attempt, say } from "../sitting";
import { useAnswer } from "./useAnswer";

type Person = Me & {
  revoked: boolean;
  joined: boolean;
  invited_until: number | null;
  edits: number;
};

const ROLES: Record<Role, string> = {
  reader: "labels, grades and uploads, and sees no one else's labels",
  viewer: "sees everything, and changes nothing",
  owner: "also settles disagreements, and manages classes and people",
};

export function People() {
  const people = useAnswer<Person[]>("people", (error) => say(error.message));
  const made = useSignal<{ name: string; link: string } | null>(null);
  const invite = async (name: string, role?: string) => {
    made.value = { name, link: await ask<string>("people/invite", { name, role }) };
  };
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const { name, role } = Object.fromEntries(new FormData(form)) as Record<
      "name" | "role",
      string
    >;
    made.value = null;
    const same = (other: Person) => other.name.toLowerCase() === name.trim().toLowerCase();
    if (people.value?.some(same)) return say(`${name} is already on the list.`);
    attempt(() => invite(name, role).then(() => form.reset()));
  };
  return (
    <div class="page narrow">
      <section class="card">
        <h2>Invite someone</h2>
        {Object.entries(ROLES).map(([role, what]) => (
          <p key={role}>
            <b>{role}</b>: {what}.
          </p>
        ))}
        <form onSubmit={submit}>
          <input type="text" name="name" aria-label="Name" placeholder="Name" required />
          <select name="role" aria-label="Role">
            <Roles />
          </select>
          <button class="primary">Make a link</button>
        </form>
        {made.value && (
          <label class="link">
            Send this to {made.value.name}. It works once, for 7 days, and is not shown again.
            <input
              type="text"
              readOnly
              value={made.value.link}
              onFocus={(event) => event.currentTarget.select()}
            />
          </label>
        )}
      </section>
      <section class="card">
        <h2>People</h2>
        <table>
          <thead>
            <tr>
              <th>Name</th>
              <th>Role</th>
              <th title="Slides are shown by number, and not by their file's name">
                Neutral names
              </th>
              <th>Edits</th>
              <th>Access</th>
              <th />
            </tr>
          </thead>
          <tbody>
            {people.value?.map((person) => (
              <Row key={person.name} {...{ person, invite }} />
            ))}
          </tbody>
        </table>
      </section>
    </div>
  );
}

function Row({ person, invite }: { person: Person; invite: (name: string) => Promise<void> }) {
  const { name, role, neutral, edits, revoked } = person;
  const change = (values: Partial<Me>) => ask("people/change", { name, ...values });
  const revoke = () =>
    confirm(`End the access of ${name}? Their labels stay.`) &&
    attempt(() => ask("people/revoke", { name }));
  return (
    <tr>
      <td class="name">{name}</td>
      <td>
        <select
          aria-label={`Role of ${name}`}
          value={role}
          disabled={revoked}
          onChange={({ currentTarget: choice }) => {
            attempt(() => change({ role: choice.value as Role }));
            choice.value = role; // Until the server agrees.
          }}
        >
          <Roles />
        </select>
      </td>
      <td>
        <input
          type="checkbox"
          aria-label={`Neutral slide names for ${name}`}
          checked={neutral}
          disabled={revoked || role === "owner"}
          onChange={() => attempt(() => change({ neutral: !neutral }))}
        />
      </td>
      <td>{edits}</td>
      <td>{access(person)}</td>
      <td>
        <button title="Also for a forgotten password" onClick={() => attempt(() => invite(name))}>
          New link
        </button>{" "}
        <button aria-label={`Revoke ${name}`} disabled={revoked} onClick={revoke}>
          Revoke
        </button>
      </td>
    </tr>
  );
}

function Roles() {
  return Object.keys(ROLES).map((role) => <option key={role}>{role}</option>);
}

function access({ revoked, joined, invited_until }: Person): string {
  if (revoked || joined) return revoked ? "Revoked" : "Joined";
  return (invited_until ?? 0) * 1000 > Date.now() ? "Invited" : "Link expired";
}
