// Starts the page.

import { signIn } from "./api.js";
import { watchForFailures } from "./banners.js";
import { awaitFirstSweep } from "./first-sweep.js";
import { openPalette } from "./palette.js";
import { foundEmpty } from "./record.js";
import { param, setParams, start } from "./router.js";
import { startTheme } from "./theme.js";
import { fleet } from "./views/fleet.js";
import { home } from "./views/home.js";
import { mix } from "./views/mix.js";
import { project } from "./views/project.js";
import { replay } from "./views/replay.js";
import { seen } from "./views/seen.js";
import { episode, session } from "./views/session.js";
import { time } from "./views/time.js";
import { topology } from "./views/topology.js";
import { usage } from "./views/usage.js";

signIn(param("token"));
setParams({ token: "" });
startTheme(document.getElementById("theme"));
document
  .getElementById("skip")
  .addEventListener("click", () => document.querySelector("main").focus());
document.getElementById("find").addEventListener("click", openPalette);
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "k") return;
  event.preventDefault();
  openPalette();
});
start([
  [/^\/$/, home],
  [/^\/time$/, time],
  [/^\/session\/([^/]+)$/, session],
  [/^\/session\/([^/]+)\/replay$/, replay],
  [/^\/episode\/([^/]+)$/, episode],
  [/^\/topology$/, topology],
  [/^\/mix$/, mix],
  [/^\/seen$/, seen],
  [/^\/project$/, project],
  [/^\/usage$/, usage],
  [/^\/fleet$/, fleet],
]);
foundEmpty.then(awaitFirstSweep);
watchForFailures(document.getElementById("banners"));
