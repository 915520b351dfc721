// A project's name as the way to its page.

import { h } from "./dom.js";
import { projectTag } from "./labels.js";
import { projectUrl } from "./urls.js";

export function projectLink(project) {
  const tag = projectTag(project);
  return project ? h("a.to-project", { href: projectUrl(project) }, tag) : tag;
}

export const projectLinks = (projects) => h("p.project-links", {}, projects.map(projectLink));
