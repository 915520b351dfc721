// Markdown within a line: code, emphasis and links. A span is a string or `{type, ...}`.

const MAX_DEPTH = 4;
// Every stretch is bounded, so that a mark which is never closed costs little.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]|#>])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>[^\n]{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>[^[\]\n]{0,300})\]\((?<target>(?:[^()\s]|\([^()\s]{0,100}\)){1,1000})\)/,
    /\*\*(?<strong>[^\s*](?:[^\n]{0,600}?\S)??)\*\*(?!\*)/,
    /(?<![\w*])\*(?<starred>[^\s*](?:[^*\n]{0,300}[^\s*])?)\*(?![\w*])/,
    // Not inside a word, and not doubled: `snake_case` and `__init__` are names.
    /(?<!\w)_(?<scored>[^\s_](?:[^_\n]{0,300}[^\s_])?)_(?!\w)/,
    /~~(?<struck>[^\s~][^~\n]{0,300})~~/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export function inline(text, depth = 0) {
  const spans = [];
  let done = 0;
  for (const found of depth < MAX_DEPTH ? text.matchAll(SPAN) : []) {
    spans.push(text.slice(done, found.index), spanOf(found.groups, depth + 1));
    done = found.index + found[0].length;
  }
  return [...spans, text.slice(done)].filter(Boolean);
}

function spanOf({ escaped, code, image, label, target, strong, starred, scored, struck }, depth) {
  if (escaped) return escaped;
  if (code) return { type: "code", text: code };
  if (target) return { type: image ? "image" : "link", spans: inline(label, depth), target };
  if (strong) return { type: "strong", spans: inline(strong, depth) };
  if (struck) return { type: "struck", spans: inline(struck, depth) };
  return { type: "emphasis", spans: inline(starred ?? scored, depth) };
}
