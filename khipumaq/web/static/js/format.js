// Numbers and times, as the reader's language and time zone have them.

const formatter = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (time) => format.format(new Date(time));
};

export const day = formatter({ dateStyle: "medium" });
export const longDay = formatter({ dateStyle: "full" });
export const month = formatter({ month: "short" });
export const clock = formatter({ timeStyle: "short" });
export const moment = formatter({ dateStyle: "medium", timeStyle: "short" });

export const number = (count) => count.toLocaleString();
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`.replace("-", "−");

export function span(milliseconds) {
  const minutes = Math.max(1, Math.round(milliseconds / 60_000));
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.round(minutes / 60)} h`;
  return counted(Math.round(minutes / (24 * 60)), "day");
}

export function ago(time) {
  const past = Date.now() - new Date(time);
  if (Math.abs(past) < 60_000) return "just now";
  return past < 0 ? `in ${span(-past)}` : `${span(past)} ago`;
}

/** An age for the last week, and a date for what is older. */
export function when(time) {
  return Math.abs(Date.now() - new Date(time)) < 7 * 86_400_000 ? ago(time) : day(time);
}

export function size(bytes) {
  const [unit, name] = bytes < 2 ** 30 ? [2 ** 20, "MiB"] : [2 ** 30, "GiB"];
  return `${(bytes / unit).toLocaleString(undefined, { maximumFractionDigits: 1 })} ${name}`;
}

/** A local date as `2026-03-31`. */
export function isoDay(date) {
  const parts = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

export function oneLine(text, limit = 200) {
  const line = text
    .slice(0, limit * 8)
    .replace(/\s+/g, " ")
    .trim();
  return line.length > limit ? `${line.slice(0, limit - 1).toWellFormed()}…` : line;
}

const CLIENTS = new Map([
  ["claude-code", "Claude Code"],
  ["codex", "Codex"],
  ["copilot", "Copilot CLI"],
  ["cowork", "Cowork"],
  ["cursor", "Cursor"],
  ["gemini", "Gemini CLI"],
  ["opencode", "OpenCode"],
  ["pi", "Pi"],
]);

export const clientName = (client) => CLIENTS.get(client) ?? client;
