export function area(mm2: number): string {
  const digits = mm2 >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 2 };
  return `${mm2.toLocaleString("en", digits)} mm²`;
}

export function duration(seconds: number): string {
  if (seconds < 60) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

export function bytes(size: number): string {
  const [unit, name] = size >= 1e9 ? [1e9, "GB"] : size >= 1e6 ? [1e6, "MB"] : [1e3, "kB"];
  return `${(size / unit).toLocaleString("en", { maximumSignificantDigits: 3 })} ${name}`;
}
