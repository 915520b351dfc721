// Whose a session is, in the views that have room to say it of every one.

import { machineOf } from "./labels.js";
import { hasSeveralPeople } from "./record.js";

/** A snapshot may bring another person's sessions, who is then no colleague in a fleet. */
export function whose(session) {
  const colleague = session.colleague ?? (hasSeveralPeople() && session.person);
  return machineOf({ ...session, colleague });
}
