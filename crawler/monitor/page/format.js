// Numbers as an operator would say them. A missing one is a dash.

const orDash = (format) => (value) => (value == null ? "–" : format(value));

export const count = orDash((value) => value.toLocaleString("en"));

export const rate = orDash((value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 }));

export const percent = orDash((part) => `${+(part * 100).toFixed(1)}%`);

export const size = orDash((bytes) => {
  const [unit, scale] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, scale]) => bytes >= scale) ?? [];
  return unit ? `${(bytes / scale).toFixed(1)} ${unit}` : `${bytes} B`;
});

export const span = orDash((seconds) => {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (minutes < 90) return `${minutes} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.round(minutes / 1440)} days`;
});

// When an exit is back. A dead one whose cooldown is over gets the next request that needs it.
export const back = (seconds) => (seconds === 0 ? "on trial" : span(seconds));

export const clock = (at) => new Date(at * 1000).toLocaleTimeString("en-GB");

export const moment = (at) =>
  new Date(at * 1000).toLocaleString("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
