// The page's addresses. Every link is made here, so stored text can never choose where one leads.

/** Empty values are left out, and a list repeats its name. */
export function queryString(params) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    for (const each of [value].flat()) if (each != null && each !== "") query.append(name, each);
  }
  return query.size ? `?${query}` : "";
}

/** A project as a filter. `all` alone would mean every project. */
export const scopeOf = (project) => (project === "all" ? "project:all" : project);

export const homeUrl = (params) => `/${queryString(params)}`;
export const timeUrl = (params) => `/time${queryString(params)}`;
export const usageUrl = (params) => `/usage${queryString(params)}`;
// Not in the path, where a browser would take a project called `..` for a step back.
export const projectUrl = (name, params) => `/project${queryString({ name, ...params })}`;
export const mixUrl = (params) => `/mix${queryString(params)}`;
export const seenUrl = (text, without) => `/seen${queryString({ text: ends(text), without })}`;
export const sessionUrl = (id, params = {}) =>
  `/session/${encodeURIComponent(id)}${queryString(params)}`;
export const replayUrl = (id, params = {}) => `${sessionUrl(id)}/replay${queryString(params)}`;
export const episodeUrl = (key, params = {}) =>
  `/episode/${encodeURIComponent(key)}${queryString(params)}`;

/** In a list of some days, a session that began earlier opens at the first of them. */
export const listedUrl = ({ session_id, first_key }) =>
  first_key ? episodeUrl(first_key) : sessionUrl(session_id);

const LONGEST = 8000;

/** An address holds only so much. A log has its cause at one end or the other. */
export function ends(text) {
  if (text.length <= LONGEST) return text;
  return `${text.slice(0, LONGEST / 2)}\n${text.slice(-LONGEST / 2)}`;
}
