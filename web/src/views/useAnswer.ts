import { type Signal, useSignal, useSignalEffect } from "@preact/signals";
import { useRef } from "preact/hooks";
import { ask } from "../api";
import { study } from "../study";

/** The server's answer, asked for again whenever the project changes, one request at a time. */
export function useAnswer<T>(
  path: string,
  onFailure: (error: Error) => T | void,
): Signal<T | undefined> {
  const answer = useSignal<T>();
  const asked = useRef({ busy: false, version: "" }).current;
  const catchUp = async () => {
    asked.busy = true;
    while (asked.version !== (asked.version = study.peek().version)) {
      answer.value = await ask<T>(path).catch((error: Error) => onFailure(error) ?? answer.peek());
    }
    asked.busy = false;
  };
  useSignalEffect(() => {
    void study.value;
    if (!asked.busy) void catchUp();
  });
  return answer;
}
