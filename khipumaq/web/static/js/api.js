// Questions to the server.

import { queryString } from "./urls.js";

/** Something expected went wrong. The message says what, and what to do. */
export class Refusal extends Error {}

const GONE = "khipumaq is not answering. Start it again, and open the address that it prints.";
const BROKEN = "khipumaq failed on this question. The terminal where it runs has the details.";

export async function ask(name, params = {}, signal = undefined) {
  let response, text;
  try {
    response = await fetch(`/api/${name}${queryString(params)}`, { signal });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new Refusal(GONE);
  }
  signal?.throwIfAborted();
  const isJson = response.headers.get("content-type") === "application/json";
  if (response.ok) return JSON.parse(text);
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
