// Signing in, or taking up an invitation. It is shown before anything of the project is known.

import { useSignal } from "@preact/signals";
import { render } from "preact";
import { ask } from "../api";

export function invitation(): string | null {
  return new URLSearchParams(location.hash.slice(1)).get("invitation");
}

/** Resolves once the reader is in. */
export async function enter(): Promise<void> {
  const token = invitation();
  let [invited, problem] = [undefined as string | undefined, ""];
  if (token) {
    invited = await ask<string>("invitation", { token }).catch(
      (error: Error) => void (problem = error.message),
    );
  }
  const holder = document.createElement("main");
  document.body.replaceChildren(holder);
  await new Promise<void>((done) => render(<Door {...{ invited, problem, done }} />, holder));
  history.replaceState(null, "", location.pathname);
  render(null, holder);
}

function Door(props: { invited?: string; problem: string; done: () => void }) {
  const [problem, busy, joining] = [useSignal(props.problem), useSignal(false), !!props.invited];
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement));
    if (joining && given.password !== given.again)
      return void (problem.value = "The two passwords differ.");
    busy.value = true;
    ask(joining ? "password" : "session", { ...given, token: invitation() })
      .then(props.done, (error: Error) => (problem.value = error.message))
      .finally(() => (busy.value = false));
  };
  const secret = {
    type: "password",
    required: true,
    maxLength: 256,
    autoComplete: joining ? "new-password" : "current-password",
  } as const;
  return (
    <div class="page">
      <form class="card door" onSubmit={submit}>
        <h1>
          <img src="icon.svg" alt="" /> histoloop
        </h1>
        {joining && <p>You have been invited. Choose a password of 10 or more characters.</p>}
        <label>
          Name
          <input
            type="text"
            name="name"
            autoComplete="username"
            defaultValue={props.invited}
            readOnly={joining}
            required
          />
        </label>
        <label>
          Password <input name="password" {...secret} />
        </label>
        {joining && (
          <label>
            Once more <input name="again" {...secret} />
          </label>
        )}
        <p class="bad" role="alert">
          {problem}
        </p>
        <button class="primary" disabled={busy.value}>
          {joining ? "Join" : "Sign in"}
        </button>
        {!joining && <small>If you have forgotten it, ask the owner for a new link.</small>}
      </form>
    </div>
  );
}
