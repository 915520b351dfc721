// Colours for code: comments, strings, numbers, keywords and calls, in a few families of languages.

import { h } from "./dom.js";

const LONGEST = 40_000;
const HASH = /(?<![^\s])#[^\n]*/;
const SLASHES = /(?<!:)\/\/[^\n]*|\/\*[^]*?(?:\*\/|$)/;
const FAMILIES = [
  family(
    "py python pyi rb ruby ex exs",
    HASH,
    `and as assert async await break class continue def del do elif else end except False finally for
    from if import in is lambda match module nil None not or pass raise return self True try while
    with yield`,
  ),
  family(
    "js jsx mjs cjs javascript ts tsx typescript go rs rust java kt kotlin swift c h cc cpp hpp cs php scala dart zig css json jsonc jsonl",
    SLASHES,
    `as async await break case catch chan class const continue default defer else enum export extends
    false finally fn for from func function go if impl import in interface let loop match mod mut new
    nil null of package private pub public range return self static struct switch this throw trait
    true try type undefined use var void while`,
  ),
  family(
    "sh bash zsh shell console dockerfile makefile",
    HASH,
    `case do done elif else esac export fi for function if in local then while ARG CMD COPY ENTRYPOINT
    ENV FROM RUN WORKDIR`,
  ),
  family("yml yaml toml ini conf cfg tf hcl env", HASH, "true false null module resource variable"),
  family(
    "sql",
    /--[^\n]*/,
    `ADD ALTER AND AS BY CHECK COLUMN CONSTRAINT CREATE DELETE DROP FROM GROUP IN INDEX INSERT INTO IS
    JOIN LEFT LIMIT NOT NULL ON OR ORDER SELECT SET TABLE UPDATE VALID VALIDATE VALUES WHERE`,
  ),
];

function family(names, comment, keywords) {
  const string = /"""[^]*?(?:"""|$)|"(?:[^"\\\n]|\\.){0,500}"|(?<![\w&<])'(?:[^'\\\n]|\\.){0,500}'/;
  const parts = [comment, string, /\b\d[\w.]*/, /[A-Za-z_]\w*/];
  const pattern = new RegExp(parts.map((part) => `(${part.source})`).join("|"), "g");
  return { names: names.split(" "), pattern, keywords: new Set(keywords.split(/\s+/)) };
}

/** `language` is its name, or a file's path. Text in one that is not known stays plain. */
export function highlighted(text, language) {
  const name = language
    .toLowerCase()
    .split(/[./\\]/)
    .at(-1)
    .split(" ")[0];
  const known = FAMILIES.find((each) => each.names.includes(name));
  if (!known || text.length > LONGEST) return [text];
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(known.pattern)) {
    const end = found.index + found[0].length;
    const kind = kindOf(found, known.keywords, text[end]);
    if (!kind) continue;
    parts.push(text.slice(done, found.index), h(`span.${kind}`, {}, found[0]));
    done = end;
  }
  return [...parts, text.slice(done)];
}

function kindOf([, comment, string, number, word], keywords, next) {
  if (comment) return "comment";
  if (string) return "string";
  if (number) return "number";
  if (keywords.has(word)) return "keyword";
  return next === "(" ? "call" : null;
}
