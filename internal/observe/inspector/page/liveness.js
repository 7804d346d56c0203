// Says whether the figures are current and, if they are not, why and how old they are.

import { age } from "./format.js";

const [button, banner, reason, detail] = ["#live", "#warning", "#reason", "#detail"].map(selector => document.querySelector(selector));

// Figures count as current for this many milliseconds.
const current = 3000;

const states = {
  live: { label: "Live", tone: "good" },
  // The page has not asked for a while, as in a background tab, and expects an answer at once.
  updating: { label: "Updating", tone: "plain" },
  paused: { label: "Paused", tone: "info", warning: "Updates are paused." },
  delayed: { label: "Delayed", tone: "warn", warning: "The operator is slow to answer. It may be busy, or frozen." },
  offline: { label: "Offline", tone: "bad", warning: "The operator doesn't answer. Has it stopped, or has the port-forward?" },
};

// showLiveness takes the trouble, "delayed" or "offline", if there is any; when the figures came, if
// any have; and whether they are still those of the address before.
export function showLiveness({ paused, trouble, received, opening }) {
  const old = Math.max(0, Date.now() - received);
  const { label, tone, warning } = states[paused && !opening ? "paused" : trouble ?? (old < current ? "live" : "updating")];
  write(button, label);
  button.className = tone;
  banner.className = warning ? tone : "unseen";

  // A screen reader speaks each change of the reason, so the age stands apart from it.
  write(reason, warning ?? (reason.textContent && "Updates have resumed."));
  write(detail, !warning || !received ? ""
    : `${opening ? "This is still the previous page, and its" : "These"} figures are ${age(old / 1000)} old.`);
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
