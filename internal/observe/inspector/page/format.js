// Numbers, times and names as people read them.

const short = n => String(Number(n.toPrecision(n < 100 ? 2 : 3)));

export const count = n => n.toLocaleString("en-US");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const rate = n => `${n < 100 ? short(n) : count(Math.round(n))}/s`;

export function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 0.001) return `${short(seconds * 1e6)} µs`;
  if (seconds < 1) return `${short(seconds * 1e3)} ms`;
  if (seconds < 60) return `${short(seconds)} s`;
  if (seconds < 3600) return `${short(seconds / 60)} min`;
  if (seconds < 86400) return `${short(seconds / 3600)} h`;
  return `${short(seconds / 86400)} d`;
}

export function bytes(n) {
  const units = ["B", "kB", "MB", "GB"];
  for (; n >= 1000 && units.length > 1; n /= 1000) units.shift();
  return `${short(n)} ${units[0]}`;
}

// between takes two of the operator's times, since the browser's clock may differ.
export const between = (then, now) => (Date.parse(now) - Date.parse(then)) / 1000;

// age is a duration in whole units.
export function age(seconds) {
  const unit = [86400, 3600, 60].find(length => seconds >= 2 * length) ?? 1;
  return `${Math.floor(seconds / unit)} ${{ 86400: "d", 3600: "h", 60: "min", 1: "s" }[unit]}`;
}

export const ago = seconds => (seconds < 1 ? "just now" : `${age(seconds)} ago`);

export const clock = time =>
  new Date(time).toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 });

// moment is a time to the second, with its date if that may be another day's.
export const moment = (time, now) =>
  new Date(time).toLocaleString("en-GB", {
    hour: "2-digit", minute: "2-digit", second: "2-digit", ...Math.abs(between(time, now)) > 12 * 3600 && { day: "numeric", month: "short" },
  });

export const qualified = ({ group, kind }) => (group ? `${kind}.${group}` : kind);

export const path = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

export const same = (a, b) => qualified(a) === qualified(b) && a.cluster === b.cluster && path(a) === path(b);

export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
