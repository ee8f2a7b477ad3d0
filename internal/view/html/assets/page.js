// What the charts and the flame graph share: the data, units, colours and the theme.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const KiB = 1024;

function colour(name) {
  return getComputedStyle(root).getPropertyValue("--" + name).trim();
}

function clamp(value, lowest, highest) {
  return Math.min(Math.max(value, lowest), highest);
}

// formatBytes agrees with units.Bytes, unless it is given a number of decimals.
function formatBytes(bytes, decimals) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; Math.round(Math.abs(bytes)) >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return Number(bytes.toFixed(decimals ?? (Math.abs(bytes) < 10 ? 1 : 0))) + " " + units[unit];
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

// formatTime gives a time since the start, to the nearest multiple of precision: "1 d 4 h", "2 min 0.5 s".
function formatTime(seconds, precision) {
  let left = Math.round(Math.round(seconds / precision) * precision * 1000);
  const parts = [];
  for (const [unit, length] of [["d", 86400e3], ["h", 3600e3], ["min", 60e3]]) {
    if (left >= length) parts.push(Math.floor(left / length) + " " + unit);
    left %= length;
  }
  if (left > 0 || parts.length === 0) parts.push(left / 1000 + " s");
  return parts.join(" ");
}

// onKeys calls the action that is named after a key, and leaves the browser its own shortcuts.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

function onThemeChange(repaint) {
  document.addEventListener("themechange", repaint);
}

function setTheme(isDark) {
  root.dataset.theme = isDark ? "dark" : "light";
  document.getElementById("theme").textContent = isDark ? "Light" : "Dark";
  document.dispatchEvent(new Event("themechange"));
}

root.classList.add("scripted");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
document.getElementById("theme").addEventListener("click", () => setTheme(root.dataset.theme !== "dark"));
