// Numbers as people read them.

/** @param {number | string} size @returns {string} */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let n = Number(size);
  let unit = 0;
  for (; Math.round(Math.abs(n)) >= 1024; n /= 1024) unit++;
  return `${n.toFixed(unit > 0 && Math.abs(n) < 9.95 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number | string} n @returns {string} */
export function count(n) {
  return Number(n).toLocaleString("en");
}

/** @param {number} amount @returns {string} With two decimals, or as many as show two digits of a small amount. */
export function money(amount) {
  const decimals = amount === 0 ? 2 : Math.min(Math.max(2, 1 - Math.floor(Math.log10(Math.abs(amount)))), 8);
  return amount.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** @param {number} bytesPerSecond @returns {string} */
export function rate(bytesPerSecond) {
  return Number.isFinite(bytesPerSecond) ? `${bytes(bytesPerSecond)}/s` : "–";
}

/** @param {number} share @returns {string} A dash for a share of nothing. */
export function percent(share) {
  return Number.isFinite(share) ? `${Number((100 * share).toFixed(1))}%` : "–";
}

/** @param {string | undefined} protoDuration @returns {number} */
export function seconds(protoDuration) {
  return parseFloat(protoDuration ?? "0");
}

/** @param {number} s Seconds. @returns {string} */
export function duration(s) {
  if (s < 1) return `${Number((1000 * s).toPrecision(3))} ms`;
  if (s < 120) return `${Number(s.toFixed(1))} s`;
  return s < 7200 ? `${Math.round(s / 60)} min` : `${Number((s / 3600).toFixed(1))} h`;
}

/** @param {string | number} time @returns {string} The local time, with the date unless it is today's. */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
}

/** @param {string[]} all @returns {string} The first few, and how many more. */
export function names(all) {
  const shown = 20;
  return all.slice(0, shown).join(", ") + (all.length > shown ? ` and ${all.length - shown} more` : "");
}
