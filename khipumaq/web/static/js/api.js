// Questions to the server.

import { queryString } from "./urls.js";

/** Something expected went wrong. The message says what, and what to do. */
export class Refusal extends Error {}

const GONE = "khipumaq is not answering. Start it again, and open the address that it prints.";
const BROKEN = "khipumaq failed on this question. The terminal where it runs has the details.";

const decoded = (bytes) => new TextDecoder().decode(bytes);

let signedIn = Promise.resolve();

/** Trades what the address held for the token, which is kept where only this port can read it. */
export function signIn(given) {
  if (!/^[\w-]+$/.test(given)) return;
  signedIn = fetchWith(given, "token").then(
    ({ bytes }) => localStorage.setItem("token", decoded(bytes)),
    // An old address must not put out a token that works. Without one, each question says so.
    () => {},
  );
}

export async function ask(name, params = {}, signal = undefined) {
  return JSON.parse(decoded((await answer(name, params, signal)).bytes));
}

/** The answer as a Blob. `URL.createObjectURL` makes an image's source or a download of it. */
export async function askBytes(name, params = {}, signal = undefined) {
  const { bytes, type } = await answer(name, params, signal);
  return new Blob([bytes], { type });
}

async function answer(name, params, signal) {
  await signedIn;
  // Read each time, so that an open tab goes on once another has the next start's token.
  return fetchWith(localStorage.getItem("token") ?? "", name + queryString(params), signal);
}

async function fetchWith(token, path, signal) {
  let response, bytes;
  try {
    const headers = { Authorization: `Bearer ${token}` };
    response = await fetch(`/api/${path}`, { signal, headers, redirect: "error" });
    bytes = await response.arrayBuffer();
  } catch {
    signal?.throwIfAborted();
    throw new Refusal(GONE);
  }
  signal?.throwIfAborted();
  const type = response.headers.get("content-type");
  if (response.ok) return { bytes, type };
  const text = decoded(bytes);
  const isJson = type === "application/json";
  throw new Refusal(isJson ? JSON.parse(text).error : response.status < 500 ? text : BROKEN);
}

/** Gives a new signal at each call and aborts the one before, so that only the last answer counts. */
export function latestOnly(parent) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return parent ? AbortSignal.any([parent, controller.signal]) : controller.signal;
  };
}
